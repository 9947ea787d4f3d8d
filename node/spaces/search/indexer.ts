import { Refusal } from '../../../did/refusal.ts'
import type { Core } from '../../core/core.ts'
import { pace } from '../../core/pace.ts'
import { Serial } from '../../core/serial.ts'
import { pages, readJson } from '../../core/store/store.ts'
import { type Getter, type Head, readRevision, startOf } from '../records.ts'
import { headPrefix, type Space } from '../space.ts'
import { Catalogue, type Entry } from './catalogue.ts'
import { Vocabulary } from './vocabulary.ts'

/** Keeps one space's catalogue in step with the store. */
export class Indexer {
  readonly space: Space
  /** Told of each entry whenever its key has been looked at. */
  onEntry: ((entry: Entry) => void) | undefined
  readonly #core: Core
  readonly #newest = new Map<string, Entry>()
  /** Store keys of heads. */
  #changed = new Set<string>()
  #catalogue: Catalogue | undefined
  #mustScan = true
  #hasHistory = false
  readonly #updates = new Serial()
  #next: Promise<Catalogue> | undefined

  constructor(core: Core, space: Space) {
    this.#core = core
    this.space = space
  }

  get entries(): readonly (Entry | undefined)[] {
    return this.#catalogue?.entries ?? []
  }

  holds(entry: Entry): boolean {
    return this.entries[entry.slot] === entry
  }

  noteChange(headKey: string): void {
    this.#changed.add(headKey)
    if (this.#next === undefined) this.#core.jobs.run('search.index', () => this.catchUp())
  }

  /** Past revisions are indexed only once somebody asks for them, since they can far outnumber the records. */
  includeHistory(): void {
    if (!this.#hasHistory) this.#hasHistory = this.#mustScan = true
  }

  /** Resolves when the catalogue holds all that was written before the call. Later writes cannot hold it up. */
  catchUp(): Promise<Catalogue> {
    return (this.#next ??= this.#updates.run(() => {
      this.#next = undefined
      return this.#update()
    }))
  }

  /** A catalogue of these records alone, which follows no change. `read` has revisions that need not be read again. */
  async of(heads: Head[], read: Map<string, string>): Promise<Catalogue> {
    const catalogue = new Catalogue(await Vocabulary.create())
    const from = { get: async (key: string) => read.get(key) ?? this.#core.store.get(key) }
    for (const head of heads) await this.#follow(catalogue, head, from)
    return catalogue
  }

  async #update(): Promise<Catalogue> {
    const { store } = this.#core
    const catalogue = (this.#catalogue ??= new Catalogue(await Vocabulary.create()))
    const changed = this.#changed
    const mustScan = this.#mustScan
    this.#changed = new Set()
    this.#mustScan = false
    try {
      if (mustScan) {
        for await (const page of pages(store, { prefix: headPrefix(this.space) }))
          for (const [, text] of page) await this.#follow(catalogue, JSON.parse(text) as Head)
      }
      for (const key of changed) {
        const head = await readJson<Head>(store, key)
        if (head !== undefined) await this.#follow(catalogue, head)
      }
    } catch (error) {
      this.#mustScan = true
      throw error
    }
    await catalogue.tidy()
    return catalogue
  }

  async #follow(catalogue: Catalogue, head: Head, from: Getter = this.#core.store): Promise<void> {
    await pace()
    if (this.#core.jobs.signal.aborted)
      throw new Refusal('unavailable', 'the node is stopping; try again shortly')
    const known = new Map<number, Entry>()
    for (let entry = this.#newest.get(head.key); entry; entry = entry.older) known.set(entry.revision, entry)
    const entries = await this.#entriesOf(catalogue, head, known, from)
    // All at once, so that no search finds the record between two revisions.
    for (const [at, entry] of entries.entries()) {
      known.delete(entry.revision)
      entry.older = entries[at + 1]
      entry.isCurrent = head.state === 'live' && entry.revision === head.revision
      catalogue.show(entry)
    }
    for (const entry of known.values()) catalogue.drop(entry)
    if (entries[0] === undefined) this.#newest.delete(head.key)
    else this.#newest.set(entries[0].key, entries[0])
    for (const entry of entries) this.onEntry?.(entry)
  }

  /** The revisions that the index should hold of a key, newest first. */
  async #entriesOf(
    catalogue: Catalogue,
    head: Head,
    known: Map<number, Entry>,
    from: Getter,
  ): Promise<Entry[]> {
    if (head.state === 'forgotten') return []
    const entries: Entry[] = []
    const oldest = this.#hasHistory ? 1 : head.revision
    let laterMs = Number.POSITIVE_INFINITY
    for (let number = head.revision; number >= oldest; number--) {
      let entry = known.get(number)
      let fromMs = entry?.fromMs
      if (fromMs === undefined) {
        const revision = await readRevision(from, this.space, head.key, number)
        if (revision === undefined) break
        fromMs = startOf(revision)
        if (revision.content !== undefined) entry = await catalogue.prepare(revision, revision.content)
      }
      if (entry !== undefined) {
        if (laterMs < (entry.untilMs ?? Number.POSITIVE_INFINITY)) entry.untilMs = laterMs
        entries.push(entry)
      }
      laterMs = Math.min(laterMs, fromMs)
    }
    return entries
  }
}
