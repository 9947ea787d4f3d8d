import { createPublicKey, verify } from 'node:crypto'
import { hashText } from './digest.ts'
import { ed25519, isStrongPoint } from './ed25519.ts'
import { fromBase58, fromBase64url, fromMultibase, toBase64url, toMultibase } from './encoding.ts'
import { canonicalize, isObject, type JsonObject } from './json.ts'
import { quote, Refusal } from './refusal.ts'

export interface PublicKey {
  curve: 'Ed25519' | 'secp256k1' | 'P-256'
  /** The RFC 7638 thumbprint, which ends a did:wba. */
  fingerprint: string
  verify(signature: Uint8Array, message: Uint8Array): boolean
}

const ED25519_PREFIX = [0xed, 0x01]

const KEY_TYPES = new Set([
  'Multikey',
  'Ed25519VerificationKey2018',
  'Ed25519VerificationKey2020',
  'JsonWebKey',
  'JsonWebKey2020',
  'EcdsaSecp256k1VerificationKey2019',
  'EcdsaSecp256r1VerificationKey2019',
])

export function toMultikey(publicKey: Uint8Array): string {
  return toMultibase(Buffer.from([...ED25519_PREFIX, ...publicKey]))
}

export function ed25519Fingerprint(publicKey: Uint8Array): string {
  return hashText(canonicalize({ crv: 'Ed25519', kty: 'OKP', x: toBase64url(publicKey) }))
}

/** The signing key of a verification method. */
export function readPublicKey(method: JsonObject): PublicKey {
  const type = typeof method.type === 'string' ? method.type : ''
  if (!KEY_TYPES.has(type)) {
    throw unusable(`its type ${quote(type)} is not one that can sign here; publish it as a Multikey`)
  }
  const jwk = method.publicKeyJwk
  if (isObject(jwk)) {
    if (jwk.kty === 'OKP' && jwk.crv === 'Ed25519') return ed25519Key(fromBase64url(jwk.x))
    return ecdsaKey(jwk)
  }
  const bytes = fromMultibase(method.publicKeyMultibase) ?? fromBase58(method.publicKeyBase58)
  if (bytes?.length === 34 && ED25519_PREFIX.every((byte, at) => bytes[at] === byte)) {
    return ed25519Key(bytes.subarray(2))
  }
  // Only these types say by their name what 32 bare bytes are.
  return ed25519Key(type.startsWith('Ed25519') ? bytes : undefined)
}

function ed25519Key(bytes: Uint8Array | undefined): PublicKey {
  if (bytes?.length !== 32) throw unusable('it holds no Ed25519 key')
  if (!isStrongPoint(bytes)) throw unusable('it is a weak Ed25519 point, for which anyone could sign')
  return {
    curve: 'Ed25519',
    fingerprint: ed25519Fingerprint(bytes),
    verify: (signature, message) => ed25519.verify(signature, message, bytes),
  }
}

function ecdsaKey({ kty, crv, x, y }: JsonObject): PublicKey {
  if (kty !== 'EC' || (crv !== 'secp256k1' && crv !== 'P-256')) {
    throw unusable('its curve is none of Ed25519, P-256 and secp256k1')
  }
  try {
    const jwk = { crv, kty, x: x as string, y: y as string }
    const key = createPublicKey({ key: jwk, format: 'jwk' })
    return {
      curve: crv,
      fingerprint: hashText(canonicalize(jwk)),
      verify: (signature, message) =>
        signature.length === 64 && verify('sha256', message, { key, dsaEncoding: 'ieee-p1363' }, signature),
    }
  } catch {
    throw unusable(`it is not a point on ${crv}`)
  }
}

function unusable(reason: string): Refusal {
  return new Refusal('bad_signature', reason)
}
