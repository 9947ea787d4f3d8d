import { type Change, logHeadKey, logKey } from './store.ts'

export interface GroupChange extends Change {
  /** Keys to be written again just as they are, of which no watcher is told. */
  rewrite?: string[]
}

/** Several changes that will share one write. Each sees what those before it wrote. */
export class Group {
  /** The last value of each key; `undefined` deletes it. */
  readonly writes = new Map<string, string | undefined>()
  readonly #rewrites: string[] = []
  readonly #stored: (key: string) => string | undefined

  constructor(stored: (key: string) => string | undefined) {
    this.#stored = stored
  }

  /** Takes the change in, unless one of its expectations or bounds fails. */
  offer(change: GroupChange): boolean {
    for (const [key, value] of change.expect ?? []) if (this.#read(key) !== value) return false
    const sums: [string, bigint][] = []
    for (const [key, amount, most] of change.tally ?? []) {
      const sum = BigInt(this.#read(key) ?? 0) + amount
      if (most !== undefined && sum > most) return false
      sums.push([key, sum])
    }
    for (const [key, sum] of sums) this.writes.set(key, sum === 0n ? undefined : String(sum))
    for (const key of change.delete ?? []) this.writes.set(key, undefined)
    for (const [key, value] of change.put ?? []) this.writes.set(key, value)
    for (const [key, amount] of change.add ?? []) this.#add(key, amount)
    for (const [log, value] of change.append ?? [])
      this.writes.set(logKey(log, this.#add(logHeadKey(log), 1)), value)
    for (const key of change.rewrite ?? []) this.#rewrites.push(key)
    return true
  }

  /** All that goes to the disk. */
  toBatch(): Map<string, string | undefined> {
    if (this.#rewrites.length === 0) return this.writes
    return new Map([...this.#rewrites.map((key) => [key, this.#stored(key)] as const), ...this.writes])
  }

  #read(key: string): string | undefined {
    return this.writes.has(key) ? this.writes.get(key) : this.#stored(key)
  }

  #add(key: string, amount: number): number {
    const sum = Number(this.#read(key) ?? 0) + amount
    this.writes.set(key, sum === 0 ? undefined : String(sum))
    return sum
  }
}
