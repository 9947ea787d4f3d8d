import { vi } from 'vitest'
import type { InputOf } from '../../client/calls.ts'
import type { SettingsInput } from '../../config/settings.ts'
import { signCredential } from '../../did/credential/index.ts'
import type { Json } from '../../did/json.ts'
import { seedSigner } from '../../did/signer.ts'
import { Api } from '../../node/core/api/api.ts'
import type { NodeEvent } from '../../node/core/events.ts'
import { logPrefix } from '../../node/core/store/store.ts'
import type { OfferOptions } from '../../node/tasks/index.ts'
import { answerWith, type Fault, type Match, type TestNetwork, type TestNode } from '../support/network.ts'
import {
  type OutsideCredential,
  type OutsideList,
  type OutsideOptions,
  outsideIssuer,
} from '../support/outside-credentials.ts'
import { keyCaller, NEGOTIATE, pair } from './support.ts'

export const TYPE = 'AuditedSupplier'
export const MAX_AGE = 60_000
export const WANT_ECHO = { intent: {}, requiredCapabilities: ['echo'] }

// The first JWT loads a library from disk, and simulated time would run on meanwhile.
const draft = { id: 'urn:x', type: TYPE, issuer: 'did:web:a.test', subject: 'did:web:a.test', claims: {} }
await signCredential(
  { ...draft, validFromMs: 1e12, validUntilMs: 2e12, status: [] },
  'jwt',
  seedSigner(new Uint8Array(32), 'did:web:a.test#key'),
  1e12,
)

export const ruleFor = (issuer: string | { did: string }, more = '', type = TYPE) =>
  `credential:${type}@${typeof issuer === 'string' ? issuer : issuer.did}${more}`

export type Order = Partial<InputOf<'credentials.issue'>>

export const issue = (issuer: TestNode, subject: { did: string }, order: Order = {}) =>
  issuer.api.credentials.issue({ subject: subject.did, type: TYPE, ...order })

/** Issues a credential, and has its subject hold it. */
export async function grant(issuer: TestNode, holder: TestNode, order: Order = {}) {
  const issued = await issue(issuer, holder, order)
  await holder.api.credentials.add({ credential: issued.credential })
  return issued
}

/** An issuer, and a pair whose offer `echo` admits those whom it vouches for. */
export async function trio(net: TestNetwork, offer: OfferOptions = {}, worker?: SettingsInput) {
  const issuer = await net.join('issuer')
  const nodes = await pair(net, { offer: { allow: [ruleFor(issuer)], ...offer }, worker })
  return { issuer, ...nodes, outcome: outcomeOf(net, nodes) }
}

/** Delegates, and tells how that ended: a state with its error's code, or the code of a refusal at the door. */
export function outcomeOf(net: TestNetwork, { requester, delegate }: Awaited<ReturnType<typeof pair>>) {
  return async (...args: Parameters<typeof delegate>): Promise<string> => {
    const id = await delegate(...args).catch((error: { code: string }) => error)
    if (typeof id !== 'string') return id.code
    await net.settle()
    const { state, error } = await requester.task(id)
    return error?.code ?? state
  }
}

/** A did:key caller who negotiates by hand, showing what it is given. */
export function visitor(net: TestNetwork, worker: TestNode) {
  const caller = keyCaller(net)
  const show = (...credentials: Json[]) => caller.call(worker, NEGOTIATE, { ...WANT_ECHO, credentials })
  return { ...caller, show, verdict: async (...shown: Json[]) => (await show(...shown)).code ?? 'admitted' }
}

export const OUTSIDE_DID = 'did:web:outside.test'
export const LIST_URL = 'https://outside.test/lists/1'

/** An issuer made of other people's code, with a web server for its document and one list. */
export async function outside(net: TestNetwork, options: OutsideOptions = { did: OUTSIDE_DID }) {
  const issuer = await outsideIssuer(options)
  const pages = new Map<string, Fault>()
  if (issuer.documentUrl) pages.set(issuer.documentUrl, answerWith(200, {}, JSON.stringify(issuer.document)))
  net.intercept({ to: undefined }, (pass, trip, clock) => pages.get(trip.url)?.(pass, trip, clock) ?? pass())
  const serve = (body: string, url = LIST_URL) => void pages.set(url, answerWith(200, {}, body))
  const list = (more: Partial<OutsideList> = {}) =>
    issuer.statusList({ url: LIST_URL, nowMs: net.clock.now(), ...more })
  const publish = async (more: Partial<OutsideList> = {}) => serve(await list(more), more.url)
  const credential = (subject: { did: string }, index = 5, more: Partial<OutsideCredential> = {}) =>
    issuer.issue({
      subject: subject.did,
      type: TYPE,
      nowMs: net.clock.now(),
      status: [{ purpose: 'revocation', url: LIST_URL, index }],
      ...more,
    })
  await publish()
  return { ...issuer, pages, serve, list, publish, credential }
}

/** The requests for status lists. */
export const fetches = (net: TestNetwork, from: TestNode) =>
  net.trips({ from, method: 'GET' }).filter(({ url }) => /\/(status|lists)\//.test(url))

/** Whether any of these requests held the text. */
export const carried = (net: TestNetwork, match: Match, text: Json) =>
  net.trips(match).some(({ body }) => body?.includes(typeof text === 'string' ? text : JSON.stringify(text)))

function logOf(node: TestNode, name: string): any[] {
  return node.keys(logPrefix(name)).map((key) => JSON.parse(node.disk.get(key) as string))
}

export const audited = (node: TestNode, prefix = '') =>
  logOf(node, 'audit').filter(({ type }) => type.startsWith(prefix))

/** Calls the local API with a new agent token. A simulated node has no listener to take one. */
export async function agentOf(net: TestNetwork, node: TestNode, name: string, peers: string[]) {
  using spy = vi.spyOn(Api.prototype, 'invoke')
  const { token } = await node.api.tokens.create({ name, scope: 'agent', peers })
  const api = spy.mock.contexts[0] as Api
  const principal = await api.authenticate(token)
  return {
    call: (operation: string, input: object = {}) =>
      net.clock.run(api.invoke(operation, input, { principal, signal: undefined })) as Promise<any>,
    events: (): NodeEvent[] =>
      logOf(node, 'events').filter((event) => api.eventFilters.every((allows) => allows(principal, event))),
  }
}
