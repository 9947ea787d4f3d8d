// Envelopes for the peer under test: good ones, and ones with one thing wrong.

import { z } from 'zod'
import type { Json, JsonObject } from '../../did/json.ts'
import { timestamp } from '../../did/time.ts'
import { type Envelope, frame, SECURITY_PROFILE } from '../../protocol/envelope.ts'
import { WireRefusal } from '../../protocol/errors.ts'
import { CORE_PROFILE } from '../../protocol/negotiation.ts'
import { signOrigin } from '../../protocol/origin-proof.ts'
import { readShape } from '../../protocol/shape.ts'
import { demand, Failed, given, offered, once } from './check.ts'
import { documentOf, fresh, gently, type Party, type Subject } from './subject.ts'

export interface Request {
  method: string
  profile: string
  body: JsonObject
  operation?: string
  /** In place of this node. */
  as?: Party
  /** In place of the peer. */
  target?: string
  /** How far from now it is dated. */
  shiftS?: number
}

export const PROOF_LIFETIME_S = 300
const ID = 'conformance'

export async function seal(subject: Subject, request: Request): Promise<Envelope> {
  const { self, clock } = subject.core
  const { method, profile, body, operation, as = self, shiftS = 0 } = request
  const target = { kind: 'agent', did: request.target ?? (await documentOf(subject)).did }
  const meta = {
    profile,
    security_profile: SECURITY_PROFILE,
    sender_did: as.did,
    target,
    created_at: timestamp(clock.now()),
    ...(operation !== undefined && { operation_id: operation }),
  }
  const created = Math.floor(clock.now() / 1000) + shiftS
  const proof = { created, expires: created + PROOF_LIFETIME_S, nonce: fresh(subject) }
  return { method, meta, body, auth: await signOrigin({ method, meta, body }, as.signer, proof) }
}

export const textOf = (envelope: Envelope): string => JSON.stringify(frame(envelope, ID))

/** Sends what `make` gives, by whichever transport reaches the peer. Its refusal is thrown as a `WireRefusal`. */
export async function sendText(
  subject: Subject,
  make: () => Promise<string> | string,
  waitMs = 0,
): Promise<Json> {
  const { wire, self } = subject.core
  const document = await documentOf(subject)
  offered(wire.reaches(document), 'its document names no message service')
  return gently(subject, async () =>
    wire.send({ to: document.did, id: ID, text: await make(), keyId: self.signer.keyId, waitMs }),
  )
}

export const call = (subject: Subject, request: Request): Promise<Json> =>
  sendText(subject, async () => textOf(await seal(subject, request)), Number(request.body.wait_ms ?? 0))

/** Demands an error of the peer's: with one of these codes or numbers, if any are given. `what` is what was sent. */
export async function refuses(
  attempt: Promise<unknown>,
  what: string,
  ...wanted: (string | number)[]
): Promise<void> {
  try {
    await attempt
  } catch (error) {
    if (!(error instanceof WireRefusal)) throw error
    const isRight = wanted.length === 0 || wanted.some((one) => one === error.code || one === error.rpc?.[0])
    return demand(
      isRight,
      `it refused ${what} as ${error.code} (${error.rpc?.[0] ?? 'no ANP error'}), and not as ${wanted.join(' or ')}`,
    )
  }
  throw new Failed(`it accepted ${what}`)
}

const Capabilities = z.object({
  service_did: z.string(),
  supported_profiles: z.array(z.string()),
  supported_security_profiles: z.array(z.string()),
  limits: z.record(z.string(), z.string()),
})

export const anonymous = (meta: JsonObject = {}): Envelope => ({
  method: 'anp.get_capabilities',
  meta: { profile: CORE_PROFILE, security_profile: SECURITY_PROFILE, ...meta },
  body: {},
})

export const capabilitiesOf = once(async (subject) =>
  readShape(Capabilities, await sendText(subject, () => textOf(anonymous())), 'its answer'),
)

export async function needsProfile(subject: Subject, profile: string): Promise<void> {
  const { supported_profiles: profiles } = await given(capabilitiesOf(subject), 'core.capabilities')
  offered(profiles.includes(profile), `it does not name the profile ${profile}`)
}
