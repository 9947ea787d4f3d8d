// The envelope and its origin proof. The signed requests are negotiations, which change nothing.
import type { Envelope } from '../../../protocol/envelope.ts'
import { NEGOTIATION_PROFILE } from '../../../protocol/negotiation.ts'
import { type Check, type Checks, given, once } from '../check.ts'
import {
  anonymous,
  capabilitiesOf,
  needsProfile,
  type Request,
  refuses,
  seal,
  sendText,
  textOf,
} from '../envelopes.ts'
import { impostor, type Subject, stranger } from '../subject.ts'

const HOUR_S = 3600

export const INQUIRY: Request = {
  method: 'anp.negotiate',
  profile: NEGOTIATION_PROFILE,
  body: { intent: { description: 'conformance' } },
}

/** A request that got through, and its result. Without one, a refusal would show nothing. */
export const inquiry = once(async (subject) => {
  await needsProfile(subject, NEGOTIATION_PROFILE)
  let text = ''
  const result = await sendText(subject, async () => (text = textOf(await seal(subject, INQUIRY))))
  return { text, result }
})

function malformed(
  title: string,
  clause: string,
  what: string,
  text: string,
  ...wanted: (string | number)[]
): Check {
  return {
    title,
    clause,
    async run(subject) {
      await given(capabilitiesOf(subject), 'core.capabilities')
      await refuses(
        sendText(subject, () => text),
        what,
        ...wanted,
      )
    },
  }
}

function unproven(
  title: string,
  what: string,
  make: (subject: Subject) => Promise<Envelope | string>,
): Check {
  return {
    title,
    clause: 'ANP Messaging P1, origin proof',
    async run(subject) {
      await given(inquiry(subject), 'core.origin')
      const text = async (): Promise<string> => {
        const made = await make(subject)
        return typeof made === 'string' ? made : textOf(made)
      }
      await refuses(sendText(subject, text), what)
    },
  }
}

const plain = textOf(anonymous())

export const core: Checks = {
  capabilities: {
    title: 'anp.get_capabilities names its profiles and limits',
    clause: 'ANP Messaging P1, capability negotiation',
    run: capabilitiesOf,
  },
  batch: malformed('A batch is refused', 'ANP Messaging P1, JSON-RPC binding', 'a batch', `[${plain}]`, 1004),
  meta: malformed(
    'An unknown member of meta is refused',
    'ANP Messaging P1, meta',
    'an unknown member of meta',
    textOf(anonymous({ unheard_of: '1' })),
  ),
  security: malformed(
    'A security profile that it lacks is refused, and not downgraded',
    'ANP Messaging P1, security profiles',
    'an unknown security profile',
    textOf(anonymous({ security_profile: 'unheard-of' })),
    1002,
  ),
  origin: {
    title: 'An envelope with an origin proof gets through',
    clause: 'ANP Messaging P1, origin proof',
    run: inquiry,
  },
  unsigned: unproven('One without a proof is refused', 'an envelope without a proof', async (subject) => ({
    ...(await seal(subject, INQUIRY)),
    auth: undefined,
  })),
  key: unproven('A proof by another key is refused', 'a forged proof', (subject) =>
    seal(subject, { ...INQUIRY, as: impostor(subject) }),
  ),
  content: unproven(
    'A changed body is refused',
    'a body that was changed after it was signed',
    async (subject) => ({
      ...(await seal(subject, INQUIRY)),
      body: { intent: { description: 'changed' } },
    }),
  ),
  target: unproven('An envelope for someone else is refused', 'an envelope for another DID', (subject) =>
    seal(subject, { ...INQUIRY, target: stranger(subject).did }),
  ),
  expiry: unproven('An expired proof is refused', 'a proof of an hour ago', (subject) =>
    seal(subject, { ...INQUIRY, shiftS: -HOUR_S }),
  ),
  future: unproven('A proof from the future is refused', 'a proof dated an hour ahead', (subject) =>
    seal(subject, { ...INQUIRY, shiftS: HOUR_S }),
  ),
  replay: unproven(
    'A replayed envelope is refused',
    'the same envelope a second time',
    async (subject) => (await inquiry(subject)).text,
  ),
}
