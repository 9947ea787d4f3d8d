import { Deactivated, type DidDocument, keyOfDid, type Purpose } from '../did/document.ts'
import { messageOf } from '../did/refusal.ts'

/** Why a document inside a file may be believed. Offline, a file proves keys and never domains. */
export interface Anchor {
  anchor: 'pinned' | 'resolved' | 'self-certified' | 'none'
  note?: string
}

export interface AnchorOptions {
  /** DIDs that the reader trusts. A did:key also pins any document that its key signed. */
  pins: string[]
  /** Fetches the current document of a DID. Without it, nothing is fetched. */
  resolve?: ((did: string) => Promise<DidDocument>) | undefined
}

/** `used` are the keys of `document` that signed something in the file. */
export async function findAnchor(
  document: DidDocument,
  used: [keyId: string, purpose: Purpose][],
  { pins, resolve }: AnchorOptions,
): Promise<Anchor> {
  const { did, selfCertified, signedBy } = document
  // A did:key has one document, so not even a pinned key can vouch for another.
  if (did.startsWith('did:key:') && !selfCertified) {
    return { anchor: 'none', note: 'the document in the file is not the one that the DID spells' }
  }
  // Naming a did:web pins nothing: whoever wrote the file chose the keys that stand under that name.
  if (selfCertified && pins.includes(did)) return { anchor: 'pinned' }
  const pinnedKeys = pins.filter((pin) => pin.startsWith('did:key:')).map((pin) => keyOfDid(pin).fingerprint)
  const fingerprints = used.map(([keyId, purpose]) => document.key(keyId, purpose).fingerprint)
  if (pinnedKeys.some((pin) => pin === signedBy) || fingerprints.every((key) => pinnedKeys.includes(key))) {
    return { anchor: 'pinned' }
  }

  const fallback = selfCertified ? 'self-certified' : 'none'
  if (resolve === undefined || did.startsWith('did:key:')) return { anchor: fallback }
  try {
    // A DID that has ended still says which root was its own.
    const current = await resolve(did).catch((error: unknown) => {
      if (error instanceof Deactivated) return error.last
      throw error
    })
    const sameRoot = signedBy !== undefined && current.signedBy === signedBy
    if (
      sameRoot ||
      used.every(([id, purpose], at) => current.key(id, purpose).fingerprint === fingerprints[at])
    ) {
      return { anchor: 'resolved' }
    }
    return { anchor: fallback, note: 'the document that its domain serves has other keys' }
  } catch (error) {
    return { anchor: fallback, note: messageOf(error) }
  }
}
