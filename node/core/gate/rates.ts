import { LRUCache } from 'lru-cache'
import type { Limits } from '../../../config/settings.ts'
import { Refusal } from '../../../did/refusal.ts'
import type { Clock } from '../world.ts'

const BURST_SECONDS = 2
const MAX_BUCKETS = 10_000

type RateName = 'rate' | 'peerRate' | 'strangerRate' | 'lookupRate'

interface Bucket {
  tokens: number
  atMs: number
}

/** Token buckets, each named by the setting that sizes it and by whose it is. */
export class Rates {
  readonly #limits: Limits
  readonly #clock: Clock
  readonly #buckets = new Map<RateName, LRUCache<string, Bucket>>()

  constructor(limits: Limits, clock: Clock) {
    this.#limits = limits
    this.#clock = clock
  }

  /** Takes `cost` tokens if there is at least one. A cost of 0 only asks. */
  allows(name: RateName, owner = '', cost = 1): boolean {
    const perSecond = this.#limits[name]
    const full = perSecond * BURST_SECONDS
    const atMs = this.#clock.monotonic()
    let buckets = this.#buckets.get(name)
    if (buckets === undefined) this.#buckets.set(name, (buckets = new LRUCache({ max: MAX_BUCKETS })))
    let bucket = buckets.get(owner)
    if (bucket === undefined) buckets.set(owner, (bucket = { tokens: full, atMs }))
    bucket.tokens = Math.min(full, bucket.tokens + ((atMs - bucket.atMs) / 1000) * perSecond)
    bucket.atMs = atMs
    if (bucket.tokens < 1) return false
    bucket.tokens -= cost
    return true
  }

  take(name: RateName, owner = '', cost = 1): void {
    if (this.allows(name, owner, cost)) return
    const message = `more than ${this.#limits[name]} requests a second (limits.${name}); slow down`
    throw new Refusal('rate_limited', message, { retryAfterMs: 1000 })
  }
}
