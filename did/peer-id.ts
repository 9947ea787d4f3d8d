// libp2p's names for Ed25519 keys, and the service by which a document gives one. None of it needs libp2p loaded.
import type { DidDocument } from './document.ts'
import { fromBase58, fromMultibase, toMultibase } from './encoding.ts'
import { isObject } from './json.ts'
import { toMultikey } from './public-key.ts'

export const LIBP2P_SERVICE = 'Libp2pService'
export const LIBP2P_SCHEME = 'libp2p://'

/** An identity multihash of the key in libp2p's protobuf. */
const PREFIX = Buffer.from([0x00, 0x24, 0x08, 0x01, 0x12, 0x20])
const MAX_MULTIADDRS = 16

export function peerIdOf(multikey: string): string {
  return toMultibase(Buffer.concat([PREFIX, (fromMultibase(multikey) as Uint8Array).subarray(2)])).slice(1)
}

/** The did:key of the same key, unless the text is no Ed25519 peer id. */
export function didOfPeerId(peerId: string): string | undefined {
  const bytes = fromBase58(peerId)
  const isEd25519 = bytes?.length === PREFIX.length + 32 && PREFIX.equals(bytes.subarray(0, PREFIX.length))
  return isEd25519 ? `did:key:${toMultikey(bytes.subarray(PREFIX.length))}` : undefined
}

export interface Libp2pPlace {
  peerId: string
  /** Without the peer id at their end. */
  multiaddrs: string[]
  /** The URL of the hub that relays for it. */
  hub?: string | undefined
}

/** Where a DID is on libp2p. A did:key gives its peer id, and no address. */
export function libp2pPlaceOf({ did, json }: Pick<DidDocument, 'did' | 'json'>): Libp2pPlace | undefined {
  if (did.startsWith('did:key:z6Mk'))
    return { peerId: peerIdOf(did.slice('did:key:'.length)), multiaddrs: [] }
  for (const entry of Array.isArray(json.service) ? json.service : []) {
    if (!isObject(entry) || entry.type !== LIBP2P_SERVICE || typeof entry.serviceEndpoint !== 'string')
      continue
    const peerId = entry.serviceEndpoint.slice(LIBP2P_SCHEME.length)
    if (!entry.serviceEndpoint.startsWith(LIBP2P_SCHEME) || didOfPeerId(peerId) === undefined) continue
    const listed = Array.isArray(entry.multiaddrs) ? entry.multiaddrs.slice(0, MAX_MULTIADDRS) : []
    const multiaddrs = listed.filter((one) => typeof one === 'string')
    return { peerId, multiaddrs, hub: typeof entry.hub === 'string' ? entry.hub : undefined }
  }
  return undefined
}
