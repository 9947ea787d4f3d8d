import { timestamp } from '../../../../did/time.ts'
import type { Base } from '../../core.ts'
import { readJson } from '../../store/store.ts'

const KEY = 'relay-traffic'
const SAVE_PAUSE_MS = 10_000
const DAY_MS = 86_400_000

/** The bytes relayed for each tenant today, in UTC. A crash forgives the last few seconds. */
export class Traffic {
  readonly #base: Base
  #day = 0
  #bytes = new Map<string, number>()
  #isSaved = true

  constructor(base: Base) {
    this.#base = base
  }

  async start(): Promise<void> {
    const { store, jobs } = this.#base
    const stored = await readJson<{ day: string; bytes: [string, number][] }>(store, KEY)
    if (stored !== undefined) {
      this.#day = Date.parse(stored.day) / DAY_MS
      this.#bytes = new Map(stored.bytes)
    }
    jobs.every('relay traffic', SAVE_PAUSE_MS, () => this.save())
  }

  of(peerId: string): number {
    const day = Math.floor(this.#base.clock.now() / DAY_MS)
    if (day !== this.#day) this.#bytes.clear()
    this.#day = day
    return this.#bytes.get(peerId) ?? 0
  }

  /** Returns the new sum. */
  add(peerId: string, bytes: number): number {
    const sum = this.of(peerId) + bytes
    this.#bytes.set(peerId, sum)
    this.#isSaved = false
    return sum
  }

  async save(): Promise<void> {
    if (this.#isSaved) return
    this.#isSaved = true
    await this.#base.transact((work) =>
      work.put(KEY, { day: timestamp(this.#day * DAY_MS), bytes: [...this.#bytes] }),
    )
  }
}
