import type { JsonObject } from '../json.ts'
import { addProof } from '../proof.ts'
import { Refusal } from '../refusal.ts'
import type { Signer } from '../signer.ts'
import { wholeSeconds } from '../time.ts'
import { toSeconds } from './fields.ts'
import { CONTEXT_V1, CONTEXT_V2, type CredentialFormat, KINDS, type Secured } from './format.ts'
import { signJws } from './jws.ts'
import { signJwtVc } from './jwt-vc.ts'
import { type StatusEntry, writeStatusEntry } from './status-entry.ts'

export interface CredentialDraft {
  id: string
  type: string
  issuer: string
  subject: string
  claims: JsonObject
  /** Both bounds are rounded down to the second, in every format. */
  validFromMs: number
  validUntilMs: number
  status: Pick<StatusEntry, 'purpose' | 'url' | 'index'>[]
}

/** The terms of Bitstring Status List, which the 2.0 context has built in. */
const STATUS_CONTEXT = 'https://www.w3.org/ns/credentials/status/v1'
/** VC 2.0 asks for this last when no context defines a credential's type and claims. */
const UNDEFINED_TERMS = 'https://www.w3.org/ns/credentials/undefined-terms/v2'

export async function signCredential(
  draft: CredentialDraft,
  format: CredentialFormat,
  signer: Signer,
  nowMs: number,
): Promise<Secured> {
  const { id, issuer, subject, claims, validFromMs, validUntilMs } = draft
  if (Object.hasOwn(claims, 'id')) {
    throw new Refusal('invalid_input', 'a claim cannot be called "id", which names the subject', {
      hint: 'Give the claim another name.',
    })
  }
  const type = [...new Set([KINDS.vc.type, draft.type])]
  const hasStatus = draft.status.length > 0
  const status: JsonObject = hasStatus ? { credentialStatus: draft.status.map(writeStatusEntry) } : {}
  const iat = toSeconds(nowMs)
  if (format === 'jwt') {
    const context = hasStatus ? [CONTEXT_V1, STATUS_CONTEXT] : [CONTEXT_V1]
    // The id repeats sub because did-jwt-vc will not sign an empty subject, as one without claims would be.
    const vc = { '@context': context, type, credentialSubject: { id: subject, ...claims }, ...status }
    const times = { iat, nbf: toSeconds(validFromMs), exp: toSeconds(validUntilMs) }
    return signJwtVc('vc', { iss: issuer, sub: subject, jti: id, ...times, vc }, signer)
  }
  const credential = {
    '@context': [CONTEXT_V2, UNDEFINED_TERMS],
    id,
    type,
    issuer,
    validFrom: wholeSeconds(validFromMs),
    validUntil: wholeSeconds(validUntilMs),
    credentialSubject: { id: subject, ...claims },
    ...status,
  }
  if (format === 'vc+jwt') return signJws({ typ: 'vc+jwt', cty: 'vc' }, { ...credential, iat }, signer)
  return addProof(credential, signer, nowMs)
}
