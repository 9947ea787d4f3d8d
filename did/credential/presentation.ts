import type { DidDocument } from '../document.ts'
import { isObject, type Json, many } from '../json.ts'
import { unwrap } from './envelope.ts'
import { agreed, didOf, idOf, malformed, reading, texts } from './fields.ts'
import { type CredentialFormat, KINDS, type Secured } from './format.ts'
import { readJws } from './jws.ts'
import { open, validityOf } from './open.ts'
import { verifySignature } from './signature.ts'

/** A presentation that has been read. Its audience, nonce and validity are for the verifier to judge. */
export interface Presentation {
  /** `vc+jwt` stands for its counterpart, `vp+jwt`. */
  format: CredentialFormat
  secured: Secured
  holder: string
  audiences: string[]
  nonce: string | undefined
  validFromMs: number | undefined
  validUntilMs: number | undefined
  /** Each is still to be read and verified. */
  credentials: Json[]
}

export const MAX_PRESENTED = 32

/** Whether it calls itself a presentation, well formed or not. */
export function isPresentation(secured: Json): boolean {
  try {
    const inner = unwrap(secured, 'vp')
    const body = typeof inner === 'string' ? readJws(inner).payload : inner
    return isObject(body) && (isObject(body.vp) || many(body.type).includes(KINDS.vp.type))
  } catch {
    return false
  }
}

export function readPresentation(secured: Json): Presentation {
  return reading('presentation', () => {
    const opened = open(secured, 'vp')
    const { body, jwt, proof } = opened
    const credentials = many(body.verifiableCredential)
    if (credentials.length > MAX_PRESENTED) {
      throw malformed(`it holds ${credentials.length} credentials, and at most ${MAX_PRESENTED} are read`)
    }
    const stated = agreed({ iss: jwt.iss, holder: idOf(body.holder), 'outer holder': idOf(jwt.holder) })
    // The holder is optional in the data model. It is then whoever signed.
    const keyId = proof.verificationMethod ?? opened.header.kid
    return {
      format: opened.format,
      secured: opened.secured,
      holder: didOf('holder', stated ?? (typeof keyId === 'string' ? keyId.split('#')[0] : undefined)),
      audiences: [...texts('aud', jwt.aud), ...texts('domain', proof.domain)],
      nonce: agreed({ nonce: jwt.nonce, challenge: proof.challenge }),
      ...validityOf(opened),
      credentials,
    }
  })
}

/** Refuses it unless a key that `holder` lists under `authentication` signed it. It says nothing of the credentials. */
export function verifyPresentationSignature(presentation: Presentation, holder: DidDocument): Promise<void> {
  const { secured, holder: did } = presentation
  return verifySignature('vp', { secured, did, name: 'the presentation' }, holder)
}
