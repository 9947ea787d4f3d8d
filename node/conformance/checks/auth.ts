// Each request calls a method that nobody has, so one that gets through does nothing.
import { signHttp } from '../../../did/http-signature.ts'
import { Refusal } from '../../../did/refusal.ts'
import type { EgressResponse } from '../../core/egress/egress.ts'
import { type Check, type Checks, demand, given, NotOffered, offered, once } from '../check.ts'
import { PROOF_LIFETIME_S } from '../envelopes.ts'
import { fresh, gently, impostor, type Party, type Subject } from '../subject.ts'
import { rpcUrlOf } from './description.ts'

const bodyWith = (id: string): string =>
  JSON.stringify({ jsonrpc: '2.0', id, method: 'conformance.no_such_method', params: {} })
const BODY = bodyWith('1')
const HOUR_S = 3600

interface Signing {
  /** What is signed, in place of what is sent. */
  body?: string
  query?: string
  as?: Party
  shiftS?: number
}

async function sign(
  subject: Subject,
  { body = BODY, query = '', as, shiftS = 0 }: Signing = {},
): Promise<Record<string, string>> {
  const { self, clock } = subject.core
  const url = (await given(rpcUrlOf(subject), 'description.openrpc')) + query
  const created = Math.floor(clock.now() / 1000) + shiftS
  return signHttp({ method: 'POST', url, body }, (as ?? self).signer, {
    created,
    expires: created + PROOF_LIFETIME_S,
    nonce: fresh(subject),
  })
}

async function post(
  subject: Subject,
  make: () => Promise<Record<string, string>> | Record<string, string>,
): Promise<EgressResponse> {
  const { egress, settings } = subject.core
  const url = await given(rpcUrlOf(subject), 'description.openrpc')
  return gently(subject, async () => {
    const limits = { maxBytes: settings.limits.envelope, timeoutMs: settings.network.timeout }
    const response = await egress.request({ url, body: BODY, headers: await make(), ...limits })
    if (response.status === 429 || response.status === 503)
      throw new Refusal('rate_limited', `it answered HTTP ${response.status}`)
    return response
  })
}

const isRefusal = ({ status }: EgressResponse): boolean => status === 401 || status === 403

const unsigned = once(async (subject) => {
  const response = await post(subject, () => ({}))
  return offered(isRefusal(response) && response, 'it answers without a signature')
})

/** The headers of a request that got through. Without one, a refusal would show nothing. */
const accepted = once(async (subject) => {
  await given(unsigned(subject), 'auth.required')
  let headers: Record<string, string> = {}
  const response = await post(subject, async () => (headers = await sign(subject)))
  const said = `it answered HTTP ${response.status}: ${Buffer.from(response.body).toString().slice(0, 200)}`
  if (response.status === 403) throw new NotOffered(`it does not admit this node; ${said}`)
  demand(
    response.status < 500 && !isRefusal(response),
    `${said}. It must be able to fetch this node's document, which the Python SDK does over https only`,
  )
  return headers
})

function refusing(
  title: string,
  topic: string,
  what: string,
  make: (subject: Subject) => Promise<Record<string, string>>,
): Check {
  return {
    title,
    clause: `ANP-02, ${topic}`,
    async run(subject) {
      await given(accepted(subject), 'auth.signature')
      const response = await post(subject, () => make(subject))
      demand(isRefusal(response), `it answered ${what} with HTTP ${response.status}, and not with 401`)
    },
  }
}

export const auth: Checks = {
  required: { title: 'A call without a signature is refused', clause: 'ANP-02, verification', run: unsigned },
  challenge: {
    title: 'That refusal is a 401 with a DIDWba challenge',
    clause: 'ANP-02, errors',
    async run(subject) {
      const { status, headers } = await given(unsigned(subject), 'auth.required')
      demand(status === 401, `it is a ${status}`)
      demand(
        /^DIDWba .*error="/i.test(String(headers['www-authenticate'])),
        'it has no WWW-Authenticate: DIDWba with an error',
      )
    },
  },
  signature: {
    title: 'A call signed as RFC 9421 says gets through',
    clause: 'ANP-02, request signatures',
    run: accepted,
  },
  key: refusing('A signature by another key is refused', 'verification', 'a forged signature', (subject) =>
    sign(subject, { as: impostor(subject) }),
  ),
  body: refusing('A changed body is refused', 'content digest', 'a changed body', (subject) =>
    sign(subject, { body: bodyWith('2') }),
  ),
  coverage: refusing(
    'A body that was added to a request signed without one is refused',
    'covered components',
    'an unsigned body',
    (subject) => sign(subject, { body: '' }),
  ),
  target: refusing(
    'A signature for another URL is refused',
    'covered components',
    'a signature for another URL',
    (subject) => sign(subject, { query: '?elsewhere' }),
  ),
  expiry: refusing(
    'An expired signature is refused',
    'time window',
    'a signature of an hour ago',
    (subject) => sign(subject, { shiftS: -HOUR_S }),
  ),
  future: refusing(
    'A signature from the future is refused',
    'time window',
    'a signature dated an hour ahead',
    (subject) => sign(subject, { shiftS: HOUR_S }),
  ),
  replay: refusing(
    'A replayed request is refused',
    'replay protection',
    'the same request a second time',
    accepted,
  ),
}
