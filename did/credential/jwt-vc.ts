import type { JwtCredentialPayload, JwtPresentationPayload } from 'did-jwt-vc'
import type { Resolvable } from 'did-resolver'
import { toBase64url } from '../encoding.ts'
import type { JsonObject } from '../json.ts'
import type { PublicKey } from '../public-key.ts'
import { messageOf, quote, Refusal } from '../refusal.ts'
import type { Signer } from '../signer.ts'
import { KINDS, type Kind } from './format.ts'

// VC 1.1 JWTs, through did-jwt-vc. It is loaded on first use, since most nodes never meet one.

let loading: Promise<typeof import('did-jwt-vc')> | undefined
const loadLibrary = (): NonNullable<typeof loading> => (loading ??= import('did-jwt-vc'))

/** did-jwt-vc takes any later time for one in milliseconds. */
const MAX_SECONDS = 99_999_999_999

export async function signJwtVc(
  kind: Kind,
  payload: { iss: string; exp: number } & Partial<Record<string, JsonObject[string]>>,
  signer: Signer,
): Promise<string> {
  if (payload.exp > MAX_SECONDS) {
    throw new Refusal('invalid_input', 'a VC 1.1 JWT cannot last beyond the year 5138', {
      hint: 'Give it a shorter life.',
    })
  }
  const library = await loadLibrary()
  const issuer = {
    did: payload.iss,
    alg: 'EdDSA',
    signer: async (data: string | Uint8Array) => toBase64url(await signer.sign(Buffer.from(data))),
  }
  const options = { header: { kid: signer.keyId } }
  return kind === 'vc'
    ? library.createVerifiableCredentialJwt(payload as unknown as JwtCredentialPayload, issuer, options)
    : library.createVerifiablePresentationJwt(payload as unknown as JwtPresentationPayload, issuer, options)
}

/** Has did-jwt-vc verify a JWT that passed our own checks with `key`. Nothing is taken from its result. */
export async function confirmJwtVc(kind: Kind, jwt: string, did: string, key: PublicKey): Promise<void> {
  const library = await loadLibrary()
  const { purpose } = KINDS[kind]
  const method = { id: `${did}#key`, type: 'JsonWebKey2020', controller: did, publicKeyJwk: key.jwk }
  const resolver: Resolvable = {
    resolve: async (asked) => ({
      didDocument: asked === did ? { id: did, verificationMethod: [method], [purpose]: [method.id] } : null,
      didDocumentMetadata: {},
      didResolutionMetadata: {},
    }),
  }
  // New on every call: did-jwt keeps an issuer's keys in its options, and would use them for the next.
  // Shape has been checked, and time and audience are for the caller, who has the clock.
  const options = {
    proofPurpose: purpose,
    policies: { issuanceDate: false, expirationDate: false, aud: false, format: false },
  }
  try {
    await (kind === 'vc' ? library.verifyCredential : library.verifyPresentation)(jwt, resolver, options)
  } catch (error) {
    throw new Refusal('bad_signature', `did-jwt-vc refuses it: ${quote(messageOf(error))}`)
  }
}
