import { z } from 'zod'
import { Shown } from './credential-rule.ts'
import { Price } from './price.ts'
import { AnyObject, Decimal, Did, Name, Time } from './shape.ts'
import { Span } from './terms.ts'

export const DIRECTORY_PROFILE = 'anpnode.directory.v1'

/** What a listing says of one offer. Its schemas come with the terms. */
export const ListedOffer = z.object({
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
  /** Of an agent's listings and withdrawals, the highest stands. */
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
  offers: z.array(ListedOffer),
  /** Only those that its operator chose to make public. */
  credentials: Shown,
  /** Where a did:key is reached, which its document cannot say. */
  multiaddrs: z.array(z.string()).optional(),
})
export type Listing = z.output<typeof Listing>

/** It lasts as long as any listing before it. */
export const Withdrawal = z.object({ type: z.literal('Withdrawal'), ...Common })
export type Withdrawal = z.output<typeof Withdrawal>
