import { hostedDid } from '../../did/did.ts'
import type { JsonObject } from '../../did/json.ts'
import { LIBP2P_SCHEME, LIBP2P_SERVICE, type Libp2pPlace } from '../../did/peer-id.ts'
import { type PublicKey, readPublicKey } from '../../did/public-key.ts'
import { PREDECESSORS_SERVICE } from '../../did/succession.ts'
import { ATTACHMENT_PROFILE } from '../../protocol/attachment.ts'
import { DIRECT_PROFILE } from '../../protocol/direct.ts'
import { SECURITY_PROFILE } from '../../protocol/envelope.ts'
import { HANDLE_PATH, HANDLE_SERVICE } from '../../protocol/handle.ts'
import { CORE_PROFILE, DISCOVERY_PROFILE, NEGOTIATION_PROFILE } from '../../protocol/negotiation.ts'
import { TASK_PROFILE } from '../../protocol/task.ts'
import { MESSAGES_PATH } from '../core/public-app.ts'
import { MESSAGE_SERVICE } from '../core/transport.ts'
import type { KeyPair } from './keys/keyring.ts'

export const DESCRIPTION_PATH = '/ad.json'
export const DESCRIPTION_SERVICE = 'AgentDescription'
export const PREDECESSORS_PATH = '/predecessors.json'

export const readMultikey = (publicKeyMultibase: string): PublicKey =>
  readPublicKey({ type: 'Multikey', publicKeyMultibase })

export function didAt(method: 'wba' | 'web', url: string, root: string): string {
  return hostedDid(method, url, readMultikey(root).fingerprint)
}

export const rootKeyId = (did: string): string => `${did}#root`

// A key's id comes from the key, so that no id ever stands for two.
export function signingKeyId(did: string, publicKey: string): string {
  if (did.startsWith('did:key:')) return `${did}#${publicKey}`
  return `${did}#key-${readMultikey(publicKey).fingerprint.slice(0, 12)}`
}

export interface Outline {
  did: string
  url: string
  keys: KeyPair
  predecessor: string | undefined
  /** A signing key in its grace period. What it asserted still counts, but it can make no request. */
  retiring?: string | undefined
  /** With a hub, it takes messages over libp2p alone. */
  libp2p?: Libp2pPlace | undefined
  /** The first label of its handle, whose domain is the host of its URL. */
  handle?: string | undefined
}

export function draftDocument({
  did,
  url,
  keys,
  predecessor,
  retiring,
  libp2p,
  handle,
}: Outline): JsonObject {
  const method = (id: string, publicKeyMultibase: string): JsonObject & { id: string } => ({
    id,
    type: 'Multikey',
    controller: did,
    publicKeyMultibase,
  })
  // ANP wants the fingerprinted key in both lists, though it signs only this document.
  const current = [method(signingKeyId(did, keys.signing), keys.signing), method(rootKeyId(did), keys.root)]
  const all = retiring === undefined ? current : [...current, method(signingKeyId(did, retiring), retiring)]
  const service: JsonObject[] = [
    { id: `${did}#ad`, type: DESCRIPTION_SERVICE, serviceEndpoint: url + DESCRIPTION_PATH },
  ]
  if (libp2p?.hub === undefined) {
    service.push({
      id: `${did}#messages`,
      type: MESSAGE_SERVICE,
      serviceEndpoint: url + MESSAGES_PATH,
      serviceDid: did,
      profiles: [
        CORE_PROFILE,
        NEGOTIATION_PROFILE,
        DISCOVERY_PROFILE,
        TASK_PROFILE,
        DIRECT_PROFILE,
        ATTACHMENT_PROFILE,
      ],
      securityProfiles: [SECURITY_PROFILE],
    })
  }
  if (libp2p !== undefined) {
    const { peerId, multiaddrs, hub } = libp2p
    const serviceEndpoint = LIBP2P_SCHEME + peerId
    service.push({
      id: `${did}#libp2p`,
      type: LIBP2P_SERVICE,
      serviceEndpoint,
      multiaddrs,
      ...(hub && { hub }),
    })
  }
  if (handle !== undefined) {
    const serviceEndpoint = new URL(url).origin + HANDLE_PATH + handle
    service.push({ id: `${did}#handle`, type: HANDLE_SERVICE, serviceEndpoint })
  }
  if (predecessor !== undefined) {
    service.push({
      id: `${did}#predecessors`,
      type: PREDECESSORS_SERVICE,
      serviceEndpoint: url + PREDECESSORS_PATH,
    })
  }
  return {
    '@context': [
      'https://www.w3.org/ns/did/v1',
      'https://w3id.org/security/data-integrity/v2',
      'https://w3id.org/security/multikey/v1',
    ],
    id: did,
    ...(predecessor === undefined ? {} : { alsoKnownAs: [predecessor] }),
    verificationMethod: all,
    authentication: current.map(({ id }) => id),
    assertionMethod: all.map(({ id }) => id),
    service,
  }
}

/** The last document of a DID. It keeps only the root, so that a reader who overlooks the flag finds no signing key. */
export function draftLast(
  outline: Outline,
  heir?: { successorDid: string } | { movedTo: string },
): JsonObject {
  const draft = draftDocument({ ...outline, retiring: undefined })
  const ids = [rootKeyId(outline.did)]
  const verificationMethod = (draft.verificationMethod as JsonObject[]).slice(1)
  return {
    ...draft,
    verificationMethod,
    authentication: ids,
    assertionMethod: ids,
    deactivated: true,
    ...heir,
  }
}

/** The keys that one of our own active documents lists. */
export function keysOf(document: JsonObject): KeyPair & { retiring: string | undefined } {
  const methods = document.verificationMethod as { publicKeyMultibase: string }[]
  const [signing = '', root = signing, retiring] = methods.map((method) => method.publicKeyMultibase)
  return { signing, root, retiring }
}
