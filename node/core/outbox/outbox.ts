import { messageOf, Refusal } from '../../../did/refusal.ts'
import type { Base } from '../core.ts'
import { attributed } from '../limit-text.ts'
import { Board } from '../replicas/board.ts'
import { type Fault, fromFault } from '../replicas/errands.ts'
import type { Retention } from '../retention.ts'
import { pages } from '../store/store.ts'
import type { Work } from '../work.ts'
import type { Cancel } from '../world.ts'
import { Lane, MAX_RETRY_AFTER_MS, retryPauseMs } from './lane.ts'

/** Something to tell a peer. It holds no content: its courier reads that from the store at each attempt. */
export interface Letter {
  /** Names the courier. */
  kind: string
  peer: string
  /** What it is about, such as a task. The letters of one stream leave one at a time, sorted by `order`. */
  stream: string
  order: string
  /** Tells apart two letters that took the same place in turn. */
  revision?: number
  createdAtMs: number
  /** The replica that sends it. All of a stream's letters have the same, so that they leave one at a time. */
  replica?: string | undefined
}

export interface Courier {
  /** One attempt. It calls `settle` in the work that stores the answer, or throws why there is none. */
  deliver(letter: Letter): Promise<void>
  /** Called in the work that drops a letter which can never be delivered. */
  giveUp?(work: Work, letter: Letter, reason: Refusal): Promise<void>
}

interface Stream {
  id: string
  letters: Map<string, Letter>
  lane?: Lane<Stream> | undefined
  busy: boolean
  failures: number
  trouble?: Refusal | undefined
  /** The key of the letter that was last tried, which `trouble` is about. */
  tried?: string
  cancelPause?: Cancel | undefined
}

const PREFIX = 'outbox/'
// A retry must reach the peer while that still holds the first attempt's result.
const SHARE_OF_RETENTION = 0.9

const keyOf = ({ stream, order }: Pick<Letter, 'stream' | 'order'>): string => `${PREFIX}${stream}/${order}`

function firstOf(stream: Stream | undefined): Letter | undefined {
  let first: Letter | undefined
  for (const letter of stream?.letters.values() ?? [])
    if (first === undefined || letter.order < first.order) first = letter
  return first
}

/** Stores, then sends, until a peer answers. Memory holds only the schedule, which a restart rebuilds. */
export class Outbox {
  readonly #base: Base
  readonly #retention: Retention
  readonly #couriers = new Map<string, Courier>()
  readonly #streams = new Map<string, Stream>()
  readonly #lanes = new Map<string, Lane<Stream>>()
  readonly #unstored = new WeakSet<Letter>()
  readonly #listeners = new Map<string, Set<(trouble: Refusal | undefined) => void>>()
  /** What holds up each stream and peer at the other replicas. */
  readonly #troubles: Board<Fault>
  #open = false
  /** How many attempts are under way. */
  inFlight = 0

  constructor(base: Base, retention: Retention) {
    this.#base = base
    this.#retention = retention
    this.#troubles = new Board(base, 'outbox', (id, fault) => this.#tell(id, fromFault(fault)))
  }

  addCourier(kind: string, courier: Courier): void {
    this.#couriers.set(kind, courier)
  }

  async start(): Promise<void> {
    const { store, decoder, replicas } = this.#base
    await this.#troubles.load()
    const take = (key: string, text: string | undefined): void =>
      this.#take(key, text === undefined ? undefined : decoder.decode<Letter>(key, text))
    store.watch(PREFIX, take)
    for await (const page of pages(store, { prefix: PREFIX })) for (const entry of page) take(...entry)
    this.#open = true
    const scheduleAll = (): void => this.#streams.forEach((stream) => this.#schedule(stream))
    replicas.onChange(scheduleAll)
    scheduleAll()
  }

  stop(): void {
    this.#open = false
    for (const lane of this.#lanes.values()) lane.close()
    for (const stream of this.#streams.values()) stream.cancelPause?.()
  }

  /** Adds a letter, in place of any with the same stream and order. */
  post(work: Work, letter: Omit<Letter, 'createdAtMs'>): void {
    const { replicas } = this.#base
    const sender = firstOf(this.#streams.get(letter.stream))?.replica
    const replica = replicas.isOther(sender) ? sender : replicas.id
    work.putWarm(keyOf(letter), { createdAtMs: work.now, ...letter, replica })
  }

  /** Adds a letter that a restart may forget, such as a question that will be asked again anyway. */
  postUnstored(letter: Letter): void {
    letter.replica = this.#base.replicas.id
    this.#unstored.add(letter)
    this.#take(keyOf(letter), letter)
  }

  withdraw(work: Work, place: Pick<Letter, 'stream' | 'order'>): void {
    work.delete(keyOf(place))
  }

  /** Removes a delivered letter, unless a newer one has taken its place. */
  async settle(work: Work, letter: Letter): Promise<void> {
    if (this.#unstored.has(letter)) {
      return work.onEnd((done) => {
        const isCurrent = this.#streams.get(letter.stream)?.letters.get(keyOf(letter)) === letter
        if (done && isCurrent) this.#take(keyOf(letter), undefined)
      })
    }
    const stored = await work.get<Letter>(keyOf(letter))
    if (stored !== undefined && stored.revision === letter.revision) work.delete(keyOf(letter))
  }

  isClear(peer: string): boolean {
    return this.#open && (this.#lanes.get(peer)?.isClear ?? true)
  }

  /** A peer that has just been heard from is worth trying at once. */
  wake(peer: string): void {
    this.#lanes.get(peer)?.wake()
  }

  /** Why a stream's letters have not left, if something holds them up. */
  trouble(id: string): Refusal | undefined {
    const stream = this.#streams.get(id)
    const letter = firstOf(stream)
    const others = letter && (this.#troubles.get(letter.peer) ?? this.#troubles.get(id))
    return stream?.lane?.trouble ?? stream?.trouble ?? (others && fromFault(others))
  }

  /** Whether a letter has yet to be tried, because an earlier one of its stream is refused. */
  isBehind(place: Pick<Letter, 'stream' | 'order'>): boolean {
    const stream = this.#streams.get(place.stream)
    return (
      stream?.trouble !== undefined && stream.lane?.trouble === undefined && stream.tried !== keyOf(place)
    )
  }

  holds(id: string): boolean {
    return (this.#streams.get(id)?.letters.size ?? 0) > 0
  }

  /** Tells how each attempt of a stream ended, until the function that it returns is called. */
  onAttempt(id: string, listener: (trouble: Refusal | undefined) => void): () => void {
    const listeners = this.#listeners.get(id) ?? new Set()
    this.#listeners.set(id, listeners.add(listener))
    return () => {
      if (listeners.delete(listener) && listeners.size === 0) this.#listeners.delete(id)
    }
  }

  get size(): number {
    return [...this.#streams.values()].reduce((sum, { letters }) => sum + letters.size, 0)
  }

  /** When the oldest stored letter was posted. */
  get oldestMs(): number | undefined {
    let oldest: number | undefined
    for (const { letters } of this.#streams.values())
      for (const one of letters.values())
        if (!this.#unstored.has(one)) oldest = Math.min(one.createdAtMs, oldest ?? one.createdAtMs)
    return oldest
  }

  #tell(id: string, trouble: Refusal | undefined): void {
    for (const listener of this.#listeners.get(id) ?? []) listener(trouble)
  }

  #share(name: string, trouble: Refusal | undefined): void {
    if (this.#base.replicas.id !== undefined)
      void this.#troubles.set(name, trouble && (attributed(trouble) as Fault))
  }

  #take(key: string, letter: Letter | undefined): void {
    const id = key.slice(PREFIX.length, key.lastIndexOf('/'))
    const stream: Stream = this.#streams.get(id) ?? { id, letters: new Map(), busy: false, failures: 0 }
    this.#streams.set(id, stream)
    const gone = letter === undefined ? stream.letters.get(key) : undefined
    if (gone !== undefined && !this.#base.replicas.answersFor(gone.replica)) this.#tell(id, undefined)
    if (letter === undefined) stream.letters.delete(key)
    else stream.letters.set(key, letter)
    // The letters behind one that is withdrawn do not inherit its wait.
    if (letter === undefined && key === stream.tried && stream.cancelPause !== undefined) {
      stream.cancelPause()
      Object.assign(stream, { cancelPause: undefined, trouble: undefined, failures: 0 })
    }
    if (letter !== undefined && !this.#unstored.has(letter)) {
      stream.cancelPause?.()
      stream.cancelPause = undefined
      this.wake(letter.peer)
    }
    this.#schedule(stream)
  }

  #schedule(stream: Stream): void {
    if (stream.busy) return
    const letter = firstOf(stream)
    if (letter === undefined) {
      this.#share(stream.id, undefined)
      stream.cancelPause?.()
      stream.lane?.remove(stream)
      this.#streams.delete(stream.id)
    } else if (!this.#base.replicas.answersFor(letter.replica)) stream.lane?.remove(stream)
    else if (this.#open && stream.cancelPause === undefined) {
      const lane = this.#laneOf(letter.peer)
      if (stream.lane !== lane) stream.lane?.remove(stream)
      stream.lane = lane
      lane.add(stream)
    }
  }

  #laneOf(peer: string): Lane<Stream> {
    const { clock, random, jobs } = this.#base
    let lane = this.#lanes.get(peer)
    if (lane === undefined) {
      for (const [other, old] of this.#lanes) {
        if (!old.isIdle) continue
        old.close()
        this.#lanes.delete(other)
      }
      lane = new Lane<Stream>(clock, random, (stream) => jobs.run('outbox', () => this.#attempt(stream)))
      this.#lanes.set(peer, lane)
    }
    return lane
  }

  async #attempt(stream: Stream): Promise<void> {
    const lane = stream.lane as Lane<Stream>
    const letter = firstOf(stream) as Letter
    stream.busy = true
    this.inFlight++
    // The store is still telling its watchers of this commit, and the courier must see all of it.
    await Promise.resolve()
    const trouble = await this.#deliver(letter).catch((error: unknown) => this.#explain(error, letter))
    this.inFlight--
    stream.busy = false
    stream.trouble = trouble
    stream.tried = keyOf(letter)
    this.#tell(stream.id, trouble)
    if (!this.#open) return
    const outage =
      trouble?.code === 'unreachable' || trouble?.code === 'did_unresolvable' ? trouble : undefined
    this.#share(stream.id, trouble)
    this.#share(letter.peer, outage)
    stream.failures = trouble === undefined ? 0 : stream.failures + 1
    if (trouble !== undefined && outage === undefined) {
      const askedMs = trouble.waitsAlone ? Math.min(trouble.retryAfterMs ?? 0, MAX_RETRY_AFTER_MS) : 0
      const pauseMs = Math.max(retryPauseMs(this.#base.random, stream.failures), askedMs)
      stream.cancelPause = this.#base.clock.after(pauseMs, () => {
        stream.cancelPause = undefined
        this.#schedule(stream)
      })
    }
    lane.finish(outage, trouble?.waitsAlone ? undefined : trouble?.retryAfterMs)
    this.#schedule(stream)
  }

  async #deliver(letter: Letter): Promise<undefined> {
    const { clock, settings, transact, log, replicas } = this.#base
    const courier = this.#couriers.get(letter.kind) as Courier
    try {
      const tooOld = clock.now() - letter.createdAtMs > settings.limits.retention * SHARE_OF_RETENTION
      if (tooOld && this.#retention.clockIsSteady()) {
        throw new Refusal(
          'gone',
          `${letter.peer} gave no answer for as long as results are kept (limits.retention)`,
        )
      }
      // A replica that was paused may have been fenced off, and another may have sent this and more.
      if (replicas.isInDoubt) await replicas.sync()
      await courier.deliver(letter)
    } catch (error) {
      if (!(error instanceof Refusal) || error.retryable) throw error
      await transact(async (work) => {
        await this.settle(work, letter)
        await courier.giveUp?.(work, letter, error)
        work.event('outbox.abandoned', { kind: letter.kind, about: letter.stream, code: error.code })
      })
      log.warn('outbox.abandoned', {
        kind: letter.kind,
        about: letter.stream,
        peer: letter.peer,
        code: error.code,
      })
    }
  }

  #explain(error: unknown, { kind, stream, peer }: Letter): Refusal {
    const { log } = this.#base
    if (error instanceof Refusal) {
      const level = this.#lanes.get(peer)?.trouble === undefined ? 'info' : 'debug'
      log[level]('outbox.retrying', { kind, about: stream, peer, code: error.code })
      return error
    }
    log.error('outbox.failed', { kind, about: stream, reason: (error as Error).stack ?? messageOf(error) })
    return new Refusal('internal', 'this node failed while sending; its log says why')
  }
}
