import { LRUCache } from 'lru-cache'
import { Refusal } from '../../did/refusal.ts'
import type { Clock } from '../core/world.ts'

const BURST = 30
const EVERY_MS = 2000

/** Bounds how often a member changes its listing, since every directory in the federation repeats each change. */
export class Pace {
  readonly #clock: Clock
  readonly #paidUntil = new LRUCache<string, number>({ max: 10_000 })

  constructor(clock: Clock) {
    this.#clock = clock
  }

  take(did: string): void {
    const now = this.#clock.monotonic()
    const paidUntil = Math.max(this.#paidUntil.get(did) ?? now, now) + EVERY_MS
    if (paidUntil > now + BURST * EVERY_MS)
      throw new Refusal('rate_limited', 'a listing may change once in two seconds', {
        retryAfterMs: EVERY_MS,
      })
    this.#paidUntil.set(did, paidUntil)
  }
}
