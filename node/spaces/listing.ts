import type { Core } from '../core/core.ts'
import { pages } from '../core/store/store.ts'
import { type Filter, matchesFilter } from './filter.ts'
import { type Head, type Reading, readCurrent, readInForce } from './records.ts'
import { headPrefix, orderPrefix, type Space } from './space.ts'

// A page ends early rather than look through more records than this for a rare match.
const MAX_SCANNED = 20_000

export interface Listing {
  filter: Filter
  /** Of the key. */
  prefix: string
  /** Also those that are not in force. */
  all: boolean
  asOf?: number | undefined
  limit: number
  cursor?: string | undefined
  /** A page ends once it has passed this. */
  maxBytes: number
  takes?: (record: Reading) => boolean
}

/** One page of records, the latest changed first. Each one's place is the cursor for what follows it. */
export async function listRecords(
  { store, clock }: Core,
  space: Space,
  { filter, prefix: wanted, all, asOf, limit, cursor, maxBytes, takes }: Listing,
): Promise<{ found: { record: Reading; place: string }[]; next?: string | undefined }> {
  // Only the heads also know the records that have been removed since.
  const prefix = asOf === undefined ? orderPrefix(space) : headPrefix(space)
  const found: { record: Reading; place: string }[] = []
  let [bytes, scanned] = [0, 0]
  let next: string | undefined
  for await (const page of pages(store, { prefix, reverse: true, before: cursor && prefix + cursor })) {
    for (const [place, value] of page) {
      if (found.length >= limit || bytes > maxBytes || scanned++ >= MAX_SCANNED) return { found, next }
      next = place.slice(prefix.length)
      const key = asOf === undefined ? value : (JSON.parse(value) as Head).key
      if (!key.startsWith(wanted)) continue
      const record = await (all && asOf === undefined
        ? readCurrent(store, space, key)
        : readInForce(store, space, key, clock.now(), asOf))
      if (record === undefined || !matchesFilter(filter, record) || takes?.(record) === false) continue
      found.push({ record, place: next })
      bytes += JSON.stringify(record.content).length
    }
  }
  return { found }
}
