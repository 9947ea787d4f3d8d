import { LRUCache } from 'lru-cache'
import type { DidDocument } from '../../did/document.ts'
import { DeliveryFailure } from './egress/egress.ts'
import type { Transport } from './transport.ts'
import { type Clock, isWithin } from './world.ts'

const MAX_PEERS = 10_000
/** After this, a transport that failed is given its place back. */
const GRUDGE_MS = 10 * 60_000

/** Remembers which transport last failed for a peer, so that the next attempt begins with another. */
export class Preference {
  readonly #clock: Clock
  readonly #failed = new LRUCache<string, { transport: Transport; atMs: number }>({ max: MAX_PEERS })

  constructor(clock: Clock) {
    this.#clock = clock
  }

  /** Those that reach the peer, in the order in which to try them. */
  order(transports: Transport[], peer: DidDocument, isForFile: boolean): Transport[] {
    const reaching = transports.filter(
      (one) => one.reaches(peer) && (!isForFile || one.transfer !== undefined),
    )
    if (reaching.length < 2) return reaching
    const failed = this.#failed.get(peer.did)
    const last = isWithin(this.#clock, failed?.atMs, GRUDGE_MS) ? failed?.transport : undefined
    const rank = (one: Transport): number =>
      one === last ? 2 : !isForFile && one.isPreferred?.(peer) ? 0 : 1
    return reaching.sort((a, b) => rank(a) - rank(b))
  }

  /** A peer that says that it is busy has been reached. */
  note(transport: Transport, peer: DidDocument, error: unknown): void {
    if (error instanceof DeliveryFailure && ['unreachable', 'forbidden'].includes(error.code))
      this.#failed.set(peer.did, { transport, atMs: this.#clock.now() })
  }
}
