import type { Change, Entry, Range, Shared, Snapshot, Store, Watcher } from '../store.ts'
import { list } from './batch.ts'
import { TableBucket } from './bucket.ts'
import { Database } from './database.ts'
import { readKeys, readRange } from './rows.ts'
import { search } from './search.ts'
import { type Order, Writer } from './writer.ts'

export interface PostgresOptions {
  /** For how long the record of a commit is kept for other replicas. */
  changesMs?: number | undefined
  /** The words by which a value is found, if it is to be. */
  wordsOf?: ((key: string, value: string) => Promise<string[]> | undefined) | undefined
}

const LEAST_CHANGES_MS = 60_000
const PRUNE_PAUSE_MS = 10_000
// The rows are in the order of their times, so the first that is to stay is found without reading the rest.
const PRUNE = `delete from changes where version < coalesce(
  (select version from changes where at > now() - $1::interval order by version limit 1), (select version from head))`

export async function openPostgresStore(url: string, options: PostgresOptions = {}): Promise<Store> {
  const database = new Database(url)
  const writer = new Writer(database)
  try {
    await database.prepare()
    await writer.open()
  } catch (error) {
    await database.close()
    throw error
  }
  return new PostgresStore(database, writer, options)
}

class PostgresStore implements Store {
  readonly shared: Shared
  readonly #database: Database
  readonly #writer: Writer
  readonly #wordsOf: PostgresOptions['wordsOf']
  readonly #pruning: NodeJS.Timeout
  #closing: Promise<void> | undefined

  constructor(database: Database, writer: Writer, { changesMs = 0, wordsOf }: PostgresOptions) {
    this.#database = database
    this.#writer = writer
    this.#wordsOf = wordsOf
    this.shared = {
      sync: () => writer.sync(),
      fence: (key) => void (writer.fence = key),
      lost: writer.lost,
      search: (wanted) => search(database, wanted),
      bucket: new TableBucket(database),
    }
    const kept = `${Math.max(changesMs, LEAST_CHANGES_MS)} milliseconds`
    this.#pruning = setInterval(
      () => void database.query(PRUNE, [kept]).catch(() => {}),
      PRUNE_PAUSE_MS,
    ).unref()
  }

  get fault(): string | undefined {
    return this.#writer.fault
  }

  get(key: string): Promise<string | undefined> {
    return this.#writer.view.get(key)
  }

  scan(range: Range): Promise<Entry[]> {
    return this.#writer.view.scan(range)
  }

  async snapshot(): Promise<Snapshot> {
    const session = await this.#database.connect()
    try {
      // It is the first read that fixes the state.
      await session.query('begin isolation level repeatable read read only; select from head')
      await this.#writer.sync()
    } catch (error) {
      await session.end()
      throw error
    }
    return {
      get: async (key) => (await readKeys(session, [key])).value.get(key),
      scan: async (range) => (await readRange(session, range)).value,
      close: () => session.end(),
    }
  }

  watch(prefix: string, watcher: Watcher): () => void {
    return this.#writer.view.watchers.add(prefix, watcher)
  }

  async commit(given: Change): Promise<boolean> {
    const change = list(given)
    const terms: Order['terms'] = []
    for (const [key, value] of change.put) {
      const words = this.#wordsOf?.(key, value)
      if (words !== undefined) terms.push([key, (await words).join(' ')])
    }
    return this.#writer.commit({ change, terms })
  }

  /** It frees the dead rows. Their bytes stay in the server's log, and in its pages until those are used again. */
  async purge(prefixes: string[]): Promise<void> {
    if (this.fault !== undefined || this.#closing !== undefined) throw this.#writer.refusal()
    if (prefixes.length === 0) return
    this.#writer.view.forgetAll()
    await this.#database.query('vacuum (skip_locked, truncate false, index_cleanup false) entries, blobs')
  }

  close(): Promise<void> {
    clearInterval(this.#pruning)
    return (this.#closing ??= this.#writer.close().then(() => this.#database.close()))
  }
}
