import { Refusal } from '../../did/refusal.ts'
import { Group } from '../../node/core/store/group.ts'
import type { Change, Entry, Range, Reader, Snapshot, Store, Watcher } from '../../node/core/store/store.ts'
import { Watchers } from '../../node/core/store/watchers.ts'

function readerOf(data: Map<string, string>): Reader {
  return {
    get: async (key) => data.get(key),
    async scan({ prefix, after = '', before = '\x7f', reverse, limit }) {
      const keys = [...data.keys()].filter((key) => key.startsWith(prefix) && key > after && key < before)
      keys.sort()
      if (reverse) keys.reverse()
      return keys.slice(0, limit).map((key): Entry => [key, data.get(key) as string])
    },
  }
}

/** A store over a map. The map is the disk: hand it to a new store, and that is a restart. */
export class MemoryStore implements Store {
  fault: string | undefined
  /** Told of each write once it is made, and before any watcher. */
  onWrite: (() => unknown) | undefined
  peek: Store['peek']
  readonly #data: Map<string, string>
  readonly #reader: Reader
  readonly #sync: () => Promise<void>
  readonly #watchers = new Watchers()
  #failure: { lands: boolean } | undefined
  #doubtful: Group['writes'] = new Map()

  /** Each commit waits for `sync` before it is made. One that never resolves is a crash. */
  constructor(data = new Map<string, string>(), sync = (): Promise<void> => Promise.resolve()) {
    this.#data = data
    this.#reader = readerOf(data)
    this.#sync = sync
  }

  get(key: string): Promise<string | undefined> {
    return this.#reader.get(key)
  }

  /** Lets reads skip their wait, as they do on LevelDB and not on PostgreSQL. */
  allowPeeking(): void {
    this.peek = (key) => this.#data.get(key) ?? null
  }

  scan(range: Range): Promise<Entry[]> {
    return this.#reader.scan(range)
  }

  async snapshot(): Promise<Snapshot> {
    return { ...readerOf(new Map(this.#data)), close: async () => {} }
  }

  watch(prefix: string, watcher: Watcher): () => void {
    return this.#watchers.add(prefix, watcher)
  }

  async commit(change: Change): Promise<boolean> {
    if (this.fault === undefined) await this.#sync()
    if (this.fault === undefined) {
      const group = new Group((key) => this.#data.get(key))
      if (!group.offer(change)) return false
      if (this.#failure === undefined) {
        this.#write(group.writes)
        return true
      }
      this.fault = 'no space left on device'
      if (this.#failure.lands) this.#doubtful = group.writes
    }
    throw new Refusal('unavailable', 'the store cannot write just now', { retryAfterMs: 1000 })
  }

  /** A map keeps nothing that was deleted. */
  async purge(_prefixes: string[]): Promise<void> {
    if (this.fault !== undefined) throw new Refusal('unavailable', 'the store cannot write just now')
  }

  /** Refuses commits until `recover`. With `lands`, the first of them then turns out to have been made. */
  failWrites({ lands = false } = {}): void {
    this.#failure = { lands }
  }

  recover(): void {
    const writes = this.#doubtful
    this.#doubtful = new Map()
    this.#failure = this.fault = undefined
    this.#write(writes)
  }

  async close(): Promise<void> {}

  #write(writes: Group['writes']): void {
    for (const [key, value] of writes) {
      if (value === undefined) this.#data.delete(key)
      else this.#data.set(key, value)
    }
    if (writes.size > 0) this.onWrite?.()
    for (const [key, value] of writes) this.#watchers.tell(key, value)
  }
}
