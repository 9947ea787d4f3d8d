import { z } from 'zod'
import { CREDENTIAL_FORMATS, type Credential } from '../../did/credential/index.ts'
import { timestamp } from '../../did/time.ts'
import { AnyJson, AnyObject } from '../../protocol/shape.ts'
import type { Core } from '../core/core.ts'
import type { Issued } from './issuer.ts'
import type { Trust } from './trust.ts'
import { Withdrawn } from './verifier.ts'
import { type Held, idOf } from './wallet.ts'

export const CredentialId = z.string().min(1).max(2048)
export const Format = z.enum(CREDENTIAL_FORMATS, { error: `must be one of ${CREDENTIAL_FORMATS.join(', ')}` })
export const Secured = AnyJson.describe('A JWT as a string, or an object with a proof')

export const Summary = z.object({
  id: z.string(),
  type: z.string(),
  issuer: z.string(),
  subject: z.string().optional(),
  claims: AnyObject,
  format: Format,
  validFrom: z.string().optional(),
  validUntil: z.string().optional(),
  revocable: z.boolean(),
})
export type Summary = z.output<typeof Summary>

export const CredentialView = Summary.extend({
  role: z.enum(['issued', 'held']),
  state: z
    .enum(['active', 'suspended', 'revoked', 'expired', 'invalid', 'held'])
    .describe('A held one is "held" unless it is known to be worse'),
})
export type CredentialView = z.output<typeof CredentialView>

export const WholeView = CredentialView.extend({ credential: Secured })

const dateOf = (ms: number | undefined): string | undefined =>
  ms === undefined ? undefined : new Date(ms).toISOString()

export function summaryOf(credential: Credential): Summary {
  const { types, issuer, subject, claims, format, validFromMs, validUntilMs, status } = credential
  const type = types.filter((one) => one !== 'VerifiableCredential').join(', ')
  const validity = { validFrom: dateOf(validFromMs), validUntil: dateOf(validUntilMs) }
  return {
    id: idOf(credential),
    type,
    issuer,
    subject,
    claims,
    format,
    ...validity,
    revocable: status.length > 0,
  }
}

export function viewHeld({ clock }: Core, { credential }: Held): CredentialView {
  const isOver = (credential.validUntilMs ?? Number.POSITIVE_INFINITY) <= clock.now()
  return { ...summaryOf(credential), role: 'held', state: isOver ? 'expired' : 'held' }
}

/** With what its issuer says of it now. */
export async function viewChecked({ core, verifier }: Trust, held: Held): Promise<CredentialView> {
  const view = viewHeld(core, held)
  const isCurrent = view.state === 'held' && (held.credential.validFromMs ?? 0) <= core.clock.now()
  const fault = isCurrent ? await verifier.faultOf(held.credential) : undefined
  return fault === undefined ? view : { ...view, state: fault instanceof Withdrawn ? fault.state : 'invalid' }
}

export function viewIssued({ clock }: Core, issued: Issued): CredentialView {
  const { id, type, keyId, subject, claims, format, validFromMs, validUntilMs, slot, state } = issued
  return {
    id,
    type,
    issuer: keyId.slice(0, keyId.indexOf('#')),
    subject,
    claims,
    format,
    validFrom: timestamp(validFromMs),
    validUntil: timestamp(validUntilMs),
    revocable: slot !== undefined,
    role: 'issued',
    state: state !== 'revoked' && validUntilMs <= clock.now() ? 'expired' : state,
  }
}
