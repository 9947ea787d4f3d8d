import type { Core } from '../core/core.ts'
import { Description } from './description.ts'
import type { Identity } from './identity.ts'
import { describe } from './methods/describe.ts'
import { getCapabilities } from './methods/get-capabilities.ts'
import { auditOperations } from './operations/audit.ts'
import { keyOperations } from './operations/keys.ts'
import { peerOperations } from './operations/peers.ts'
import { tokenOperations } from './operations/tokens.ts'
import { findIdentityPage } from './pages.ts'
import { Peers } from './peers.ts'
import type { Own } from './self.ts'
import { Steward } from './steward.ts'

export { planChange } from './change.ts'
export { type Description, TASK_INTERFACE, type Visit } from './description.ts'
export { examine, type Finding } from './doctor.ts'
export { handleOf } from './handles.ts'
export type { Identity } from './identity.ts'
export { KEYS_KEY, keyPlaceOf } from './keys/key-place.ts'
export { Keyring } from './keys/keyring.ts'
export { ownerOf, relock, unlockOf } from './keys/relock.ts'
export { Changed, report } from './operations/keys.ts'
export { Peer, PeerName, Who } from './operations/peers.ts'
export {
  DESCRIPTION_PATH,
  DESCRIPTION_SERVICE,
  didAt,
  keysOf,
  PREDECESSORS_PATH,
} from './own-document.ts'
export { type BridgedPeer, isUrl, outOfReach, type Peers, type SavedPeer } from './peers.ts'
export { outlineOf, type Published, readOwnDocuments, readPublished } from './published.ts'
export { checkRule } from './rule-setting.ts'
export { type Own, openSelf } from './self.ts'
export { SIGNER_SECRETS } from './signers/index.ts'

export const identityOperations = {
  ...peerOperations,
  ...tokenOperations,
  ...keyOperations,
  ...auditOperations,
}

export async function addIdentity(core: Core, own: Own): Promise<Identity> {
  const { pages, gate, api, wire } = core
  const peers = new Peers(core)
  const identity: Identity = {
    core,
    own,
    peers,
    steward: new Steward(core, own, () => identity.announce()),
    description: new Description(core),
    examiners: [],
    applyFor: async () => {},
    announce: async () => undefined,
    ask: (outgoing) => wire.call(outgoing),
  }
  await peers.load()
  gate.add(getCapabilities, identity)
  gate.add(describe, identity)
  api.add(identityOperations, identity)
  pages.push((request) => findIdentityPage(identity, request))
  identity.steward.contacts.push(() => peers.saved.all().map(({ did }) => did))
  if (own.url !== undefined) for (const url of [own.url, ...own.formerUrls]) peers.trust(url)
  return identity
}
