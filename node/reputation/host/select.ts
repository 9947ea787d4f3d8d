import type { JsonObject } from '../../../did/json.ts'
import { DIRECTORY_PROFILE } from '../../../protocol/listing.ts'
import { MAX_RATERS, RATINGS, type RatingsPage, RatingsRequest } from '../../../protocol/rating.ts'
import { defineMethod } from '../../core/gate/method.ts'
import { readJson } from '../../core/store/store.ts'
import type { Directory } from '../../directory/index.ts'
import { countKey, ID_LENGTH, idOf, indexOf, type Pair, pairKey, type Row, rowKey } from './shelf.ts'

const MAX_ANSWER_BYTES = 768 * 1024
const SCAN_KEYS = 2 * MAX_RATERS
// An answer begins no further worker after so many reads, whatever the request names.
const MAX_READS = 1000

export const ratings = defineMethod({
  name: RATINGS,
  profile: DIRECTORY_PROFILE,
  input: RatingsRequest,
  changesState: false,
  async handle({ caller, input }, _work, directory: Directory) {
    await directory.access.checkReader(caller.did, input.credentials)
    return { items: await new Selection(directory, input).pages() }
  },
})

/** Deals from each list in turn, so that a long one cannot push out a short one. */
function interleave<Item>(lists: Item[][]): Item[] {
  const longest = Math.max(0, ...lists.map(({ length }) => length))
  return Array.from({ length: longest }, (_, at) => lists.flatMap((list) => list.slice(at, at + 1))).flat()
}

/** Finds the ratings that one request asks for. Its cost does not grow with those that it does not. */
class Selection {
  readonly #directory: Directory
  readonly #request: RatingsRequest
  readonly #roomBytes: number
  #bytes = 0
  #reads = 0

  constructor(directory: Directory, request: RatingsRequest) {
    this.#directory = directory
    this.#request = request
    this.#roomBytes = Math.min(Number(request.max_bytes ?? MAX_ANSWER_BYTES), MAX_ANSWER_BYTES)
  }

  async pages(): Promise<RatingsPage[]> {
    const pages: RatingsPage[] = []
    for (const worker of this.#request.workers) {
      if (this.#bytes > this.#roomBytes / 2 || this.#reads > MAX_READS) break
      pages.push(await this.#page(idOf(worker)))
    }
    return pages
  }

  async #page(worker: string): Promise<RatingsPage> {
    const { raters = [], groups = [] } = this.#request
    const total = Number((await this.#directory.core.store.get(countKey(worker))) ?? 0)
    if (total === 0) return { ratings: [], others: '0', left_out: '0', crowded: false }
    const byPrefix = await this.#match(worker, 'r', raters)
    const named = await this.#take(worker, byPrefix)
    // They have room of their own, which those who merely share a prefix cannot take.
    const byGroup = (await this.#match(worker, 'g', groups)).filter((rater) => !named.raters.has(rater))
    const grouped = await this.#take(worker, byGroup)
    const found = [...named.ratings, ...grouped.ratings]
    // Once a list is cut, nobody knows how many more it has.
    const isCut = byPrefix.length > MAX_RATERS || byGroup.length > MAX_RATERS || named.isShort
    const selected = isCut ? total : Math.min(total, named.selected + grouped.selected)
    return {
      ratings: found,
      others: String(total - selected),
      left_out: String(Math.max(0, selected - found.length)),
      crowded: byPrefix.length > MAX_RATERS || named.isShort,
    }
  }

  /** The raters under each prefix of the worker's index. One scan serves all the prefixes that it reaches. */
  async #match(worker: string, part: 'r' | 'g', prefixes: string[]): Promise<string[]> {
    const prefix = indexOf(worker) + part
    const lists: string[][] = []
    let keys: string[] = []
    let isLast = false
    for (const start of [...new Set(prefixes)].sort().map((one) => prefix + one)) {
      keys = keys.filter((key) => key > start)
      if (!isLast && keys.every((key) => key.startsWith(start))) {
        this.#reads++
        const page = await this.#directory.core.store.scan({ prefix, after: start, limit: SCAN_KEYS })
        keys = page.map(([key]) => key)
        isLast = keys.length < SCAN_KEYS
      }
      const hits = keys.filter((key) => key.startsWith(start))
      if (hits.length > 0) lists.push(hits.map((key) => key.slice(-ID_LENGTH)))
    }
    return [...new Set(interleave(lists))]
  }

  /** Each rater's latest rating, then each one's second, for as long as there is room. */
  async #take(
    worker: string,
    raters: string[],
  ): Promise<{ ratings: JsonObject[]; raters: Set<string>; selected: number; isShort: boolean }> {
    const { core, access } = this.#directory
    const lists: { rater: string; key: string; bytes: number }[][] = []
    for (const rater of raters.slice(0, MAX_RATERS)) {
      this.#reads++
      const pair = await readJson<Pair>(core.store, pairKey({ worker, rater }))
      if (pair === undefined || access.isBarred(pair.rater)) continue
      const live = pair.kept.filter(({ untilMs }) => untilMs > core.clock.now())
      if (live.length > 0)
        lists.push(live.map(({ task, bytes }) => ({ rater, key: rowKey({ worker, rater }, task), bytes })))
    }
    const all = interleave(lists)
    const taken = { ratings: [] as JsonObject[], raters: new Set<string>(), selected: all.length }
    let left = this.#roomBytes / 4
    for (const { rater, key, bytes } of all) {
      if ((left -= bytes) < 0) break
      const row = await readJson<Row>(core.store, key)
      if (row !== undefined) taken.ratings.push(row.statement)
      taken.raters.add(rater)
      this.#bytes += bytes
    }
    return { ...taken, isShort: taken.raters.size < lists.length }
  }
}
