import { z } from 'zod'
import { Asks, Shown } from './credential-rule.ts'
import { Price } from './price.ts'
import { AnyObject, Decimal, Did, Name } from './shape.ts'

export const SEARCH = 'anpnode.directory.search'

/** The body of `anpnode.directory.search`. Every filter that is given must hold. */
export const SearchRequest = z.object({
  text: z.string().max(1000).optional(),
  capability: Name.optional(),
  tags: z.array(z.string().max(200)).max(16).optional(),
  max_price: Price.optional(),
  /** For each, the listing shows a credential that claims to meet it. */
  required: Asks.optional(),
  /** Rules that name a DID or a domain. Each must cover the agent. */
  agents: z.array(z.string().max(500)).max(8).optional(),
  limit: Decimal.optional(),
  max_bytes: Decimal.optional(),
  cursor: z.string().max(300).optional(),
  /** The caller's own, for a directory that not everyone may read. */
  credentials: Shown,
})
export type SearchRequest = z.output<typeof SearchRequest>

/** An agent that a directory found by crawling. All of it is the directory's word. */
export const Crawled = z.object({
  /** Of its description. */
  url: z.string(),
  did: Did.optional(),
  name: z.string(),
  description: z.string(),
  capabilities: z.array(z.object({ id: z.string(), description: z.string() })),
})
export type Crawled = z.output<typeof Crawled>

/** One agent, with either its signed listing or what was crawled, and those of its capabilities that match. */
export const SearchHit = z.object({
  listing: AnyObject.optional(),
  unsigned: Crawled.optional(),
  capabilities: z.array(z.string()),
})
export type SearchHit = z.output<typeof SearchHit>

/** Best first. */
export const SearchResult = z.object({ items: z.array(SearchHit), next: z.string().optional() })
export type SearchResult = z.output<typeof SearchResult>
