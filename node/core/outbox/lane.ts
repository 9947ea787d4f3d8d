import type { Refusal } from '../../../did/refusal.ts'
import { backoffMs, type Cancel, type Clock, type Random } from '../world.ts'

const MAX_IN_FLIGHT = 64
const FIRST_PAUSE_MS = 250
const MAX_PAUSE_MS = 30_000
// A peer that has been down for about an hour is asked less often.
const LONG_OUTAGE_FAILURES = 120
const LONG_PAUSE_MS = 5 * 60_000
export const MAX_RETRY_AFTER_MS = 3_600_000
const MIN_PROBE_GAP_MS = 1000

export function retryPauseMs(random: Random, failures: number): number {
  return backoffMs(
    random,
    failures,
    FIRST_PAUSE_MS,
    failures > LONG_OUTAGE_FAILURES ? LONG_PAUSE_MS : MAX_PAUSE_MS,
  )
}

/** The deliveries to one peer. Each peer has its own, so that a slow one delays no other. */
export class Lane<Item> {
  /** Why the peer is taken to be down. While it is, one delivery at a time probes it. */
  trouble: Refusal | undefined
  readonly #clock: Clock
  readonly #random: Random
  readonly #run: (item: Item) => void
  readonly #ready = new Set<Item>()
  #inFlight = 0
  #failures = 0
  #failedAt = 0
  #askedUntil = 0
  #pause: { cancel: Cancel; asked: boolean; until: number } | undefined

  constructor(clock: Clock, random: Random, run: (item: Item) => void) {
    this.#clock = clock
    this.#random = random
    this.#run = run
  }

  /** Whether one more delivery would leave at once. */
  get isClear(): boolean {
    return this.#failures === 0 && this.#pause === undefined && this.#inFlight < MAX_IN_FLIGHT
  }

  get isIdle(): boolean {
    return this.#inFlight === 0 && this.#ready.size === 0 && this.#pause?.asked !== true
  }

  add(item: Item): void {
    this.#ready.add(item)
    this.#pump()
  }

  remove(item: Item): void {
    this.#ready.delete(item)
  }

  /** Ends one delivery. `outage` is given where it showed that the peer cannot be reached. */
  finish(outage: Refusal | undefined, retryAfterMs: number | undefined): void {
    this.#inFlight--
    this.trouble = outage
    if (outage === undefined) this.#failures = 0
    // Deliveries that were in flight together fail together, and that is one failure.
    else if (this.#pause === undefined) {
      this.#failedAt = this.#clock.monotonic()
      this.#wait(retryPauseMs(this.#random, ++this.#failures), false)
    }
    if (retryAfterMs !== undefined) {
      // Another delivery may have begun a shorter pause just before this answer came.
      const askedMs = Math.min(retryAfterMs, MAX_RETRY_AFTER_MS)
      const now = this.#clock.monotonic()
      this.#askedUntil = Math.max(this.#askedUntil, now + askedMs)
      if (now + askedMs >= (this.#pause?.until ?? now)) this.#wait(askedMs, true)
    }
    this.#pump()
  }

  /** There is reason to think that the peer is back. A pause that it asked for is still kept. */
  wake(): void {
    if (this.#pause?.asked !== false) return
    this.#wait(Math.max(this.#failedAt + MIN_PROBE_GAP_MS, this.#askedUntil) - this.#clock.monotonic(), true)
  }

  close(): void {
    this.#pause?.cancel()
    this.#pause = undefined
    this.#ready.clear()
  }

  #wait(ms: number, asked: boolean): void {
    this.#pause?.cancel()
    const cancel = this.#clock.after(ms, () => {
      this.#pause = undefined
      this.#pump()
    })
    this.#pause = { cancel, asked, until: this.#clock.monotonic() + ms }
  }

  #pump(): void {
    for (const item of this.#ready) {
      if (this.#pause !== undefined || this.#inFlight >= (this.#failures > 0 ? 1 : MAX_IN_FLIGHT)) return
      this.#ready.delete(item)
      this.#inFlight++
      this.#run(item)
    }
  }
}
