import type { JsonObject } from '../json.ts'
import { addProof } from '../proof.ts'
import { Refusal } from '../refusal.ts'
import type { Signer } from '../signer.ts'
import { wholeSeconds } from '../time.ts'
import { type Credential, nameOf, readCredential } from './credential.ts'
import { envelop } from './envelope.ts'
import { toSeconds } from './fields.ts'
import { CONTEXT_V1, CONTEXT_V2, type CredentialFormat, KINDS, type Secured } from './format.ts'
import { signJws } from './jws.ts'
import { signJwtVc } from './jwt-vc.ts'
import { MAX_PRESENTED } from './presentation.ts'

export interface PresentationDraft {
  holder: string
  credentials: Secured[]
  audience?: string | undefined
  nonce?: string | undefined
  validUntilMs: number
}

export async function signPresentation(
  draft: PresentationDraft,
  format: CredentialFormat,
  signer: Signer,
  nowMs: number,
): Promise<Secured> {
  const { holder, validUntilMs } = draft
  const [audience, nonce] = [draft.audience || undefined, draft.nonce || undefined]
  if (draft.credentials.length > MAX_PRESENTED) {
    throw new Refusal('invalid_input', `a presentation holds at most ${MAX_PRESENTED} credentials`, {
      hint: 'Present only those that the verifier asks for.',
    })
  }
  const credentials = draft.credentials.map(readCredential)
  const type = [KINDS.vp.type]
  const claims = { iat: toSeconds(nowMs), exp: toSeconds(validUntilMs), aud: audience, nonce }
  if (format === 'jwt') {
    const vp = { '@context': [CONTEXT_V1], type, verifiableCredential: credentials.map(heldInV1) }
    return signJwtVc('vp', { iss: holder, nbf: claims.iat, ...claims, vp }, signer)
  }
  const presentation = {
    '@context': [CONTEXT_V2],
    type,
    holder,
    verifiableCredential: credentials.map(heldInV2),
  }
  if (format === 'vc+jwt')
    return signJws({ typ: 'vp+jwt', cty: 'vp' }, { ...presentation, ...claims }, signer)
  if (nonce === undefined) {
    throw new Refusal('invalid_input', 'an eddsa-jcs-2022 presentation needs a nonce, as its challenge', {
      hint: 'Ask the verifier for one, or present in the format vc+jwt.',
    })
  }
  const options: JsonObject = {
    proofPurpose: KINDS.vp.purpose,
    challenge: nonce,
    expires: wholeSeconds(validUntilMs),
  }
  if (audience !== undefined) options.domain = audience
  return addProof(presentation, signer, nowMs, 'multibase', options)
}

function heldInV1(credential: Credential): Secured {
  if (credential.format === 'jwt') return credential.secured
  throw new Refusal(
    'invalid_input',
    `a VC 1.1 presentation holds only VC 1.1 JWTs, and ${nameOf(credential)} is ${credential.format}`,
    { hint: 'Present in the format vc+jwt or eddsa-jcs-2022, which hold any credential.' },
  )
}

function heldInV2({ secured, format }: Credential): Secured {
  return typeof secured === 'string' ? envelop(secured, format === 'jwt' ? 'jwt' : 'vc+jwt') : secured
}
