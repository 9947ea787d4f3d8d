import type { DidDocument } from '../../did/document.ts'
import type { Json, JsonObject } from '../../did/json.ts'
import type { Changes } from '../../protocol/listing.ts'
import { Bell } from '../core/bell.ts'
import type { Core } from '../core/core.ts'
import { logHeadKey, logKey, logPrefix, pages, readJson, seqOf } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'
import { randomHex } from '../core/world.ts'

/** The followed directory that an entry came from. */
export interface Source {
  did: string
  /** It is false while a page is being read, which no host may hold up. */
  mayLookUp: boolean
  /** As `verifySigned`. If that needs a look-up, its refusal has the entry checked again in the background. */
  verify(did: string, signed: JsonObject, what: string, carried?: Json): Promise<DidDocument>
}

/** Adds an entry to a write. To refuse it after all, it throws before it has written anything. */
export type Apply = (work: Work) => Promise<void>

/** One sort of thing that directories pass on. */
export interface Kind {
  name: string
  /** Of its rows in the store. */
  prefix: string
  /** What followers are told of a stored row, if anything. */
  read(row: string): Promise<JsonObject | undefined> | JsonObject | undefined
  /** Verifies an entry, or throws a refusal. */
  check(entry: JsonObject, source: Source): Promise<Apply>
  /** For an entry that `check` refused: writes whatever of it rests on the word of its source alone. */
  concede?(work: Work, entry: JsonObject, source: string): Promise<void>
}

type Mark = [key: string, isGone?: true]

const LOG = 'directory'
const FEED_ID = 'directory-feed/id'
const COMPACTED = 'directory-feed/compacted'
const placeKey = (key: string): string => `directory-feed/place/${key}`
const PAGE_ENTRIES = 500

/**
 * The order in which rows changed. The store numbers it, so writers never conflict over a position. Earlier
 * positions of a row are removed behind them, and until then they only give its present value again.
 */
export class Feed {
  readonly kinds = new Map<string, Kind>()
  /** A store that starts afresh has another, which tells followers that their cursors mean nothing. */
  id = ''
  head = 0
  readonly #core: Core
  readonly #news: Bell

  constructor(core: Core) {
    this.#core = core
    this.#news = new Bell(core)
  }

  async load(): Promise<void> {
    const { store, transact, random, retention } = this.#core
    this.id = await transact(async (work) => {
      const stored = await work.get<string>(FEED_ID)
      const id = stored ?? randomHex(random, 12)
      if (stored === undefined) work.put(FEED_ID, id)
      return id
    })
    this.head = Number((await store.get(logHeadKey(LOG))) ?? 0)
    store.watch(logPrefix(LOG), (key, value) => {
      if (value === undefined) return
      this.head = seqOf(key)
      this.#news.ring()
    })
    retention.add(() => this.#compact())
  }

  add(kind: Kind): void {
    this.kinds.set(kind.name, kind)
  }

  /** Tells followers of a row. Doing so only for a real change is what ends an entry's way round a ring. */
  bump(work: Work, key: string): void {
    work.append(LOG, [key] satisfies Mark)
  }

  /** For a row that is being deleted. */
  forget(work: Work, key: string): void {
    work.append(LOG, [key, true] satisfies Mark)
  }

  async untilPast(position: number, withinMs: number): Promise<void> {
    await this.#news.until(() => this.head > position, withinMs)
  }

  /** The text of a `Changes`. It has one entry at least, if there is any and `maxBytes` is not 0. */
  async page(after: number, maxBytes: number): Promise<string> {
    const { head } = this
    const range = { prefix: logPrefix(LOG), after: logKey(LOG, after), limit: PAGE_ENTRIES }
    const marks = maxBytes === 0 ? [] : await this.#core.store.scan(range)
    const entries = new Map<string, string>()
    let next = maxBytes > 0 && marks.length === 0 ? head : after
    let bytes = 0
    for (const [position, mark] of marks) {
      const [key] = JSON.parse(mark) as Mark
      const entry = await this.#entryAt(key)
      if (entry !== undefined) {
        bytes += Buffer.byteLength(entry) + 1
        if (bytes > maxBytes && entries.size > 0) break
        entries.set(key, entry)
      }
      next = seqOf(position)
    }
    const rest: Omit<Changes, 'entries'> = { feed: this.id, next: String(next), more: next < this.head }
    return `{"entries":[${[...entries.values()].join(',')}],${JSON.stringify(rest).slice(1)}`
  }

  async #entryAt(key: string): Promise<string | undefined> {
    const kind = [...this.kinds.values()].find(({ prefix }) => key.startsWith(prefix))
    const row = await this.#core.store.get(key)
    const entry = row === undefined ? undefined : await kind?.read(row)
    return entry && JSON.stringify({ kind: kind?.name, id: key.slice(kind?.prefix.length), ...entry })
  }

  async #compact(): Promise<void> {
    const { store, transact, jobs } = this.#core
    const after = logKey(LOG, (await readJson<number>(store, COMPACTED)) ?? 0)
    for await (const page of pages(store, { prefix: logPrefix(LOG), after })) {
      if (jobs.signal.aborted) return
      await transact(async (work) => {
        for (const [position, mark] of page) {
          const [key, isGone] = JSON.parse(mark) as Mark
          const earlier = await work.get<number>(placeKey(key))
          if (earlier !== undefined) work.delete(logKey(LOG, earlier))
          if (isGone) for (const gone of [placeKey(key), position]) work.delete(gone)
          else work.put(placeKey(key), seqOf(position))
          work.put(COMPACTED, seqOf(position))
        }
      })
    }
  }
}
