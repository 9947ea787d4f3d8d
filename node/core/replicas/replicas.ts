import { ConfigError } from '../../../config/error.ts'
import { hashText } from '../../../did/digest.ts'
import { codeOf, Refusal } from '../../../did/refusal.ts'
import { pages, type Store } from '../store/store.ts'
import { Table } from '../store/table.ts'
import { createTransact } from '../work.ts'
import { type Clock, type Random, randomHex, sleep } from '../world.ts'

export interface Member {
  id: string
  /** In the order of joining. The earliest is the keeper. */
  number: number
  /** Stands for its machine and home, of which only one process has the lock. */
  place: string
  host: string
  pid: number
  joinedAt: number
  beats: number
  beatMs: number
  /** What it does, if that bears no other replica beside it. */
  alone?: string | undefined
}

export type Joining = Pick<Member, 'place' | 'host' | 'alone'> & { leaseMs: number }

const MEMBER_PREFIX = 'replica/'
const COUNT = 'replica-count'
/** What a replica leaves for the others lies under its id here, and goes when it does. */
export const NOTE_PREFIX = 'replica-note/'
const LOCK_PREFIX = 'replica-lock/'
const BEATS_PER_LEASE = 5
const POLL_MS = 25

/** Whether a key says only who runs just now, and so belongs in no copy of the store. */
export const isPassing = (key: string): boolean => /^replica[/-]/.test(key)

/**
 * The processes that serve one node. A replica that is taken for dead is fenced off in the same commit, so to the
 * others it is exactly a process that has crashed, whatever it still believes. Alone, all here is at once and in memory.
 */
export class Replicas {
  /** A node whose store is its own has none. */
  id: string | undefined
  readonly #store: Store
  readonly #clock: Clock
  readonly #members = new Table<Member>(MEMBER_PREFIX)
  readonly #listeners: (() => void)[] = []
  readonly #leaving = new AbortController()
  #ids = new Set<string>()
  #keeper: string | undefined
  #beating: Promise<void> | undefined
  /** Who was there when the notes of all others were last removed. */
  #swept = ''
  #sureUntilMs = Number.POSITIVE_INFINITY

  constructor(store: Store, clock: Clock) {
    this.#store = store
    this.#clock = clock
  }

  async join(random: Random, { leaseMs, ...joining }: Joining): Promise<void> {
    const { shared } = this.#store
    if (shared === undefined) return
    const members = this.#members
    members.onChange(() => this.#review())
    await members.load(this.#store)
    const [id, beatMs] = [randomHex(random, 8), leaseMs / BEATS_PER_LEASE]
    const own = await createTransact(
      this.#store,
      this.#clock,
    )(async (work) => {
      const number = ((await work.get<number>(COUNT)) ?? 0) + 1
      const member = { ...joining, id, number, pid: process.pid, joinedAt: work.now, beats: 0, beatMs }
      // This process has the home's lock, so whichever had it before has ended.
      for (const one of members.all()) if (one.place === joining.place) work.delete(members.keyOf(one.id))
      work.put(COUNT, number)
      work.put(members.keyOf(id), member)
      return member
    })
    this.id = id
    this.#sureUntilMs = this.#clock.monotonic() + leaseMs / 2
    shared.fence(members.keyOf(id))
    this.#beating = this.#beat(own)
    await this.#awaitRoom(own)
  }

  async leave(): Promise<void> {
    this.#leaving.abort()
    await this.#beating
    if (this.id !== undefined)
      await this.#store.commit({ delete: [this.#members.keyOf(this.id)] }).catch(() => {})
  }

  get all(): Member[] {
    return this.#members.all().sort((a, b) => a.number - b.number)
  }

  /** The one that does what only one may: see docs/guides/operating.md#replicas. It stays so for as long as it lives. */
  get keeper(): string | undefined {
    return this.#keeper
  }

  get isKeeper(): boolean {
    return this.#keeper === this.id
  }

  /** Whether it has been silent for so long that the others may have taken it for dead. */
  get isInDoubt(): boolean {
    return this.#clock.monotonic() > this.#sureUntilMs
  }

  /** Whether that is another replica, and alive. */
  isOther(id: string | undefined): boolean {
    return id !== this.id && this.#ids.has(id as string)
  }

  /** Whether this replica must see to what that one began. The keeper inherits from those that have gone. */
  answersFor(id: string | undefined): boolean {
    return id === this.id || (this.isKeeper && !this.#ids.has(id as string))
  }

  /** Tells whenever one has come or gone. */
  onChange(listener: () => void): void {
    this.#listeners.push(listener)
  }

  /** Runs `begin` now, or when this replica becomes the keeper. */
  asKeeper(begin: () => void): void {
    if (this.isKeeper) return begin()
    let hasBegun = false
    this.onChange(() => {
      if (hasBegun || !this.isKeeper) return
      hasBegun = true
      begin()
    })
  }

  /** Brings this replica up to all that any other has acknowledged. */
  sync(): Promise<void> | undefined {
    return this.#store.shared?.sync()
  }

  /** Runs while no other replica runs anything under that name. Callers in one process take their own turns. */
  async exclusively<T>(name: string, run: () => Promise<T>): Promise<T> {
    if (this.id === undefined) return run()
    const store = this.#store
    const key = LOCK_PREFIX + hashText(name)
    for (;;) {
      const holder = await store.get(key)
      if (!this.isOther(holder) && (await store.commit({ expect: [[key, holder]], put: [[key, this.id]] })))
        break
      await this.#pause(POLL_MS)
    }
    try {
      return await run()
    } finally {
      // Others would wait for as long as this replica lives.
      for (let isDone = false; !isDone; ) {
        isDone = await store.commit({ expect: [[key, this.id]], delete: [key] }).then(
          () => true,
          () => this.#pause(10 * POLL_MS).then(() => false),
        )
      }
    }
  }

  async #pause(ms: number): Promise<void> {
    await sleep(this.#clock, ms, this.#leaving.signal)
    if (this.#leaving.signal.aborted || this.#store.shared?.lost.aborted)
      throw new Refusal('unavailable', 'the node is stopping; try again shortly')
  }

  /** One that is in the way may be dead, which only its silence can show. */
  async #awaitRoom(own: Member): Promise<void> {
    const isInWay = (one: Member): boolean => one.id !== own.id && (own.alone ?? one.alone) !== undefined
    const before = new Map(this.all.map(({ id, beats }) => [id, beats]))
    while (this.#members.some(isInWay)) {
      const alive = this.all.find((one) => isInWay(one) && one.beats > (before.get(one.id) ?? 0))
      if (alive !== undefined) {
        const where = `process ${alive.pid} on ${alive.host}`
        throw alive.alone === undefined
          ? new ConfigError(
              'conflict',
              `a replica is running on this store (${where})`,
              `Stop every replica before ${own.alone}.`,
            )
          : new ConfigError(
              'conflict',
              `${alive.alone} is under way on this store (${where})`,
              'Wait for it to end.',
            )
      }
      await this.#pause(POLL_MS)
    }
  }

  /** Silence is counted in this replica's own beats, so no clock is trusted, and an outage of the store kills nobody. */
  async #beat(own: Member): Promise<void> {
    const { signal } = this.#leaving
    let heard = new Map<string, { beats: number; silentMs: number }>()
    while (!signal.aborted && !this.#store.shared?.lost.aborted) {
      await sleep(this.#clock, own.beatMs, signal)
      if (signal.aborted) return
      try {
        const sentMs = this.#clock.monotonic()
        own.beats++
        await this.#store.commit({ put: [[this.#members.keyOf(own.id), JSON.stringify(own)]] })
        this.#sureUntilMs = sentMs + (BEATS_PER_LEASE * own.beatMs) / 2
        const before = heard
        heard = new Map()
        for (const one of this.all) {
          const last = before.get(one.id)
          const silentMs = last?.beats === one.beats ? last.silentMs + own.beatMs : 0
          heard.set(one.id, { beats: one.beats, silentMs })
          if (silentMs >= BEATS_PER_LEASE * one.beatMs) await this.#evict(one)
        }
        if (this.isKeeper) await this.#sweep()
      } catch (error) {
        if (codeOf(error) !== 'unavailable') throw error
        heard.clear()
      }
    }
  }

  async #evict(member: Member): Promise<void> {
    const key = this.#members.keyOf(member.id)
    await createTransact(
      this.#store,
      this.#clock,
    )(async (work) => {
      if ((await work.get<Member>(key))?.beats !== member.beats) return
      work.delete(key)
      work.audit('replica.evicted', { replica: member.id, host: member.host, by: this.id })
    })
  }

  async #sweep(): Promise<void> {
    const ids = [...this.#ids].join()
    if (ids === this.#swept) return
    for await (const page of pages(this.#store, { prefix: NOTE_PREFIX })) {
      const left = page.map(([key]) => key).filter((key) => !this.#ids.has(key.split('/')[1] as string))
      if (left.length > 0) await this.#store.commit({ delete: left })
    }
    this.#swept = ids
  }

  #review(): void {
    const { all } = this
    if (all.length === this.#ids.size && all.every(({ id }) => this.#ids.has(id))) return
    this.#ids = new Set(all.map(({ id }) => id))
    this.#keeper = all[0]?.id
    // The store is still telling its watchers, and whoever takes over must see all that the last one wrote.
    queueMicrotask(() => {
      if (!this.#leaving.signal.aborted) for (const listener of this.#listeners) listener()
    })
  }
}
