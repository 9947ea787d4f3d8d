import { hashText } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { MAX_LIFETIME_MS } from '../../protocol/listing.ts'
import { Bell } from '../core/bell.ts'
import { pages } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'
import { backoffMs } from '../core/world.ts'
import type { Directory } from './directory.ts'
import type { Apply } from './feed.ts'

interface Row {
  from: string
  entry: JsonObject
  atMs: number
}

interface Turn {
  tries: number
  dueAt: number
}

const PREFIX = 'directory-parked/'
const MAX_PARKED = 10_000
const MAX_PARKED_BYTES = 64 * 1024
const AT_ONCE = 8
const LONGEST_PAUSE_MS = 600_000

const prefixOf = (from: string): string => `${PREFIX}${hashText(from)}/`
const keyOf = (from: string, { kind, id }: JsonObject): string =>
  prefixOf(from) + hashText(JSON.stringify([kind, id]))

/** Entries of followed feeds that cannot be checked yet, mostly since their signers must be looked up. */
export class Parked {
  readonly #directory: Directory
  readonly #bell: Bell
  /** By source, then by key. */
  readonly #turns = new Map<string, Map<string, Turn>>()
  readonly #running = new Set<string>()
  /** How many a write that has yet to be committed adds. */
  readonly #adding = new WeakMap<Work, number>()
  /** For each source. */
  readonly #most: number
  #changes = 0

  constructor(directory: Directory) {
    this.#directory = directory
    this.#most = Math.min(MAX_PARKED, directory.core.settings.directory.listings)
    this.#bell = new Bell(directory.core)
  }

  async load(): Promise<void> {
    const { store } = this.#directory.core
    const note = (key: string, value: string | undefined): void => {
      const turns = this.#of(key.slice(0, key.lastIndexOf('/') + 1))
      if (value === undefined) turns.delete(key)
      else turns.set(key, { tries: 0, dueAt: 0 })
      this.#changed()
    }
    store.watch(PREFIX, note)
    for await (const page of pages(store, { prefix: PREFIX })) for (const entry of page) note(...entry)
  }

  start(): void {
    const { jobs, clock } = this.#directory.core
    jobs.run('parked entries', async () => {
      while (!jobs.signal.aborted) {
        const seen = this.#changes
        const nextAt = this.#fill()
        await this.#bell.until(
          () => this.#changes > seen,
          Math.min(nextAt - clock.monotonic(), LONGEST_PAUSE_MS),
        )
      }
    })
  }

  countOf(from: string): number {
    return this.#of(prefixOf(from)).size
  }

  /** Holds a follower back while there is a crowd that has not had its first try. */
  async untilRoom(from: string): Promise<void> {
    const turns = this.#of(prefixOf(from))
    const hasRoom = (): boolean =>
      turns.size < this.#most / 2 || [...turns.values()].every(({ tries }) => tries > 0)
    await this.#bell.until(hasRoom, LONGEST_PAUSE_MS)
  }

  /** In place of any earlier entry for the same thing. Returns why not, if it cannot. */
  add(work: Work, from: string, entry: JsonObject): Refusal | undefined {
    const key = keyOf(from, entry)
    const turns = this.#of(prefixOf(from))
    const text = JSON.stringify({ from, entry, atMs: work.now } satisfies Row)
    const adding = (this.#adding.get(work) ?? 0) + (turns.has(key) ? 0 : 1)
    if (Buffer.byteLength(text) > MAX_PARKED_BYTES || (!turns.has(key) && turns.size + adding > this.#most))
      return new Refusal('too_large', 'there is no room for an entry whose signer cannot be looked up')
    this.#adding.set(work, adding)
    work.putText(key, text)
    return undefined
  }

  /** For an entry that a later one has overtaken. */
  remove(work: Work, from: string, entry: JsonObject): void {
    const turns = this.#of(prefixOf(from))
    if (turns.size > 0 && turns.has(keyOf(from, entry))) work.delete(keyOf(from, entry))
  }

  #of(prefix: string): Map<string, Turn> {
    const turns = this.#turns.get(prefix) ?? new Map<string, Turn>()
    this.#turns.set(prefix, turns)
    return turns
  }

  #changed(): void {
    this.#changes++
    this.#bell.ring()
  }

  /** Starts those that are due, and says when the next one is. Dead hosts get only half of the places. */
  #fill(): number {
    const { jobs, clock, random } = this.#directory.core
    let nextAt = Number.POSITIVE_INFINITY
    for (const turns of this.#turns.values()) {
      for (const [key, turn] of turns) {
        if (this.#running.size >= AT_ONCE) return nextAt
        if (turn.dueAt > clock.monotonic()) nextAt = Math.min(nextAt, turn.dueAt)
        else if (!this.#running.has(key) && (turn.tries === 0 || this.#running.size < AT_ONCE / 2)) {
          this.#running.add(key)
          jobs.run('parked entry', () =>
            this.#retry(key).finally(() => {
              turn.dueAt = clock.monotonic() + backoffMs(random, ++turn.tries, 4000, LONGEST_PAUSE_MS)
              this.#running.delete(key)
              this.#changed()
            }),
          )
        }
      }
    }
    return nextAt
  }

  async #retry(key: string): Promise<void> {
    const { core, following } = this.#directory
    const text = await core.store.get(key)
    if (text === undefined) return
    const { from, entry, atMs } = JSON.parse(text) as Row
    const followKey = following.table.keyOf(from)
    let apply: Apply | undefined
    const unlessFinal = (error: unknown): undefined => {
      if (!(error instanceof Refusal) || error.retryable) throw error
      core.log.info('directory.entry_refused', { directory: from, reason: error.message })
    }
    if (following.table.get(from) !== undefined && core.clock.now() < atMs + MAX_LIFETIME_MS)
      apply = await following.check(from, entry, true).catch(unlessFinal)
    await core.transact(async (work) => {
      if ((await work.getText(key)) !== text) return
      work.delete(key)
      if ((await core.store.get(followKey)) !== undefined) await apply?.(work).catch(unlessFinal)
    })
  }
}
