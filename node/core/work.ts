import type { Json } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import type { Decoder } from './store/decoder.ts'
import { type Change, type Entry, readTally, type Store, sortable } from './store/store.ts'
import type { Clock } from './world.ts'

export const EXPIRY_PREFIX = 'expiry/'

/** The key whose end an expiry's row sets. */
export const keptBy = (expiry: string): string => expiry.slice(expiry.indexOf('/', EXPIRY_PREFIX.length) + 1)

// classic-level 3.0.0 never frees its copy of an empty value, so each that is written costs 32 bytes until the node stops.
const MARK = '0'

/** Names and references, never contents: what is forgotten must not live on in a log. */
export type Facts = Record<string, Json | undefined>

/** Reads and writes that commit together, and only if nothing that was read has changed. */
export class Work {
  readonly now: number
  readonly #store: Store
  readonly #decoder: Decoder | undefined
  readonly #read = new Map<string, string | undefined>()
  readonly #written = new Map<string, string | undefined>()
  #added: [string, number][] = []
  #tallies: Map<string, [key: string, amount: bigint, most: bigint | undefined]> | undefined
  #appended: [string, string][] = []
  #endings: ((committed: boolean) => void)[] = []

  constructor(store: Store, now: number, decoder?: Decoder) {
    this.#decoder = decoder
    this.#store = store
    this.now = now
  }

  async getText(key: string): Promise<string | undefined> {
    const known = this.#peek(key)
    if (known !== undefined) return known ?? undefined
    const text = await this.#store.get(key)
    // Of two reads at once the first stands, or the commit would not check what its caller saw.
    if (!this.#read.has(key)) this.#read.set(key, text)
    return this.#read.get(key)
  }

  async get<T>(key: string): Promise<T | undefined> {
    const known = this.#peek(key)
    const text = known === undefined ? await this.getText(key) : known
    return typeof text === 'string' ? (JSON.parse(text) as T) : undefined
  }

  /** As the store's `peek`. */
  #peek(key: string): string | null | undefined {
    if (this.#written.has(key)) return this.#written.get(key) ?? null
    if (this.#read.has(key)) return this.#read.get(key) ?? null
    const text = this.#store.peek?.(key)
    if (text !== undefined) this.#read.set(key, text ?? undefined)
    return text
  }

  putText(key: string, text: string): void {
    this.#written.set(key, text)
  }

  /** Puts a key that says all by being there. Its value means nothing, and may be empty in an older store. */
  mark(key: string): void {
    this.#written.set(key, MARK)
  }

  put(key: string, value: unknown): void {
    this.#written.set(key, JSON.stringify(value))
  }

  /** Puts a value that is about to be read again, and spares its first reader the parsing. */
  putWarm(key: string, value: unknown, text: string = JSON.stringify(value)): string {
    this.#written.set(key, text)
    this.#decoder?.offer(key, text, value)
    return text
  }

  /** Puts a value that is deleted after `forMs`. `note` is handed to whoever prunes it. */
  keep(key: string, value: unknown, forMs: number, note = MARK): void {
    this.put(key, value)
    this.putText(`${EXPIRY_PREFIX}${sortable(this.now + forMs)}/${key}`, note)
  }

  delete(key: string): void {
    this.#written.set(key, undefined)
  }

  add(key: string, amount: number): void {
    this.#added.push([key, amount])
  }

  /** Adds to an exact sum. If that would pass `most` when this commits, the work runs again. */
  tally(key: string, amount: bigint, most?: bigint): void {
    this.#tallies ??= new Map()
    const [, before = 0n, mostBefore] = this.#tallies.get(key) ?? []
    this.#tallies.set(key, [key, before + amount, most ?? mostBefore])
  }

  /** A tally as this work would leave it just now. Reading it is no reason for a conflict. */
  async peekTally(key: string): Promise<bigint> {
    return (await readTally(this.#store, key)) + (this.#tallies?.get(key)?.[1] ?? 0n)
  }

  /** Adds to a log, whose entries the store numbers in commit order. */
  append(log: string, value: unknown): void {
    this.#appended.push([log, JSON.stringify(value)])
  }

  audit(type: string, facts: Facts): void {
    this.#appended.push(['audit', JSON.stringify({ at: timestamp(this.now), type, ...facts })])
  }

  event(type: string, facts: Facts): void {
    this.#appended.push(['events', JSON.stringify({ at: timestamp(this.now), type, ...facts })])
  }

  /** Runs once this work is known to be on disk, or has been given up. */
  onEnd(ending: (committed: boolean) => void): void {
    this.#endings.push(ending)
  }

  /** Forgets the writes so far. What was read must still hold, since it is why they were dropped. */
  discard(): void {
    this.end(false)
    this.#written.clear()
    this.#added = []
    this.#tallies = undefined
    this.#appended = []
  }

  end(committed: boolean): void {
    const endings = this.#endings
    this.#endings = []
    for (const ending of endings) ending(committed)
  }

  toChange(): Change | undefined {
    const tally = this.#tallies && [...this.#tallies.values()]
    if (!tally && this.#written.size + this.#added.length + this.#appended.length === 0) return undefined
    const put: Entry[] = []
    const removed: string[] = []
    this.#written.forEach((value, key) => (value === undefined ? removed.push(key) : put.push([key, value])))
    return { expect: this.#read, put, delete: removed, add: this.#added, tally, append: this.#appended }
  }
}

/** Runs `fill` and commits what it wrote. After a conflict it runs again, so it must do nothing else. */
export type Transact = <T>(fill: (work: Work) => Promise<T> | T) => Promise<T>

const MAX_TRIES = 200

export function createTransact(
  store: Store,
  clock: Clock,
  decoder?: Decoder,
  onCommit?: (seconds: number) => void,
): Transact {
  return async (fill) => {
    for (let tries = 0; tries < MAX_TRIES; tries++) {
      const work = new Work(store, clock.now(), decoder)
      let committed = false
      try {
        const result = await fill(work)
        const change = work.toChange()
        const startedMs = clock.monotonic()
        committed = change === undefined || (await store.commit(change))
        if (change !== undefined) onCommit?.((clock.monotonic() - startedMs) / 1000)
        if (committed) return result
      } finally {
        work.end(committed)
      }
    }
    throw new Refusal('unavailable', 'too many requests are changing one thing at once; try again')
  }
}
