import { Deactivated, type DidDocument, keyOfDid, type Purpose } from '../did/document.ts'
import { messageOf, Refusal } from '../did/refusal.ts'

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

/** `keyIds` are the keys of `document` that signed something in the file. */
export async function findAnchor(
  document: DidDocument,
  keyIds: [keyId: string, purpose: Purpose][],
  { pins, resolve }: AnchorOptions,
): Promise<Anchor> {
  const { did, selfCertified, signedBy } = document
  // A document's own proof may name its key relatively.
  const used = keyIds.map(([id, purpose]) => [id.startsWith('#') ? did + id : id, purpose] as const)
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

/** Refuses a signer that nothing anchors. `unpinned` is said where pins were given, and none of them signed. */
export function checkAnchors(
  signers: ({ role?: string; did: string } & Anchor)[],
  { pins }: AnchorOptions,
  unpinned: string,
): void {
  const loose = signers.find(({ anchor }) => anchor === 'none')
  if (loose !== undefined) {
    const why = loose.note ?? 'anyone can write a document for a DID that has no fingerprint'
    throw new Refusal(
      'did_unresolvable',
      `nothing ties the ${loose.role ?? 'writer'}'s keys to ${loose.did}: ${why}`,
      {
        hint: 'Add --online to fetch its document, or --signer with the did:key of its root key ("anp-node status" there shows it).',
      },
    )
  }
  if (pins.length > 0 && !signers.some(({ did, anchor }) => anchor === 'pinned' || pins.includes(did))) {
    throw new Refusal('forbidden', unpinned, {
      hint: 'Check the DID after --signer against the signers listed.',
    })
  }
}
