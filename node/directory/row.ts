import { hashText } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'

export const LISTING_PREFIX = 'listing/'
export const MEMBER_PREFIX = 'directory-member/'

/** The route of a listing that its issuer brought here itself. */
export const DIRECT = 'member'

/** All that a directory knows of one DID's listing. */
export interface ListingRow {
  did: string
  /** `dropped` is a listing that nobody vouches for, or that is barred here. `ended` is a DID that is no more. */
  state: 'listed' | 'withdrawn' | 'dropped' | 'ended'
  seq: number
  /** When the listing expires. Nothing is written then. */
  untilMs: number
  /** The listing or withdrawal, as it was signed. */
  statement?: JsonObject | undefined
  digest: string
  /** The issuer's latest document, where that proves itself. */
  document?: JsonObject | undefined
  /** For each source that offers this very listing, the directories that it has passed through. */
  routes: Record<string, string[]>
  /** Whose share of `directory.listings` the row takes. */
  pool: string
  keepUntilMs: number
}

/** One who registered here itself. */
export interface Member {
  did: string
  /** These three are of the listing that it last brought. */
  seq: number
  digest: string
  untilMs: number
  joinedAtMs: number
  /** The credential that admitted it, if it needed one. */
  voucher?: JsonObject | string | undefined
  /** Why it is not admitted just now. */
  lapse?: string | undefined
}

export const listingKey = (did: string): string => LISTING_PREFIX + hashText(did)
export const memberKey = (did: string): string => MEMBER_PREFIX + hashText(did)

export const isLive = ({ state, untilMs }: Pick<ListingRow, 'state' | 'untilMs'>, nowMs: number): boolean =>
  state === 'listed' && untilMs > nowMs
