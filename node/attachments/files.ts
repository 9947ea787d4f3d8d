import type { LRUCache } from 'lru-cache'
import { LIBP2P_SCHEME, libp2pPlaceOf } from '../../did/peer-id.ts'
import { Refusal } from '../../did/refusal.ts'
import type { Core } from '../core/core.ts'
import { TRANSFER_PATH } from '../core/transfer.ts'
import { MESSAGE_SERVICE } from '../core/transport.ts'
import type { Identity } from '../identity/index.ts'
import type { Arrivals } from './arrivals.ts'
import type { Attempts, FileFailure, Lender } from './attachments.ts'
import type { Book } from './book.ts'
import type { Lanes } from './lanes.ts'
import type { Passes } from './passes.ts'
import type { Shelf } from './shelf.ts'

/** The parts of this feature, as they see each other. */
export interface Files {
  core: Core
  peers: Identity['peers']
  book: Book
  shelf: Shelf
  arrivals: Arrivals
  passes: Passes
  lanes: Lanes
  lenders: Map<string, Lender>
  attempts: Attempts | undefined
  /** For progress only: how much of each file has left, and what last held a transfer up. */
  sent: LRUCache<string, number>
  troubles: LRUCache<string, FileFailure>
}

/** A hub's tenant has a URL at which it takes no requests, so the document decides. */
export function uriOf({ self }: Core, id: string): string {
  const isDialled = self.url !== undefined && self.document.service(MESSAGE_SERVICE) !== undefined
  const base = isDialled ? self.url : LIBP2P_SCHEME + (libp2pPlaceOf(self.document)?.peerId ?? 'none')
  return base + TRANSFER_PATH + id
}

export function refuseBlocked({ peers }: Files, did: string): void {
  if (peers.isBlocked(did)) throw new Refusal('forbidden', `${did} is not admitted`)
}
