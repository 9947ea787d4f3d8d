import { ed25519 } from '../../../did/ed25519.ts'

/** An Ed25519 public key, a signature, and the two hashes that a proof signs. */
export type Claim = [key: Uint8Array, signature: Uint8Array, input: Uint8Array]

const [SIGNATURE_AT, INPUT_AT, CLAIM_BYTES] = [32, 96, 160]

export function pack(claims: Claim[]): Uint8Array<ArrayBuffer> {
  const batch = new Uint8Array(claims.length * CLAIM_BYTES)
  claims.forEach(([key, signature, input], at) => {
    batch.set(key, at * CLAIM_BYTES)
    batch.set(signature, at * CLAIM_BYTES + SIGNATURE_AT)
    batch.set(input, at * CLAIM_BYTES + INPUT_AT)
  })
  return batch
}

export function holdAll(batch: Uint8Array): boolean {
  for (let at = 0; at < batch.length; at += CLAIM_BYTES) {
    const part = (from: number, to: number): Uint8Array => batch.subarray(at + from, at + to)
    if (!ed25519.verify(part(SIGNATURE_AT, INPUT_AT), part(INPUT_AT, CLAIM_BYTES), part(0, SIGNATURE_AT)))
      return false
  }
  return true
}
