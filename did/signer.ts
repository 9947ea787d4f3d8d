import { ed25519 } from './ed25519.ts'
import { toMultikey } from './public-key.ts'

/** An Ed25519 key that can sign. It is asynchronous so that the key may live in another process. */
export interface Signer {
  /** The full DID URL of the key. */
  readonly keyId: string
  sign(message: Uint8Array): Promise<Uint8Array>
}

export function seedSigner(seed: Uint8Array, keyId: string): Signer {
  const { sign } = ed25519.keyPair(seed)
  return { keyId, sign: async (message) => sign(message) }
}

/** The did:key of a seed, and its signer. */
export function keyParty(seed: Uint8Array): { did: string; signer: Signer } {
  const multikey = toMultikey(ed25519.keyPair(seed).publicKey)
  const did = `did:key:${multikey}`
  return { did, signer: seedSigner(seed, `${did}#${multikey}`) }
}
