import { ed25519 } from '../../../did/ed25519.ts'
import type { PublicKey, SignatureCheck } from '../../../did/public-key.ts'

/** An Ed25519 public key, a signature, and what that signs. */
export type Claim = [key: Uint8Array, signature: Uint8Array, message: Uint8Array]

const [SIGNATURE_AT, LENGTH_AT, MESSAGE_AT] = [32, 96, 100]

const rawKeys = new WeakMap<PublicKey, Uint8Array>()

/** A check that passes each Ed25519 signature for now, and notes it. What it passed is unproven until all the claims hold. */
export function deferTo(claims: Claim[]): SignatureCheck {
  return (key, signature, message) => {
    if (key.curve !== 'Ed25519' || signature.length !== LENGTH_AT - SIGNATURE_AT)
      return key.verify(signature, message)
    if (!rawKeys.has(key)) rawKeys.set(key, Buffer.from(key.jwk.x as string, 'base64url'))
    claims.push([rawKeys.get(key) as Uint8Array, signature, message])
    return true
  }
}

export function pack(claims: Claim[]): Uint8Array<ArrayBuffer> {
  const batch = Buffer.allocUnsafeSlow(
    claims.reduce((sum, [, , message]) => sum + MESSAGE_AT + message.length, 0),
  )
  let at = 0
  for (const [key, signature, message] of claims) {
    batch.set(key, at)
    batch.set(signature, at + SIGNATURE_AT)
    batch.writeUInt32LE(message.length, at + LENGTH_AT)
    batch.set(message, at + MESSAGE_AT)
    at += MESSAGE_AT + message.length
  }
  return batch
}

export function holdAll(batch: Buffer): boolean {
  for (let at = 0; at < batch.length; ) {
    const part = (from: number, to: number): Uint8Array => batch.subarray(at + from, at + to)
    const end = MESSAGE_AT + batch.readUInt32LE(at + LENGTH_AT)
    if (!ed25519.verify(part(SIGNATURE_AT, LENGTH_AT), part(MESSAGE_AT, end), part(0, SIGNATURE_AT)))
      return false
    at += end
  }
  return true
}
