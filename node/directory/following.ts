import type { JsonObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { CHANGES, Changes, EntryHead } from '../../protocol/listing.ts'
import { readShape } from '../../protocol/shape.ts'
import { Table } from '../core/store/table.ts'
import { Turnstile } from '../core/turnstile.ts'
import type { Work } from '../core/work.ts'
import type { Directory } from './directory.ts'
import type { Apply } from './feed.ts'
import { Link } from './link.ts'
import { Parked } from './parked.ts'
import { verifySigned } from './signers.ts'

export interface Follow {
  did: string
  /** As the operator gave it. */
  address: string
  addedAt: string
  feed?: string
  cursor?: string
  /** Whether the feed had more when it was last read. */
  isBehind: boolean
  /** How many entries were refused, and why the last one was. */
  skipped?: { count: number; reason: string; atMs: number }
}

// Under the half minute after which many proxies cut a silent request off.
const WAIT_MS = 25_000
/** Lets a burst of changes gather into one page. */
const PAUSE_MS = 500
const ANSWER_OVERHEAD_BYTES = 1024

/** The directories that this one follows. */
export class Following {
  readonly table = new Table<Follow>('directory-follow/')
  readonly links = new Map<string, Link>()
  readonly parked: Parked
  readonly #directory: Directory
  readonly #turnstile = new Turnstile()

  constructor(directory: Directory) {
    this.#directory = directory
    this.parked = new Parked(directory)
  }

  async load(): Promise<void> {
    const { core, identity } = this.#directory
    this.table.onChange((follow) => follow && identity.peers.trust(follow.did))
    await this.table.load(core.store)
    await this.parked.load()
    core.documents.watches.push((did) => this.table.get(did) !== undefined)
  }

  start(): void {
    const { core } = this.#directory
    const open = ({ did }: Follow): void => {
      if (!this.links.has(did))
        this.links.set(
          did,
          new Link(
            core,
            did,
            () => this.#round(did),
            () => this.links.delete(did),
          ),
        )
    }
    this.table.onChange((follow) => follow && open(follow))
    for (const follow of this.table.all()) open(follow)
    this.parked.start()
  }

  find(did: string): Follow | undefined {
    return this.table.all().find((follow) => this.#directory.core.lineage.same(follow.did, did))
  }

  /** Verifies an entry. A kind that a later version added is passed over. */
  async check(did: string, entry: JsonObject, mayLookUp: boolean): Promise<Apply> {
    const { core, feed } = this.#directory
    const kind = feed.kinds.get(readShape(EntryHead, entry, 'the entry').kind)
    if (kind === undefined) return async () => {}
    return kind.check(entry, {
      did,
      mayLookUp,
      verify: (signer, signed, what, carried) => verifySigned(core, signer, signed, what, carried, mayLookUp),
    })
  }

  async #round(did: string): Promise<number | undefined> {
    const { core } = this.#directory
    const follow = this.table.get(did)
    if (follow === undefined) return undefined
    await this.parked.untilRoom(did)
    const link = this.links.get(did)
    // Until it has an answer, the operator cannot be told that all is well.
    const mayWait = link?.hasAnswered && link.fault === undefined && !follow.isBehind
    const answer = await this.#directory.ask(did, CHANGES, {
      ...(follow.feed !== undefined && { feed: follow.feed, after: follow.cursor ?? '0' }),
      max_bytes: String(core.settings.limits.envelope - ANSWER_OVERHEAD_BYTES),
      wait_ms: String(mayWait ? WAIT_MS : 0),
    })
    const { feed, entries, next, more } = readShape(Changes, answer, "the directory's answer")
    const hasMoved = feed !== follow.feed || next !== follow.cursor
    if (!hasMoved && more === follow.isBehind) return 2 * PAUSE_MS
    if (entries.length > 0) core.intake.check()

    const checked: [JsonObject, Apply | Refusal][] = []
    for (const entry of entries) {
      await this.#turnstile.enter()
      checked.push([entry, await this.check(did, entry, false).catch(asRefusal)])
    }
    await core.transact(async (work) => {
      const key = this.table.keyOf(did)
      const present = await work.get<Follow>(key)
      // The operator has stopped following, or begun afresh.
      if (present?.addedAt !== follow.addedAt) return
      const moved = { ...present, feed, cursor: next, isBehind: more }
      for (const [entry, outcome] of checked) {
        const refusal = await this.#take(work, did, entry, outcome)
        if (refusal === undefined) continue
        moved.skipped = { count: (moved.skipped?.count ?? 0) + 1, reason: refusal.message, atMs: work.now }
      }
      work.put(key, moved)
    })
    return more && hasMoved ? 0 : PAUSE_MS
  }

  async #take(
    work: Work,
    did: string,
    entry: JsonObject,
    outcome: Apply | Refusal,
  ): Promise<Refusal | undefined> {
    if (outcome instanceof Refusal) {
      await this.#directory.feed.kinds.get(entry.kind as string)?.concede?.(work, entry, did)
      if (outcome.retryable) return this.parked.add(work, did, entry)
      return outcome.code === 'expired' ? undefined : outcome
    }
    this.parked.remove(work, did, entry)
    return outcome(work).then(() => undefined, asRefusal)
  }
}

function asRefusal(error: unknown): Refusal {
  if (error instanceof Refusal && error.code !== 'unavailable') return error
  throw error
}
