import { createPublicKey, hash, verify } from 'node:crypto'
import * as noble from '@noble/ed25519'
import { requireSodium } from './sodium.ts'

export interface KeyPair {
  publicKey: Uint8Array
  sign: (message: Uint8Array) => Uint8Array
}

export interface Ed25519 {
  name: 'sodium-native' | '@noble/ed25519'
  keyPair(seed: Uint8Array): KeyPair
  verify(signature: Uint8Array, message: Uint8Array, publicKey: Uint8Array): boolean
}

interface Sodium {
  crypto_core_ed25519_is_valid_point(point: Uint8Array): boolean
  crypto_sign_seed_keypair(publicKey: Uint8Array, secretKey: Uint8Array, seed: Uint8Array): void
  crypto_sign_detached(signature: Uint8Array, message: Uint8Array, secretKey: Uint8Array): void
  crypto_sign_verify_detached(signature: Uint8Array, message: Uint8Array, publicKey: Uint8Array): boolean
}

const sodium = requireSodium<Sodium>()

/** Whether the bytes are the one spelling of a curve point that is not of small order. */
export function isStrongPoint(bytes: Uint8Array): boolean {
  // libsodium is ten times as fast, but takes only the main subgroup, in which every honest key lies.
  if (bytes.length === 32 && sodium?.crypto_core_ed25519_is_valid_point(bytes)) return true
  try {
    return !noble.Point.fromBytes(bytes as Uint8Array<ArrayBuffer>, false).isSmallOrder()
  } catch {
    return false
  }
}

/** libsodium, or `undefined` where no prebuilt binary loads (musl, an omitted optional dependency). */
export function loadSodium(): Ed25519 | undefined {
  if (sodium === undefined) return undefined
  return {
    name: 'sodium-native',
    keyPair(seed) {
      const publicKey = Buffer.alloc(32)
      const secretKey = Buffer.alloc(64)
      sodium.crypto_sign_seed_keypair(publicKey, secretKey, seed)
      return {
        publicKey,
        sign(message) {
          const signature = Buffer.allocUnsafe(64)
          sodium.crypto_sign_detached(signature, message, secretKey)
          return signature
        },
      }
    },
    verify: (signature, message, publicKey) =>
      signature.length === 64 &&
      publicKey.length === 32 &&
      sodium.crypto_sign_verify_detached(signature, message, publicKey),
  }
}

/**
 * The fallback, which must give libsodium's verdicts or two nodes could disagree about one receipt.
 * noble's own `verify` multiplies by the cofactor and so accepts more. Here noble checks the points as
 * libsodium does, and node:crypto checks the equation without the cofactor.
 */
export function loadNoble(): Ed25519 {
  noble.hashes.sha512 = (message) => new Uint8Array(hash('sha512', message, 'buffer'))
  return {
    name: '@noble/ed25519',
    keyPair(seed) {
      const secret = new Uint8Array(seed)
      return { publicKey: noble.getPublicKey(secret), sign: (message) => noble.sign(message, secret) }
    },
    verify(signature, message, publicKey) {
      if (signature.length !== 64 || !isStrongPoint(publicKey)) return false
      if (!isStrongPoint(signature.subarray(0, 32))) return false
      const x = Buffer.from(publicKey).toString('base64url')
      const key = createPublicKey({ key: { kty: 'OKP', crv: 'Ed25519', x }, format: 'jwk' })
      return verify(null, message, key, signature)
    },
  }
}

export const ed25519: Ed25519 = loadSodium() ?? loadNoble()
