import type { Crawled } from '../../../protocol/directory-search.ts'
import type { Listing } from '../../../protocol/listing.ts'
import { CRAWLED_PREFIX, type CrawledRow } from '../crawl/rows.ts'
import { LISTING_PREFIX, type ListingRow } from '../row.ts'

export interface Found {
  agent: Listing | Crawled
  digest: string
  untilMs: number
}

/** A range of the store with an agent in each row. */
export interface Source {
  prefix: string
  /** Nothing, for one that is not to be found whatever the time. */
  read(row: string): Found | undefined
}

export const SIGNED: Source = {
  prefix: LISTING_PREFIX,
  read(text) {
    const { state, statement, digest, untilMs } = JSON.parse(text) as ListingRow
    return state === 'listed' ? { agent: statement as Listing, digest, untilMs } : undefined
  },
}

export const UNSIGNED: Source = { prefix: CRAWLED_PREFIX, read: (text) => JSON.parse(text) as CrawledRow }
