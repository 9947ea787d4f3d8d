import { pace } from '../../core/pace.ts'
import { type Filter, matchesFilter } from '../filter.ts'
import { type Getter, type Reading, readInForce } from '../records.ts'
import type { Space } from '../space.ts'
import { bestFirst } from './best-first.ts'
import type { Catalogue, Entry } from './catalogue.ts'
import { type Explanation, matchesIn } from './explain.ts'
import { queryWords } from './query-words.ts'
import type { Beyond, Wanted } from './text-index.ts'

export interface Query {
  text: string
  limit: number
  filter: Filter
  asOfMs?: number | undefined
  explain: boolean
  beyond?: Beyond | undefined
  takes?: ((record: Reading) => boolean) | undefined
  /** For a peer: leaves out what is withheld, and what this does not take. */
  shares?: ((record: Reading) => boolean) | undefined
}

export interface Hit {
  record: Reading
  score: number
  explain?: Explanation
}

interface Ranked extends Pick<Explanation, 'text' | 'vector'> {
  record: Reading
  score: number
}

/** Gives each slot in play its cosine to the query. */
export type Similarities = (inPlay: Uint8Array) => Promise<Float32Array>

const FUSION_DEPTH = 100

/**
 * The mean of each ranking's scores, scaled from 0 to 1. Fusing by rank alone would let a ranking that hardly tells
 * its candidates apart outvote one with a clear winner.
 */
function fuse(lists: Ranked[][], depth: number): Ranked[] {
  const fused = new Map<string, Ranked>()
  for (const list of lists) {
    const best = list[0]?.score ?? 0
    // A list that is not full has every match, and what it lacks really scores zero.
    const floor = list[depth - 1]?.score ?? 0
    for (const one of list) {
      const other = fused.get(one.record.key)
      const share = best === floor ? 1 : (one.score - floor) / (best - floor)
      fused.set(one.record.key, { ...one, ...other, score: (other?.score ?? 0) + share / lists.length })
    }
  }
  return [...fused.values()].sort((a, b) => b.score - a.score)
}

/** One search. The index proposes candidates, and the store decides on each. */
export class Ranking {
  readonly #store: Getter
  readonly #space: Space
  readonly #catalogue: Catalogue
  readonly #query: Query
  readonly #nowMs: number
  readonly #wanted: Wanted[] = []
  readonly #inPlay: Uint8Array

  constructor(store: Getter, space: Space, catalogue: Catalogue, query: Query, nowMs: number) {
    this.#store = store
    this.#space = space
    this.#catalogue = catalogue
    this.#query = query
    this.#nowMs = nowMs
    this.#inPlay = catalogue.inPlay(query.filter, nowMs, query.asOfMs)
    // Out of play, or their words would still decide which near misses of the query are tried.
    if (query.shares !== undefined) for (const slot of catalogue.withheld) this.#inPlay[slot] = 0
  }

  async hits(similarities?: Similarities): Promise<Hit[]> {
    this.#catalogue.searches++
    const ranked = await this.#rank(similarities).finally(() => this.#catalogue.searches--)
    const terms = this.#wanted.map(({ word }) => word)
    const hits: Hit[] = []
    for (const { record, score, ...ranks } of ranked.slice(0, this.#query.limit)) {
      const hit: Hit = { record, score }
      if (this.#query.explain)
        hit.explain = { terms, matches: await matchesIn(record, this.#wanted), ...ranks }
      hits.push(hit)
    }
    return hits
  }

  async #rank(similarities: Similarities | undefined): Promise<Ranked[]> {
    const { text } = this.#catalogue
    for (const word of queryWords(this.#query.text)) {
      this.#wanted.push(text.expand(word, this.#inPlay))
      await pace()
    }
    const depth = Math.max(this.#query.limit, similarities === undefined ? 0 : FUSION_DEPTH)
    const byText = await this.#take(await text.score(this.#wanted, this.#inPlay, this.#query.beyond), depth)
    for (const [at, one] of byText.entries()) one.text = { rank: at + 1, score: one.score }
    if (similarities === undefined) return byText
    const byVector = await this.#take(await similarities(this.#inPlay), depth)
    for (const [at, one] of byVector.entries()) one.vector = { rank: at + 1, similarity: one.score }
    return fuse([byText, byVector], depth)
  }

  async #take(scores: Float32Array, count: number): Promise<Ranked[]> {
    const entryAt = (slot: number): Entry => this.#catalogue.entryAt(slot)
    // Slots differ from one start to the next, and the order of results must not.
    const newerFirst = (a: number, b: number): number =>
      entryAt(b).fromMs - entryAt(a).fromMs || (entryAt(a).key < entryAt(b).key ? -1 : 1)
    const taken = new Map<string, Ranked>()
    for (const slot of bestFirst(scores, newerFirst)) {
      if (taken.size >= count) break
      const record = await this.#confirm(entryAt(slot))
      if (record !== undefined) taken.set(record.key, { record, score: scores[slot] as number })
      await pace()
    }
    return [...taken.values()]
  }

  async #confirm({ key, revision }: Entry): Promise<Reading | undefined> {
    const { filter, asOfMs, shares, takes = shares } = this.#query
    const record = await readInForce(this.#store, this.#space, key, this.#nowMs, asOfMs)
    if (record === undefined || !matchesFilter(filter, record) || takes?.(record) === false) return undefined
    if (record.revision === revision) return record
    // It was revised during the search, and stays if it still has a word of the query.
    return asOfMs === undefined && (await matchesIn(record, this.#wanted)).length > 0 ? record : undefined
  }
}
