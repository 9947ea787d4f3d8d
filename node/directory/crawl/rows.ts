import { hashText } from '../../../did/digest.ts'
import type { Crawled } from '../../../protocol/directory-search.ts'

export const SITE_PREFIX = 'crawl/'
export const CRAWLED_PREFIX = 'crawled/'

/** A domain that the operator named. */
export interface Site {
  /** Of its first page. */
  url: string
  addedAtMs: number
  /** When its last crawl ended. There is none while the operator wants a new one. */
  triedAtMs?: number | undefined
  /** When its pages were last read to their end, or to a limit. */
  readAtMs?: number | undefined
  /** Crawls in a row that broke off. */
  failures: number
  agents: number
  /** Why the last crawl broke off, or which limit ended it. */
  trouble?: { code: string; message: string; hint?: string | undefined } | undefined
  skipped: number
  /** Why, for the first few. */
  reasons: string[]
}

export interface CrawledRow {
  agent: Crawled
  digest: string
  /** When it goes stale, unless it is read again. */
  untilMs: number
}

export const crawledPrefix = (site: string): string => `${CRAWLED_PREFIX}${hashText(site)}/`
export const crawledKey = (site: string, url: string): string => crawledPrefix(site) + hashText(url)
