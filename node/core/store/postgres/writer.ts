import { randomUUID } from 'node:crypto'
import { Refusal } from '../../../../did/refusal.ts'
import { Batch, keysRead, type Listed } from './batch.ts'
import { type Database, reasonOf, type Session } from './database.ts'
import { readKeys, readNews } from './rows.ts'
import { View } from './view.ts'

interface Waiting<Result> {
  resolve: (result: Result) => void
  reject: (error: unknown) => void
}

export interface Order {
  change: Listed
  /** The words of each of its keys that can be searched. */
  terms: [key: string, words: string][]
}

const COMMIT = 'select * from commit_group($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)'
const MAX_BATCH = 64
const MAX_BATCH_KEYS = 5000
const RECONNECT_PAUSE_MS = 250

/** Has the one connection that commits. It does a step at a time, and only those move the view on. */
export class Writer {
  fault: string | undefined
  /** The key without which no commit is made. */
  fence: string | undefined
  readonly view: View
  readonly #lost = new AbortController()
  readonly lost: AbortSignal = this.#lost.signal
  readonly #database: Database
  /** Each commit rests on this name, so writing it stops one that a broken connection may have left under way. */
  readonly #mark = `~${randomUUID()}`
  readonly #orders: (Order & Waiting<boolean>)[] = []
  #syncs: Waiting<void>[] = []
  #readers: (Waiting<void> & { version: number })[] = []
  #session: Session | undefined
  #heard = 0
  #running: Promise<void> | undefined
  #timer: NodeJS.Timeout | undefined
  #isClosed = false

  constructor(database: Database) {
    this.#database = database
    this.view = new View(database, 0, (version) => this.#reach(version))
  }

  async open(): Promise<void> {
    const session = await this.#connect()
    this.view.version = (await readKeys(session, [])).version
    this.#session = session
  }

  commit(order: Order): Promise<boolean> {
    return this.#wait((waiting) => this.#orders.push({ ...order, ...waiting }))
  }

  sync(): Promise<void> {
    return this.#wait((waiting) => this.#syncs.push(waiting))
  }

  async close(): Promise<void> {
    this.#isClosed = true
    clearTimeout(this.#timer)
    if (this.fault === undefined) await this.#running
  }

  refusal(): Refusal {
    if (this.#isClosed) return new Refusal('unavailable', 'the node is stopping; try again shortly')
    return this.#database.refusal(this.fault ?? '')
  }

  #reach(version: number): Promise<void> | undefined {
    if (version <= this.view.version) return undefined
    return this.#wait((waiting) => this.#readers.push({ ...waiting, version }))
  }

  #wait<Result>(enter: (waiting: Waiting<Result>) => void): Promise<Result> {
    if (this.fault !== undefined || this.#isClosed) return Promise.reject(this.refusal())
    return new Promise((resolve, reject) => {
      enter({ resolve, reject })
      this.#running ??= this.#run()
    })
  }

  async #run(): Promise<void> {
    for (;;) {
      // Lets all that this turn of the event loop brings share the step.
      await new Promise(setImmediate)
      const session = this.#session
      const isBehind = this.#readers.length > 0 || (this.#heard > this.view.version && !this.#isClosed)
      if (session === undefined || !(isBehind || this.#orders.length + this.#syncs.length > 0)) break
      const [orders, syncs] = [this.#take(), this.#syncs]
      this.#syncs = []
      try {
        const verdicts = await this.#step(session, orders)
        orders.forEach(({ resolve }, at) => resolve(verdicts[at] === true))
        for (const { resolve } of syncs) resolve()
        this.#readers = this.#readers.filter(
          ({ version, resolve }) => version > this.view.version || resolve(),
        )
      } catch (error) {
        this.#fail(session, error)
        for (const { reject } of [...orders, ...syncs]) reject(this.refusal())
      }
    }
    this.#running = undefined
  }

  #take(): (Order & Waiting<boolean>)[] {
    let keys = 0
    const over = this.#orders.findIndex(
      ({ change }, at) => (keys += change.put.length) > MAX_BATCH_KEYS || at === MAX_BATCH,
    )
    return this.#orders.splice(0, over < 0 ? MAX_BATCH : Math.max(1, over))
  }

  /** Commits what it can of the orders. It ends with the view at the database's head. */
  async #step(session: Session, orders: Order[], touched: string[] = []): Promise<boolean[]> {
    const changes = orders.map(({ change }) => change)
    for (;;) {
      const batch = new Batch(await this.#read(session, keysRead(changes)))
      const verdicts = changes.map((change) => batch.offer(change))
      const since = this.view.version
      if (!verdicts.includes(true) && touched.length === 0) return this.#catchUp(session).then(() => verdicts)
      const reads = [...batch.reads, this.#mark, this.fence ?? this.#mark]
      const terms = new Map(orders.flatMap((order, at) => (verdicts[at] ? order.terms : [])))
      const values = [since, reads, ...batch.toArguments(terms), touched]
      const [[made, sums] = []] = await session.query<[string | null, string[]]>(COMMIT, values, 'commit')
      if (Number(made) === since + 1) this.view.apply(since + 1, batch.toWrites(sums as string[]))
      else await this.#catchUp(session)
      if (made !== null) return verdicts
    }
  }

  /** A value from the database may be newer than the view. The server then finds that its key has been written. */
  async #read(session: Session, keys: Set<string>): Promise<Map<string, string | undefined>> {
    const values = new Map<string, string | undefined>()
    const unknown: string[] = []
    for (const key of keys) {
      const known = this.view.peek(key)
      if (known === undefined) unknown.push(key)
      else values.set(key, known ?? undefined)
    }
    if (unknown.length > 0) for (const entry of (await readKeys(session, unknown)).value) values.set(...entry)
    return values
  }

  async #catchUp(session: Session): Promise<void> {
    const { view } = this
    const watched = (): string[] => [...new Set(view.watchers.prefixes.concat(this.fence ?? []))]
    for (;;) {
      const prefixes = watched()
      const { version, isWhole, writes } = await readNews(session, view.version, prefixes)
      if (!isWhole) throw this.#lose('it has missed commits, or the database has been set back')
      if (writes.some(([key, value]) => key === this.fence && value === undefined))
        throw this.#lose('the other replicas took it for dead')
      const hasValue = (key: string): boolean => prefixes.some((prefix) => key.startsWith(prefix))
      // A watcher that has come meanwhile needs values that were not asked for.
      const added = watched().filter((prefix) => !hasValue(prefix))
      if (!added.some((prefix) => writes.some(([key]) => key.startsWith(prefix))))
        return view.apply(version, writes, hasValue)
    }
  }

  #lose(reason: string): Error {
    const error = new Error(reason)
    this.fault = reason
    this.#lost.abort(error)
    return error
  }

  async #connect(): Promise<Session> {
    let session: Session | undefined
    session = await this.#database.connect({
      onBreak: (error) => session && this.#fail(session, error),
      onCommit: (version) => {
        this.#heard = Math.max(this.#heard, version)
        if (this.fault === undefined && !this.#isClosed) this.#running ??= this.#run()
      },
    })
    return session
  }

  #fail(session: Session, error: unknown): void {
    void session.end()
    if (this.#session !== session) return
    this.#session = undefined
    this.#retry(error)
    for (const { reject } of [
      ...this.#orders.splice(0),
      ...this.#syncs.splice(0),
      ...this.#readers.splice(0),
    ])
      reject(this.refusal())
  }

  #retry(error: unknown): void {
    this.fault = reasonOf((error as Error).cause ?? error)
    if (this.#isClosed || this.lost.aborted) return
    this.#timer = setTimeout(() => void this.#reconnect(), RECONNECT_PAUSE_MS)
  }

  async #reconnect(): Promise<void> {
    let session: Session | undefined
    try {
      await this.#running
      session = await this.#connect()
      if (this.#isClosed) return await session.end()
      this.#heard = 0
      await this.#step(session, [], [this.#mark])
      this.#session = session
      this.fault = undefined
      this.#running ??= this.#run()
    } catch (error) {
      await session?.end()
      this.#retry(error)
    }
  }
}
