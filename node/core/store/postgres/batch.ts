import { type Change, type Entry, logHeadKey, logKey, logPrefix } from '../store.ts'

export type Write = [key: string, value: string | undefined]

/** A change whose parts can be read more than once. */
export type Listed = {
  [Part in keyof Change]-?: (NonNullable<Change[Part]> extends Iterable<infer One> ? One : never)[]
}

export function list(change: Change): Listed {
  const { expect = [], put = [], delete: gone = [], add = [], tally = [], append = [] } = change
  return {
    expect: [...expect],
    put: [...put],
    delete: [...gone],
    add: [...add],
    tally: [...tally],
    append: [...append],
  }
}

/** The keys whose values a batch of these changes may need. */
export function keysRead(changes: Listed[]): Set<string> {
  const keys = new Set<string>()
  for (const { expect, tally } of changes) {
    for (const [key] of expect) keys.add(key)
    for (const [key, , most] of tally) if (most !== undefined) keys.add(key)
  }
  return keys
}

/**
 * Several changes that will share one statement. Unlike a `Group`, it leaves sums and the numbering of logs to the
 * server, since every commit adds to the same few, and no two replicas could otherwise commit without a conflict.
 */
export class Batch {
  /** The keys on whose stored values the verdicts rest. */
  readonly reads = new Set<string>()
  readonly #writes = new Map<string, string | undefined>()
  readonly #amounts = new Map<string, bigint>()
  readonly #appended: [log: string, value: string, count: bigint][] = []
  readonly #stored: Map<string, string | undefined>

  constructor(stored: Map<string, string | undefined>) {
    this.#stored = stored
  }

  /** Takes the change in, unless one of its expectations or bounds fails. */
  offer(change: Listed): boolean {
    for (const [key, value] of change.expect) if (this.#read(key) !== value) return false
    for (const [key, amount, most] of change.tally)
      if (most !== undefined && BigInt(this.#read(key) ?? 0) + amount > most) return false
    for (const [key, amount] of change.tally) this.#add(key, amount)
    for (const key of change.delete) this.#write(key, undefined)
    for (const [key, value] of change.put) this.#write(key, value)
    for (const [key, amount] of change.add) this.#add(key, BigInt(amount))
    for (const [log, value] of change.append) {
      const count = (this.#amounts.get(logHeadKey(log)) ?? 0n) + 1n
      this.#amounts.set(logHeadKey(log), count)
      this.#appended.push([log, value, count])
    }
    return true
  }

  /** The arguments of `commit_group`, from `keys` to `places`. `terms` has the words of what can be searched. */
  toArguments(terms: Map<string, string>): unknown[] {
    const counters = [...this.#amounts.keys()]
    const entries = this.#appended.map(([log, value]): Entry => [logPrefix(log), value])
    const gone: string[] = []
    for (const [key, value] of this.#writes) {
      if (value === undefined) gone.push(key)
      else entries.push([key, value])
    }
    // One run of bytes, since an array of texts would be escaped here and parsed again there.
    const lengths = entries.map(([, value]) => Buffer.byteLength(value))
    const bytes = Buffer.allocUnsafe(lengths.reduce((sum, length) => sum + length, 0))
    const starts: number[] = []
    let at = 0
    for (const [, value] of entries) {
      starts.push(at + 1)
      at += bytes.write(value, at)
    }
    const places = this.#appended.flatMap(([log, , count]) => [
      counters.indexOf(logHeadKey(log)) + 1,
      Number((this.#amounts.get(logHeadKey(log)) as bigint) - count),
    ])
    const keys = entries.map(([key]) => key)
    const words = terms.size === 0 ? [] : keys.map((key) => terms.get(key) ?? null)
    const numbers = (all: (number | bigint)[]): string => `{${all.join()}}`
    return [
      keys,
      numbers(starts),
      numbers(lengths),
      bytes,
      words,
      gone,
      counters,
      numbers([...this.#amounts.values()]),
      numbers(places),
    ]
  }

  /** All that was written, given the sums that the server made. */
  toWrites(sums: string[]): Write[] {
    const counted = new Map([...this.#amounts.keys()].map((key, at) => [key, sums[at] as string]))
    const writes: Write[] = [...this.#writes]
    for (const [key, sum] of counted) writes.push([key, sum === '0' ? undefined : sum])
    for (const [log, value, count] of this.#appended) {
      const before = Number(counted.get(logHeadKey(log))) - Number(this.#amounts.get(logHeadKey(log)))
      writes.push([logKey(log, before + Number(count)), value])
    }
    return writes
  }

  #read(key: string): string | undefined {
    if (this.#writes.has(key)) return this.#writes.get(key)
    this.reads.add(key)
    const amount = this.#amounts.get(key)
    return amount === undefined ? this.#stored.get(key) : plus(this.#stored.get(key), amount)
  }

  #write(key: string, value: string | undefined): void {
    this.#amounts.delete(key)
    this.#writes.set(key, value)
  }

  #add(key: string, amount: bigint): void {
    if (this.#writes.has(key)) this.#writes.set(key, plus(this.#writes.get(key), amount))
    else this.#amounts.set(key, (this.#amounts.get(key) ?? 0n) + amount)
  }
}

function plus(stored: string | undefined, amount: bigint): string | undefined {
  const sum = BigInt(stored ?? 0) + amount
  return sum === 0n ? undefined : String(sum)
}
