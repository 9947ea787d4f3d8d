import { setImmediate as nextTurn } from 'node:timers/promises'
import { isOnDisk } from '../../node/core/disk.ts'
import { isPaused } from '../../node/core/pace.ts'
import type { Cancel, Clock } from '../../node/core/world.ts'

interface Timer {
  atMs: number
  run: () => void
}

const PATIENCE_MS = 10 * 60_000

/** Indexing gives up its turn by real time, and files are real. Neither may move simulated time. */
async function untilIdle(): Promise<void> {
  do await nextTurn()
  while (isPaused() || isOnDisk())
}

/** Time that passes only when a test says so. Timers that are due together fire in the order they were set. */
export class ManualClock implements Clock {
  readonly #timers = new Set<Timer>()
  readonly #epochMs = Date.parse('2030-01-01T12:00:00Z')
  #elapsedMs = 0

  now(): number {
    return this.#epochMs + this.#elapsedMs
  }

  monotonic(): number {
    return this.#elapsedMs
  }

  after(ms: number, run: () => void): Cancel {
    const timer = { atMs: this.#elapsedMs + Math.max(0, Math.ceil(ms)), run }
    this.#timers.add(timer)
    return () => this.#timers.delete(timer)
  }

  async advance(ms: number): Promise<void> {
    let over = false
    this.after(ms, () => (over = true))
    await this.until(() => over, ms + 1)
  }

  /** Fires timers, and lets all that each one started run, until the condition holds. */
  async until(holds: () => boolean, withinMs = PATIENCE_MS): Promise<void> {
    const limitMs = this.#elapsedMs + withinMs
    for (await untilIdle(); !holds(); await untilIdle()) {
      let next: Timer | undefined
      for (const timer of this.#timers) if (next === undefined || timer.atMs < next.atMs) next = timer
      if (next === undefined || next.atMs > limitMs)
        throw new Error(`still waiting after ${withinMs} ms of simulated time`)
      this.#timers.delete(next)
      this.#elapsedMs = next.atMs
      next.run()
    }
  }

  /** Lets time pass for as long as the promise needs. */
  async run<T>(promise: Promise<T>): Promise<T> {
    let settled = false
    const done = (): boolean => (settled = true)
    promise.then(done, done)
    await this.until(() => settled)
    return promise
  }
}
