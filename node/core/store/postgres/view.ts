import { Absences } from '../absences.ts'
import { Recent } from '../recent.ts'
import { type Entry, LOG_PREFIX, type Range } from '../store.ts'
import { Watchers } from '../watchers.ts'
import type { Write } from './batch.ts'
import type { Queries } from './database.ts'
import { readKeys, readRange } from './rows.ts'

interface Asked {
  answer: Promise<string | undefined>
  resolve: (value: string | undefined) => void
  reject: (error: unknown) => void
}

// A miss costs a trip to the server, so more is kept than for LevelDB.
const RECENT_CHARS = 2 ** 21
const KEY_PAGE = 10_000

/**
 * The store as of one version, which moves on only by `apply`. A read that finds the database ahead waits for the view
 * to follow, so nothing that is read is ever newer than what the watchers have been told.
 */
export class View {
  version: number
  readonly watchers = new Watchers()
  readonly #database: Queries
  readonly #reach: (version: number) => Promise<void> | undefined
  readonly #recent = new Recent(RECENT_CHARS)
  readonly #absences = new Absences((prefix, take) => this.#scanKeys(prefix, take))
  /** The keys that are being read, and have not been written since. */
  readonly #asked = new Map<string, Asked>()
  #unsent: [key: string, asked: Asked][] = []
  /** What has been written under the prefix of each scan since it began. */
  readonly #scans = new Set<{ prefix: string; writes: Map<string, string | undefined> }>()

  constructor(database: Queries, version: number, reach: (version: number) => Promise<void> | undefined) {
    this.#database = database
    this.version = version
    this.#reach = reach
  }

  /** `null` is a key known to be absent, and `undefined` one that is not known. */
  peek(key: string): string | null | undefined {
    return this.#absences.isAbsent(key) || key.includes('\0') ? null : this.#recent.get(key)
  }

  /** The reads of one turn of the event loop share a statement. */
  get(key: string): Promise<string | undefined> {
    const known = this.peek(key)
    if (known !== undefined) return Promise.resolve(known ?? undefined)
    const joined = this.#asked.get(key)
    if (joined !== undefined) return joined.answer
    const asked = {} as Asked
    asked.answer = new Promise((resolve, reject) => Object.assign(asked, { resolve, reject }))
    this.#asked.set(key, asked)
    if (this.#unsent.push([key, asked]) === 1) setImmediate(() => void this.#send())
    return asked.answer
  }

  /** Whoever fills a mirror from a scan must not be given what a notice has overtaken. */
  async scan(range: Range): Promise<Entry[]> {
    const scan = { prefix: range.prefix, writes: new Map<string, string | undefined>() }
    this.#scans.add(scan)
    try {
      const next = { ...range }
      for (let found: Entry[] = []; ; ) {
        const { version, value: page } = await readRange(this.#database, next)
        await this.#reach(version)
        found = found.concat(page).flatMap(([key, stored]): Entry[] => {
          const value = scan.writes.has(key) ? scan.writes.get(key) : stored
          return value === undefined ? [] : [[key, value]]
        })
        if (page.length < next.limit || found.length >= range.limit) return found
        next[range.reverse ? 'before' : 'after'] = page.at(-1)?.[0]
        next.limit = range.limit - found.length
      }
    } finally {
      this.#scans.delete(scan)
    }
  }

  /** Moves on to a version. `hasValue` says of which keys the value is given. */
  apply(version: number, writes: Write[], hasValue: (key: string) => boolean = () => true): void {
    this.version = version
    const valued: Write[] = []
    for (const write of writes) {
      const [key, value] = write
      const asked = this.#asked.get(key)
      this.#asked.delete(key)
      if (!hasValue(key)) {
        this.#absences.noteWrite(key)
        this.#recent.forget(key)
        continue
      }
      valued.push(write)
      asked?.resolve(value)
      if (value !== undefined) this.#absences.noteWrite(key)
      if (!key.startsWith(LOG_PREFIX)) this.#recent.set(key, value)
      for (const scan of this.#scans) if (key.startsWith(scan.prefix)) scan.writes.set(key, value)
    }
    for (const [key, value] of valued) this.watchers.tell(key, value)
  }

  forgetAll(): void {
    this.#recent.clear()
  }

  async #send(): Promise<void> {
    const batch = this.#unsent
    this.#unsent = []
    try {
      const { version, value: values } = await readKeys(
        this.#database,
        batch.map(([key]) => key),
      )
      await this.#reach(version)
      for (const [key, asked] of batch) {
        const value = values.get(key)
        asked.resolve(value)
        if (value === undefined) this.#absences.noteMiss(key)
        if (this.#asked.get(key) !== asked) continue
        this.#asked.delete(key)
        if (!key.startsWith(LOG_PREFIX)) this.#recent.set(key, value)
      }
    } catch (error) {
      for (const [key, asked] of batch) {
        if (this.#asked.get(key) === asked) this.#asked.delete(key)
        asked.reject(error)
      }
    }
  }

  async #scanKeys(prefix: string, take: (key: string) => void): Promise<void> {
    for (let after: string | undefined, isFull = true; isFull; ) {
      const { version, value: page } = await readRange(
        this.#database,
        { prefix, after, limit: KEY_PAGE },
        false,
      )
      // Or a key that it found deleted would read as absent before its watchers knew.
      await this.#reach(version)
      for (const [key] of page) take((after = key))
      isFull = page.length === KEY_PAGE
    }
  }
}
