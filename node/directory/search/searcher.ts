import type { JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import type { SearchHit, SearchRequest, SearchResult } from '../../../protocol/directory-search.ts'
import { within } from '../../core/world.ts'
import type { Directory } from '../directory.ts'
import { listingKey } from '../row.ts'
import type { Entry } from './catalogue.ts'
import { Indexer } from './indexer.ts'
import { matchAgent } from './match.ts'
import { SIGNED, type Source, UNSIGNED } from './sources.ts'

const DEFAULT_LIMIT = 10
const MAX_LIMIT = 100
/** How far down the ranking pages go. */
const MAX_DEPTH = 1000
const MAX_BYTES = 512 * 1024
/** How many more of the ranking one page may try, where the store turns some down. */
const SPARE = 100
const PATIENCE_MS = 2000

interface Ranked {
  key: string
  source: Source
}

/** Answers searches. The index only ranks: what is given out is read from the store, and checked again. */
export class Searcher {
  readonly #directory: Directory
  /** All that is signed comes first, so nothing that was crawled can displace it. */
  readonly #indexers: Indexer[]

  constructor(directory: Directory) {
    this.#directory = directory
    this.#indexers = [SIGNED, UNSIGNED].map((source) => new Indexer(directory.core, source))
  }

  start(): void {
    for (const indexer of this.#indexers) indexer.start()
  }

  async search(request: SearchRequest): Promise<SearchResult> {
    let at = positionOf(request.cursor)
    const limit = Math.min(Number(request.limit ?? DEFAULT_LIMIT), MAX_LIMIT)
    if (limit === 0) throw new Refusal('invalid_input', 'in the body, limit must be at least 1')
    await this.#catchUp()
    const items: SearchHit[] = []
    const seen = new Set<string>()
    let room = Math.min(Number(request.max_bytes ?? MAX_BYTES), MAX_BYTES)
    for (const end of [at + limit, at + limit + SPARE].map((one) => Math.min(one, MAX_DEPTH))) {
      const ranked = this.#rank(request, Math.min(end + 1, MAX_DEPTH))
      for (; at < Math.min(end, ranked.length) && items.length < limit; at++) {
        const one = ranked[at] as Ranked
        const hit = seen.has(one.key) ? undefined : await this.#hitOf(one, request)
        // Two sites may list one description.
        const name = hit?.unsigned?.url ?? one.key
        if (hit === undefined || seen.has(name)) continue
        room -= Buffer.byteLength(JSON.stringify(hit)) + 1
        if (room < 0 && items.length > 0) return { items, next: String(at) }
        seen.add(name)
        items.push(hit)
      }
      if (at >= ranked.length) return { items }
      if (items.length === limit) break
    }
    return { items, next: String(at) }
  }

  async #catchUp(): Promise<void> {
    const pending = this.#indexers.flatMap((indexer) => indexer.pending ?? [])
    if (pending.length > 0) await within(this.#directory.core.clock, PATIENCE_MS, Promise.all(pending))
    if (this.#indexers.every(({ isBuilt }) => isBuilt)) return
    throw new Refusal('unavailable', 'this directory has just started and is indexing; try again shortly', {
      retryAfterMs: PATIENCE_MS,
    })
  }

  #rank(request: SearchRequest, count: number): Ranked[] {
    const nowMs = this.#directory.core.clock.now()
    const mayShow = ({ did, untilMs }: Entry): boolean => this.#mayShow(did, untilMs, nowMs)
    const ranked: Ranked[] = []
    for (const { catalogue, source } of this.#indexers) {
      if (ranked.length === count) break
      for (const { agent } of catalogue.search(request, count - ranked.length, mayShow))
        ranked.push({ key: agent.key, source })
    }
    return ranked
  }

  #mayShow(did: string | undefined, untilMs: number, nowMs: number): boolean {
    return untilMs > nowMs && (did === undefined || !this.#directory.access.isBarred(did))
  }

  async #hitOf({ key, source }: Ranked, request: SearchRequest): Promise<SearchHit | undefined> {
    const { store, clock } = this.#directory.core
    const row = await store.get(key)
    const found = row === undefined ? undefined : source.read(row)
    if (found === undefined) return undefined
    const { agent, untilMs } = found
    const did = 'offers' in agent ? agent.issuer : agent.did
    const capabilities = matchAgent(agent, request)?.offers.map(({ id }) => id)
    if (capabilities === undefined || !this.#mayShow(did, untilMs, clock.now())) return undefined
    if ('offers' in agent) return { listing: agent as JsonObject, capabilities }
    // A blocked domain must not get in by naming no DID.
    if (this.#directory.identity.peers.isBlockedPlace(agent.url)) return undefined
    // A DID that has spoken for itself here, if only to withdraw, is not spoken for.
    const hasSpoken = did !== undefined && (await store.get(listingKey(did))) !== undefined
    return hasSpoken ? undefined : { unsigned: agent, capabilities }
  }
}

function positionOf(cursor = '0'): number {
  if (/^\d{1,3}$/.test(cursor)) return Number(cursor)
  throw new Refusal('invalid_input', 'in the body, cursor must be the next of the page before')
}
