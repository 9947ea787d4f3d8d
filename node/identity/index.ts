import { documentUrl } from '../../did/did.ts'
import type { Core } from '../core/core.ts'
import { Description } from './description.ts'
import type { Identity } from './identity.ts'
import { describe } from './methods/describe.ts'
import { getCapabilities } from './methods/get-capabilities.ts'
import { auditOperations } from './operations/audit.ts'
import { peerOperations } from './operations/peers.ts'
import { tokenOperations } from './operations/tokens.ts'
import { Peers } from './peers.ts'
import { DESCRIPTION_PATH } from './self.ts'

export { type Description, TASK_INTERFACE } from './description.ts'
export { examine, type Finding } from './doctor.ts'
export type { Identity } from './identity.ts'
export { createKeys, type Keys, openKeys } from './keys.ts'
export { Peer, Who } from './operations/peers.ts'
export { checkReach, isUrl, type Peers } from './peers.ts'
export { openSelf, readPublished } from './self.ts'

export const identityOperations = { ...peerOperations, ...tokenOperations, ...auditOperations }

export async function addIdentity(core: Core, keys: Identity['keys']): Promise<Identity> {
  const { self, pages, gate, api } = core
  const identity: Identity = { core, keys, peers: new Peers(core), description: new Description(core) }
  await identity.peers.load()
  gate.add(getCapabilities, identity)
  gate.add(describe, identity)
  api.add(identityOperations, identity)

  if (self.url !== undefined) {
    identity.peers.trust(self.url)
    const documentPath = new URL(documentUrl(self.did)).pathname
    const base = new URL(self.url).pathname.replace(/\/$/, '')
    pages.set(documentPath.slice(base.length), () => JSON.stringify(self.document.json))
    for (const path of ['/', DESCRIPTION_PATH]) {
      pages.set(path, async () => JSON.stringify(await identity.description.for()))
    }
  }
  return identity
}
