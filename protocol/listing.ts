import { z } from 'zod'
import { type Json, parseJson } from '../did/json.ts'
import { Shown } from './credential-rule.ts'
import { Price } from './price.ts'
import { AnyObject, Decimal, Did, Name, Time } from './shape.ts'
import { Span } from './terms.ts'

export const DIRECTORY_PROFILE = 'anpnode.directory.v1'
export const REGISTER = 'anpnode.directory.register'
export const WITHDRAW = 'anpnode.directory.withdraw'
export const CHANGES = 'anpnode.directory.changes'

/** No listing lasts longer after its `seq`, so by then a statement has outlived all that came before it. */
export const MAX_LIFETIME_MS = 7 * 86_400_000
export const MAX_LISTED_OFFERS = 64
export const MAX_HOPS = 16
// With these, any entry of a feed passes the lowest limits.envelope and limits.depth that a follower can set.
export const MAX_LISTING_BYTES = 32 * 1024
export const MAX_CARRIED_BYTES = 16 * 1024
const MAX_DEPTH = 12

/** Whether a value is small and shallow enough to be passed on. */
export function fits(json: Json, maxBytes: number): boolean {
  const text = JSON.stringify(json)
  if (Buffer.byteLength(text) > maxBytes) return false
  try {
    parseJson(text, MAX_DEPTH)
    return true
  } catch {
    return false
  }
}

/** What a listing says of one offer. Its schemas come with the terms. */
const ListedOffer = z.object({
  id: Name,
  description: z.string(),
  tags: z.array(z.string()),
  price: Price,
  deadline: Span,
})
export type ListedOffer = z.output<typeof ListedOffer>

const Common = {
  version: z.literal('1'),
  issuer: Did,
  /** When it was made, in milliseconds. Of an agent's listings and withdrawals, the highest stands. */
  seq: Decimal,
  validUntil: Time,
  proof: AnyObject,
}

/** An agent's own word on what it offers. It has one at a time, whichever directories it has joined. */
export const Listing = z.object({
  type: z.literal('Listing'),
  ...Common,
  name: z.string(),
  description: z.string(),
  offers: z.array(ListedOffer).max(MAX_LISTED_OFFERS),
  /** Only those that its operator chose to make public. */
  credentials: Shown,
  /** Where a did:key is reached, which its document cannot say. */
  multiaddrs: z.array(z.string()).max(16).optional(),
})
export type Listing = z.output<typeof Listing>

/** It lasts as long as any listing before it. */
export const Withdrawal = z.object({ type: z.literal('Withdrawal'), ...Common })
export type Withdrawal = z.output<typeof Withdrawal>

export const Registration = z.object({ listing: AnyObject, credentials: Shown })

/** A DID that has ended can sign nothing, so anyone may bring its last document in place of a withdrawal. */
export const Departure = z.object({
  withdrawal: AnyObject.optional(),
  last: AnyObject.optional(),
  credentials: Shown,
})

/** The `seq` that stands at the directory after either. */
export const Standing = z.object({ seq: Decimal })

export const ChangesRequest = z.object({
  feed: z.string().max(64).optional(),
  after: Decimal.optional(),
  max_bytes: Decimal.optional(),
  wait_ms: Decimal.optional(),
  credentials: Shown,
})

export const Changes = z.object({
  feed: z.string().max(64),
  entries: z.array(AnyObject).max(1000),
  next: Decimal,
  more: z.boolean(),
})
export type Changes = z.output<typeof Changes>

export const EntryHead = z.object({ kind: z.string().max(64), id: z.string().max(300) })

/** What a directory has for one DID. It has one of `statement`, `ended` and `dropped`. */
export const ListingEntry = z.object({
  statement: AnyObject.optional(),
  ended: Did.optional(),
  dropped: Did.optional(),
  document: AnyObject.optional(),
  /** The directories that a listing has passed through, from the one that admitted it. */
  path: z.array(z.string().max(32)).optional(),
})
