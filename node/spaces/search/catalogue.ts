import type { Content } from '../../../protocol/spaces/record.ts'
import type { Filter } from '../filter.ts'
import { endOf, type Revision, startOf } from '../records.ts'
import { countTerms } from './fields.ts'
import { Sieve } from './sieve.ts'
import { TextIndex } from './text-index.ts'
import type { Vocabulary } from './vocabulary.ts'

/** One revision in the index. */
export interface Entry {
  readonly key: string
  readonly revision: number
  readonly slot: number
  readonly fromMs: number
  /** When its validity ends, or a later revision starts. */
  untilMs: number | undefined
  isCurrent: boolean
  /** The next older revision of its key that is indexed. */
  older: Entry | undefined
}

// Sweeping reads the whole index, so it waits until a fair share of it is dead.
const SWEEP_SHARE = 0.2

/** The revisions of one space that are in memory, each in a numbered slot. It has one writer at a time. */
export class Catalogue {
  readonly text: TextIndex
  readonly entries: (Entry | undefined)[] = []
  /** The slots of revisions whose consent is withdrawn. */
  readonly withheld = new Set<number>()
  readonly #sieve = new Sieve()
  readonly #free: number[] = []
  readonly #dead = new Map<number, Entry>()
  /** While a search is under way no slot is given to another revision, which would take over its score. */
  searches = 0

  constructor(vocabulary: Vocabulary) {
    this.text = new TextIndex(vocabulary)
  }

  /** Searches do not see the entry until it is shown. */
  async prepare(revision: Revision, content: Content): Promise<Entry> {
    const counts = await countTerms(revision.key, content)
    const slot = (this.searches === 0 ? this.#free.pop() : undefined) ?? this.entries.push(undefined) - 1
    this.#sieve.set(slot, revision)
    if (content.consent === 'withdrawn') this.withheld.add(slot)
    else this.withheld.delete(slot)
    await this.text.add(slot, counts)
    const endMs = endOf(revision)
    return {
      key: revision.key,
      revision: revision.revision,
      slot,
      fromMs: startOf(revision),
      untilMs: Number.isFinite(endMs) ? endMs : undefined,
      isCurrent: false,
      older: undefined,
    }
  }

  show(entry: Entry): void {
    this.entries[entry.slot] = entry
  }

  drop(entry: Entry): void {
    this.entries[entry.slot] = undefined
    this.#dead.set(entry.slot, entry)
  }

  /** The entry of a slot that a search found in play, even if a write has dropped it since. */
  entryAt(slot: number): Entry {
    return this.entries[slot] ?? (this.#dead.get(slot) as Entry)
  }

  async tidy(): Promise<void> {
    if (this.searches > 0 || this.#dead.size <= this.entries.length * SWEEP_SHARE) return
    await this.text.sweep(new Set(this.#dead.keys()))
    for (const slot of this.#dead.keys()) this.#free.push(slot)
    this.#dead.clear()
  }

  /** Marks the slots that may be in force and match the filter. The store has the last word on each. */
  inPlay(filter: Filter, nowMs: number, asOfMs: number | undefined): Uint8Array {
    const { entries } = this
    const marks = new Uint8Array(entries.length)
    const mayMatch = this.#sieve.testFor(filter)
    for (let slot = 0; slot < entries.length; slot++) {
      const entry = entries[slot]
      if (entry === undefined || (entry.untilMs !== undefined && entry.untilMs <= (asOfMs ?? nowMs))) continue
      if ((asOfMs === undefined ? entry.isCurrent : entry.fromMs <= asOfMs) && mayMatch(slot)) marks[slot] = 1
    }
    return marks
  }
}
