import { BusyMap } from '../core/busy-map.ts'
import type { Core } from '../core/core.ts'
import type { Cancel } from '../core/world.ts'

// Timers run on the monotonic clock, which stands still while a laptop sleeps. Waking often bounds the lateness.
const LONGEST_SLEEP_MS = 60_000

/** One wake-up for each task. What is due is always read from the task, so a restart loses nothing. */
export class Alarms {
  readonly #core: Core
  readonly #ring: (id: string) => Promise<void>
  readonly #set = new BusyMap<{ at: number | undefined; cancel: Cancel }>()
  #stopped = false

  constructor(core: Core, ring: (id: string) => Promise<void>) {
    this.#core = core
    this.#ring = ring
  }

  /** Rings at a wall time. */
  set(id: string, at: number): void {
    if (this.#set.get(id)?.at !== at)
      this.#arm(id, Math.min(at - this.#core.clock.now(), LONGEST_SLEEP_MS), at)
  }

  /** Rings after a pause, whatever the wall clock does meanwhile. */
  after(id: string, ms: number): void {
    this.#arm(id, ms, undefined)
  }

  #arm(id: string, ms: number, at: number | undefined): void {
    const { clock, jobs } = this.#core
    this.clear(id)
    if (this.#stopped) return
    const cancel = clock.after(ms, () => {
      this.#set.delete(id)
      if (at !== undefined && clock.now() < at) this.set(id, at)
      else jobs.run('task alarm', () => jobs.persist(() => this.#ring(id)))
    })
    this.#set.set(id, { at, cancel })
  }

  clear(id: string): void {
    this.#set.get(id)?.cancel()
    this.#set.delete(id)
  }

  stop(): void {
    this.#stopped = true
    for (const { cancel } of this.#set.values()) cancel()
    this.#set.clear()
  }
}
