import { mkdir, realpath, statfs } from 'node:fs/promises'
import { ClassicLevel } from 'classic-level'
import { codeOf, messageOf, Refusal } from '../../../did/refusal.ts'
import { Absences } from './absences.ts'
import { Group, type GroupChange } from './group.ts'
import { bounds } from './level-files.ts'
import { LevelWriter } from './level-writer.ts'
import { Purger } from './purge.ts'
import { Recent } from './recent.ts'
import { type Entry, LOG_PREFIX, type Range, type Snapshot, type Store, type Watcher } from './store.ts'
import { Watchers } from './watchers.ts'

interface Pending {
  change: GroupChange
  resolve: (committed: boolean) => void
  reject: (error: unknown) => void
}

type Database = ClassicLevel<string, string>

// With no cap, all concurrent requests fall into step, and each side idles while the other works.
const MAX_GROUP = 16
const ENOUGH_FOR_GROUP = 12
// Every table spans all prefixes, so each flush of the buffer makes LevelDB rewrite a file for each of them
// in the level below. Rare flushes and small files keep that down.
const TUNING = { writeBufferSize: 32 * 2 ** 20, blockSize: 16 * 2 ** 10, maxFileSize: 2 ** 20 }
const SCAN_PAGE = 1000
const REOPEN_PAUSE_MS = 500
// Opening turns the write-ahead log into a table, which seldom fits in less than this.
const REOPEN_ROOM_BYTES = 8 * 2 ** 20

// A failed second open by the owning process would release LevelDB's lock, so it must not be tried.
const openPaths = new Set<string>()

export async function openLevelStore(folder: string, { compression = true } = {}): Promise<Store> {
  await mkdir(folder, { recursive: true, mode: 0o700 })
  const path = await realpath(folder)
  if (openPaths.has(path)) throw inUse(path)
  openPaths.add(path)
  const db: Database = new ClassicLevel(path, { ...TUNING, compression })
  try {
    await db.open()
  } catch (error) {
    openPaths.delete(path)
    const { cause } = error as Error
    if (codeOf(cause) === 'LEVEL_LOCKED') throw inUse(path)
    throw new Refusal('unavailable', `the store at ${path} cannot be opened: ${messageOf(cause ?? error)}`, {
      hint: 'Check its permissions and the free space on its disk. If it is corrupt, "anp-node restore FILE" puts a backup in its place.',
      cause,
    })
  }
  return new LevelStore(db, path)
}

function inUse(path: string): Refusal {
  return new Refusal('conflict', `another node is already running on this home (it holds ${path})`, {
    hint: 'Stop it with "anp-node stop", or give this node its own home with --home.',
  })
}

class LevelStore implements Store {
  fault: string | undefined
  readonly #db: Database
  readonly #path: string
  readonly #watchers = new Watchers()
  readonly #queue: Pending[] = []
  // These two are sound because this process alone has the database open.
  readonly #recent = new Recent()
  readonly #absences = new Absences((prefix, take) => this.#scanKeys(prefix, take))
  readonly #purger: Purger
  #writer: LevelWriter
  #writing: Promise<void> | undefined
  #flushing: Promise<void> | undefined
  #reopening: Promise<void> | undefined
  #reopenTimer: NodeJS.Timeout | undefined
  #closed = false

  constructor(db: Database, path: string) {
    this.#db = db
    this.#path = path
    this.#writer = new LevelWriter(db)
    this.#purger = new Purger(db, path, (rewrite) => this.commit({ rewrite }))
  }

  async get(key: string): Promise<string | undefined> {
    if (this.#db.status !== 'open') await this.#untilOpen()
    return this.#read(key)
  }

  peek(key: string): string | null | undefined {
    return this.#db.status === 'open' ? (this.#read(key) ?? null) : undefined
  }

  async scan(range: Range): Promise<Entry[]> {
    if (this.#db.status !== 'open') await this.#untilOpen()
    return this.#purger.iterators.during(this.#db.iterator(bounds(range)).all())
  }

  async snapshot(): Promise<Snapshot> {
    await this.#untilOpen()
    const snapshot = this.#db.snapshot()
    const leave = this.#purger.snapshots.enter()
    return {
      get: async (key) => this.#db.getSync(key, { snapshot }),
      scan: (range) => this.#purger.iterators.during(this.#db.iterator({ ...bounds(range), snapshot }).all()),
      close: () => snapshot.close().finally(leave),
    }
  }

  watch(prefix: string, watcher: Watcher): () => void {
    return this.#watchers.add(prefix, watcher)
  }

  commit(change: GroupChange): Promise<boolean> {
    if (this.fault !== undefined || this.#closed) return Promise.reject(this.#refusal())
    return new Promise((resolve, reject) => {
      this.#queue.push({ change, resolve, reject })
      this.#flushing ??= this.#flush()
    })
  }

  async purge(prefixes: string[]): Promise<void> {
    if (this.fault !== undefined || this.#closed) throw this.#refusal()
    // Its older generation may still have a value that the younger one hides.
    this.#recent.clear()
    await this.#purger.purge(prefixes)
  }

  async close(): Promise<void> {
    if (this.#closed) return
    this.#closed = true
    this.#purger.stop()
    await this.#flushing
    await this.#reopening
    clearTimeout(this.#reopenTimer)
    await this.#db.close()
    openPaths.delete(this.#path)
  }

  #read(key: string): string | undefined {
    if (this.#absences.isAbsent(key)) return undefined
    const recent = this.#recent.get(key)
    if (recent !== undefined) return recent ?? undefined
    // The synchronous read is forty times quicker on a cached block than a trip through the thread pool.
    const value = this.#db.getSync(key)
    if (value === undefined) this.#absences.noteMiss(key)
    // Logs are most of what is written and are read by ranges, so they are kept out.
    if (!key.startsWith(LOG_PREFIX)) this.#recent.set(key, value)
    return value
  }

  async #flush(): Promise<void> {
    while (this.#queue.length > 0) {
      await this.#gather()
      const taken = this.#queue.splice(0, MAX_GROUP)
      const group = new Group((key) => this.#read(key))
      let verdicts: boolean[]
      try {
        verdicts = taken.map(({ change }) => group.offer(change))
        await this.#write(group.toBatch())
      } catch (error) {
        this.#fail(error, [...group.writes.keys()])
        for (const { reject } of [...taken, ...this.#queue.splice(0)]) reject(this.#refusal())
        break
      }
      group.writes.forEach((value, key) => key.startsWith(LOG_PREFIX) || this.#recent.note(key, value))
      group.writes.forEach((value, key) => this.#watchers.tell(key, value))
      // A loser is told only now, so that its next try reads what beat it.
      taken.forEach(({ resolve }, at) => resolve(verdicts[at] === true))
    }
    this.#flushing = undefined
  }

  /** Waits for as long as each turn of the event loop brings more commits, so that a busy node syncs less often. */
  async #gather(): Promise<void> {
    for (let seen = 0; seen < this.#queue.length && this.#queue.length < ENOUGH_FOR_GROUP; ) {
      seen = this.#queue.length
      await new Promise((resolve) => setImmediate(resolve))
    }
  }

  #write(writes: Group['writes']): Promise<void> | undefined {
    if (writes.size === 0) return undefined
    writes.forEach((value, key) => value === undefined || this.#absences.noteWrite(key))
    return (this.#writing = this.#writer.write(writes))
  }

  async #scanKeys(prefix: string, take: (key: string) => void): Promise<void> {
    // A write that began before the filter existed is in neither it nor a scan that begins now.
    await this.#writing
    const keys = this.#db.keys({ ...bounds({ prefix, limit: Number.POSITIVE_INFINITY }), fillCache: false })
    const leave = this.#purger.iterators.enter()
    try {
      for (let page = await keys.nextv(SCAN_PAGE); page.length > 0; page = await keys.nextv(SCAN_PAGE))
        page.forEach(take)
    } finally {
      await keys.close().finally(leave)
    }
  }

  /**
   * After one failed write LevelDB acknowledges later ones and then loses them, since they follow a torn
   * record in its log. So nothing more is written until it has been opened afresh.
   */
  #fail(error: unknown, doubtful: string[]): void {
    this.fault = messageOf((error as Error).cause ?? error)
    if (this.#closed) return
    this.#reopenTimer = setTimeout(() => {
      this.#reopening = this.#reopen(doubtful).catch((again: unknown) => this.#fail(again, doubtful))
    }, REOPEN_PAUSE_MS)
  }

  async #reopen(doubtful: string[]): Promise<void> {
    const { bavail, bsize } = await statfs(this.#path)
    // Reads still work while it stays open, so it is not closed until opening is likely to succeed.
    if (bavail * bsize < REOPEN_ROOM_BYTES) throw new Error('its disk is full')
    await this.#db.close()
    await this.#db.open()
    this.#writer = new LevelWriter(this.#db)
    this.#recent.clear()
    this.fault = undefined
    for (const key of doubtful) this.#watchers.tell(key, this.#db.getSync(key))
  }

  async #untilOpen(): Promise<void> {
    await this.#reopening
    if (this.#db.status !== 'open') throw this.#refusal()
  }

  #refusal(): Refusal {
    if (this.#closed) return new Refusal('unavailable', 'the node is stopping; try again shortly')
    return new Refusal('unavailable', 'the store cannot write just now; try again shortly', {
      hint: `Free some space under ${this.#path}; the node then recovers by itself. The fault was: ${this.fault}`,
      retryAfterMs: 1000,
    })
  }
}
