import { createPublicKey, ECDH, verify } from 'node:crypto'
import { hashText } from './digest.ts'
import { ed25519, isStrongPoint } from './ed25519.ts'
import { fromBase58, fromBase64url, fromHex, fromMultibase, toBase64url, toMultibase } from './encoding.ts'
import { canonicalize, isObject, type JsonObject } from './json.ts'
import { quote, Refusal } from './refusal.ts'

export interface PublicKey {
  curve: 'Ed25519' | 'secp256k1' | 'P-256'
  /** The RFC 7638 thumbprint, which ends a did:wba. */
  fingerprint: string
  /** The members that the thumbprint covers. */
  jwk: Record<string, string> & { kty: string }
  verify(signature: Uint8Array, message: Uint8Array): boolean
}

/** Stands in for a key's own `verify`, for a caller that wants to see what is signed, or to check many at once. */
export type SignatureCheck = (key: PublicKey, signature: Uint8Array, message: Uint8Array) => boolean

export const checkNow: SignatureCheck = (key, signature, message) => key.verify(signature, message)

const ED25519_PREFIX = [0xed, 0x01]

/** `prefix` is the multicodec, as a varint, and `type` the method that names the curve without one. */
const ECDSA_CURVES = [
  { crv: 'P-256', openssl: 'prime256v1', prefix: [0x80, 0x24], type: 'EcdsaSecp256r1VerificationKey2019' },
  { crv: 'secp256k1', openssl: 'secp256k1', prefix: [0xe7, 0x01], type: 'EcdsaSecp256k1VerificationKey2019' },
] as const

const KEY_TYPES = new Set([
  'Multikey',
  'Ed25519VerificationKey2018',
  'Ed25519VerificationKey2020',
  'JsonWebKey',
  'JsonWebKey2020',
  ...ECDSA_CURVES.map(({ type }) => type),
])

export function toMultikey(publicKey: Uint8Array): string {
  return toMultibase(Buffer.from([...ED25519_PREFIX, ...publicKey]))
}

export function ed25519Fingerprint(publicKey: Uint8Array): string {
  return hashText(canonicalize(ed25519Jwk(publicKey)))
}

function ed25519Jwk(publicKey: Uint8Array): PublicKey['jwk'] {
  return { crv: 'Ed25519', kty: 'OKP', x: toBase64url(publicKey) }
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
  const bytes =
    fromMultibase(method.publicKeyMultibase) ??
    fromBase58(method.publicKeyBase58) ??
    fromHex(method.publicKeyHex)
  if (bytes?.length === 34 && startsWith(bytes, ED25519_PREFIX)) return ed25519Key(bytes.subarray(2))
  for (const curve of ECDSA_CURVES) {
    if (bytes?.length === 35 && startsWith(bytes, curve.prefix)) return pointKey(curve, bytes.subarray(2))
    if (type === curve.type && (bytes?.length === 33 || bytes?.length === 65)) return pointKey(curve, bytes)
  }
  // Only these types say by their name what 32 bare bytes are.
  return ed25519Key(type.startsWith('Ed25519') ? bytes : undefined)
}

function startsWith(bytes: Uint8Array, prefix: readonly number[]): boolean {
  return prefix.every((byte, at) => bytes[at] === byte)
}

function ed25519Key(bytes: Uint8Array | undefined): PublicKey {
  if (bytes?.length !== 32) throw unusable('it holds no Ed25519 key')
  if (!isStrongPoint(bytes)) throw unusable('it is a weak Ed25519 point, for which anyone could sign')
  return {
    curve: 'Ed25519',
    fingerprint: ed25519Fingerprint(bytes),
    jwk: ed25519Jwk(bytes),
    verify: (signature, message) => ed25519.verify(signature, message, bytes),
  }
}

/** From a SEC 1 point, compressed or not. */
function pointKey({ crv, openssl }: (typeof ECDSA_CURVES)[number], point: Uint8Array): PublicKey {
  let full: Buffer
  try {
    full = ECDH.convertKey(point, openssl, undefined, undefined, 'uncompressed') as Buffer
  } catch {
    throw unusable(`it is not a point on ${crv}`)
  }
  return ecdsaKey({ kty: 'EC', crv, x: toBase64url(full.subarray(1, 33)), y: toBase64url(full.subarray(33)) })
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
      jwk,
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
