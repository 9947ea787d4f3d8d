import { KeyFilter } from './key-filter.ts'
import { familyOf } from './store.ts'

// Only a prefix that is often asked for absent keys is worth the scan.
const MISSES_BEFORE_SCAN = 500
// A filter cannot forget a deleted key, so one that has taken in this many more than it found is begun afresh.
const MIN_GROWTH = 1_000_000

interface Prefix {
  misses: number
  filter?: KeyFilter | undefined
  /** The size at which the filter is dropped. It has none until the scan has ended. */
  limit?: number | undefined
}

/**
 * Knows that most absent keys are absent, without asking the database. Each new request looks for its nonce,
 * result and task in vain. That is LevelDB's dearest read, and it answers many of them by compacting.
 */
export class Absences {
  readonly #prefixes = new Map<string, Prefix>()
  readonly #scan: (prefix: string, take: (key: string) => void) => Promise<void>

  /** `scan` must give every key of the prefix that is stored, or being written, when it is called. */
  constructor(scan: (prefix: string, take: (key: string) => void) => Promise<void>) {
    this.#scan = scan
  }

  isAbsent(key: string): boolean {
    const known = this.#prefixes.get(familyOf(key))
    return known?.limit !== undefined && known.filter?.mayHave(key) === false
  }

  /** Called before any reader can know of the write, so that the filter is never behind. */
  noteWrite(key: string): void {
    const prefix = familyOf(key)
    const known = this.#prefixes.get(prefix)
    if (known?.filter === undefined) return
    known.filter.add(key)
    if (known.filter.size > (known.limit ?? Number.POSITIVE_INFINITY)) this.#prefixes.delete(prefix)
  }

  noteMiss(key: string): void {
    const prefix = familyOf(key)
    if (prefix === '') return
    const known = this.#prefixes.get(prefix) ?? { misses: 0 }
    this.#prefixes.set(prefix, known)
    if (++known.misses !== MISSES_BEFORE_SCAN) return
    const filter = (known.filter = new KeyFilter())
    this.#scan(prefix, (found) => filter.add(found)).then(
      () => (known.limit = 2 * filter.size + MIN_GROWTH),
      () => this.#prefixes.delete(prefix),
    )
  }
}
