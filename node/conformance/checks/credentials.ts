// This node issues credentials to a DID of the moment, which shows them to get terms. No task runs.
import type { Json } from '../../../did/json.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import { TASK_PROFILE } from '../../../protocol/task.ts'
import { sleep } from '../../core/world.ts'
import { type Checks, Failed, given, NotOffered, offered, once } from '../check.ts'
import { call, needsProfile, refuses } from '../envelopes.ts'
import { type Party, type Subject, stranger } from '../subject.ts'
import { inquiry } from './core.ts'
import { termsRequest } from './negotiation.ts'

const TYPE = 'Conformance'
const LIFETIME_MS = 600_000
const BRIEF_MS = 1000
const POLL_MS = 2000
const CLAUSE = 'anp-node protocol.md#credentials'

const offerOf = ({ offer }: Subject): string => `${offer}-credential`

const show = (subject: Subject, as: Party, ...credentials: Json[]): Promise<Json> =>
  call(subject, { ...termsRequest(offerOf(subject), credentials.length === 0 ? {} : { credentials }), as })

async function issue(
  { bridges, by }: Subject,
  { did }: Party,
  forMs: number,
): Promise<{ id: string; credential: Json }> {
  const { issuer, announce } = bridges.tasks.trust
  const issued = await issuer.issue(
    { subject: did, type: TYPE, claims: {}, format: 'jwt', forMs, hasStatus: true },
    by,
  )
  await announce()
  return issued
}

/** Whether the peer has an offer that asks for this node's credential. Only then is any issued. */
const demanded = once(async (subject): Promise<void> => {
  const { self } = subject.core
  await needsProfile(subject, TASK_PROFILE)
  await given(inquiry(subject), 'core.origin')
  offered(self.url, 'this node has no URL at which to serve a status list')
  try {
    await show(subject, stranger(subject))
  } catch (error) {
    if (!(error instanceof WireRefusal)) throw error
    const asked = JSON.stringify(error.details?.required ?? [])
    if (asked.includes(`"${TYPE}"`) && asked.includes(`"${self.did}"`)) return
    const command = `anp-node offer add ${offerOf(subject)} --exec cat --unlisted --allow credential:${TYPE}@${self.did}`
    throw new NotOffered(
      `no offer named ${offerOf(subject)} asks for this node's credential. Its operator can add one: ${command}`,
    )
  }
  throw new Failed('it gave terms to a stranger without a credential')
})

const admitted = once(async (subject) => {
  await given(demanded(subject), 'credentials.required')
  const holder = stranger(subject)
  const { id, credential } = await issue(subject, holder, LIFETIME_MS)
  await show(subject, holder, credential)
  return { holder, id, credential }
})

export const credentials: Checks = {
  required: {
    title: 'A caller without the credential is asked for it',
    clause: 'anp-node protocol.md#showing-them',
    run: demanded,
  },
  valid: { title: 'A valid credential admits its holder', clause: CLAUSE, run: admitted },
  holder: {
    title: "Another's credential does not admit",
    clause: CLAUSE,
    async run(subject) {
      const { credential } = await given(admitted(subject), 'credentials.valid')
      await refuses(
        show(subject, stranger(subject), credential),
        'a credential from one who is not its subject',
      )
    },
  },
  expiry: {
    title: 'An expired credential does not admit',
    clause: CLAUSE,
    async run(subject) {
      const { holder } = await given(admitted(subject), 'credentials.valid')
      const { credential } = await issue(subject, holder, BRIEF_MS)
      await sleep(subject.core.clock, 2 * BRIEF_MS, subject.signal)
      await refuses(show(subject, holder, credential), 'a credential that had expired')
    },
  },
  revocation: {
    title: 'A revoked credential stops admitting',
    clause: 'anp-node guides/trust.md#how-status-is-checked',
    async run(subject) {
      const { core, bridges, by, patienceMs, signal } = subject
      const { holder, id, credential } = await given(admitted(subject), 'credentials.valid')
      await bridges.tasks.trust.issuer.setState(id, 'revoked', by, undefined)
      await bridges.tasks.trust.announce()
      for (const until = core.clock.monotonic() + patienceMs; ; await sleep(core.clock, POLL_MS, signal)) {
        const isLast = core.clock.monotonic() >= until
        try {
          return await refuses(show(subject, holder, credential), 'it', 'credential_revoked')
        } catch (error) {
          if (!(error instanceof Failed)) throw error
          if (isLast) throw new Failed(`${patienceMs / 1000} s after the revocation, ${error.message}`)
        }
      }
    },
  },
}
