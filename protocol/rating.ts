import { z } from 'zod'
import { parseHostedDid } from '../did/did.ts'
import { hashText } from '../did/digest.ts'
import { DidDocument, keyDocument } from '../did/document.ts'
import type { JsonObject } from '../did/json.ts'
import { keyIdOf } from '../did/proof.ts'
import { Refusal } from '../did/refusal.ts'
import { Shown } from './credential-rule.ts'
import { fits } from './listing.ts'
import { ReceiptStub } from './receipt.ts'
import { matches } from './rules.ts'
import { AnyJson, AnyObject, Decimal, Did, Digest, readShape, Time } from './shape.ts'

export const RATE = 'anpnode.directory.rate'
export const RATINGS = 'anpnode.directory.ratings'

const MAX_RATING_BYTES = 32 * 1024
const MAX_RATING_LIFETIME_MS = 400 * 86_400_000
export const MAX_CARRIED_CREDENTIALS = 4
/** Of one rater's ratings of one worker, only the latest so many are kept or counted. */
export const MAX_PER_RATER = 5
/** For each worker, an answer has so many raters that were asked for by prefix, and as many by group. */
export const MAX_RATERS = 32
export const MAX_WORKERS = 64
export const MAX_PREFIXES = 1024
export const MAX_GROUPS = 256
export const SHORT_PREFIX = 2
export const LONG_PREFIX = 12
const MAX_DOMAIN_DEPTH = 3

/** A requester's word on one task. It carries all that is needed to check it after either party's keys change. */
export const Rating = z.object({
  type: z.literal('Rating'),
  version: z.literal('1'),
  issuer: Did,
  worker: Did,
  score: z.enum(['1', '2', '3', '4', '5']),
  /** When it was made, in milliseconds. Of the ratings of one task, the highest stands. */
  seq: Decimal,
  validUntil: Time,
  /** The receipt's proof, and the digest of the rest of it. */
  receipt: z.object({ proof: AnyObject, digest: Digest }),
  /** Those under which the two signatures were made. A did:key needs none. */
  documents: z.object({ issuer: AnyObject.optional(), worker: AnyObject.optional() }),
  credentials: z.array(AnyJson).max(MAX_CARRIED_CREDENTIALS).optional(),
  proof: AnyObject,
})
export type Rating = z.output<typeof Rating>

export const RateRequest = z.object({ rating: AnyObject, credentials: Shown })

export const RatingsRequest = z.object({
  workers: z.array(Did).min(1).max(MAX_WORKERS),
  /** Prefixes of the hashes of raters' DIDs. */
  raters: z
    .array(z.string().regex(/^[\w-]{2,12}$/))
    .max(MAX_PREFIXES)
    .optional(),
  groups: z
    .array(z.string().regex(/^[\w-]{16}$/))
    .max(MAX_GROUPS)
    .optional(),
  max_bytes: Decimal.optional(),
  credentials: Shown,
})
export type RatingsRequest = z.output<typeof RatingsRequest>

const Page = z.object({
  ratings: z.array(AnyObject).max(2 * MAX_RATERS * MAX_PER_RATER),
  /** How many ratings of the worker the request did not select, and how many it did that there was no room for. */
  others: Decimal,
  left_out: Decimal,
  /** More raters have the prefixes than there is room for. */
  crowded: z.boolean(),
})
export type RatingsPage = z.output<typeof Page>

/** One for each of the first workers, in their order. */
export const RatingsResult = z.object({ items: z.array(Page).min(1).max(MAX_WORKERS) })

/** A document that a rating carries, with the key of it that signed. */
export interface Signatory {
  document: DidDocument
  keyId: string
}

/** A rating whose signatures hold under the documents in it. Whether those are their DIDs' own is still open. */
export interface Checked {
  signed: JsonObject
  rating: Rating
  stub: ReceiptStub
  rater: Signatory
  worker: Signatory
}

export function readRating(signed: JsonObject): Rating {
  return readShape(Rating, signed, 'the rating')
}

export function verifyRating(signed: JsonObject, nowMs: number, aheadMs: number): Checked {
  if (!fits(signed, MAX_RATING_BYTES))
    throw new Refusal('too_large', 'the rating is larger than 32KiB, or deeper than 12 levels')
  const rating = readRating(signed)
  const { issuer, worker, receipt, documents } = rating
  const untilMs = Date.parse(rating.validUntil)
  if (untilMs <= nowMs) throw new Refusal('expired', `the rating expired at ${rating.validUntil}`)
  if (Number(rating.seq) > nowMs + aheadMs)
    throw new Refusal('clock_skew', 'the rating is dated in the future')
  if (untilMs > Number(rating.seq) + MAX_RATING_LIFETIME_MS)
    throw new Refusal('invalid_input', 'a rating may last 400 days at most')

  const rater = { document: readCarried(issuer, documents.issuer), keyId: keyIdOf(signed) }
  rater.document.verify(signed, 'the rating')
  const stub = readShape(ReceiptStub, receipt.proof.taskReceipt, "the receipt's stub", 'bad_signature')
  if (worker === issuer || worker === stub.requester)
    throw new Refusal('invalid_input', 'a worker cannot rate itself')
  const document = readCarried(worker, documents.worker)
  const hidden = Buffer.from(receipt.digest.slice('sha-256:'.length), 'base64url')
  // The signing input is the hash of the proof's options and then that of the receipt, which is all we have of it.
  document.verify({ proof: receipt.proof }, 'the receipt', (key, signature, input) =>
    key.verify(signature, Buffer.concat([input.subarray(0, 32), hidden])),
  )
  return { signed, rating, stub, rater, worker: { document, keyId: keyIdOf(receipt) } }
}

function readCarried(did: string, json: JsonObject | undefined): DidDocument {
  try {
    return new DidDocument(did, did.startsWith('did:key:') ? keyDocument(did) : (json ?? null))
  } catch (error) {
    // Unlike a look-up that failed, this will be no better later.
    throw error instanceof Refusal ? new Refusal('bad_signature', error.message) : error
  }
}

export const credentialGroup = (type: string, issuer: string): string =>
  hashText(`credential:${type}@${issuer}`).slice(0, 16)

/** The group that has everyone whom a domain rule covers. It leaves out the port, and a long path's end. */
export function domainGroup(rule: string): string {
  const [host = '', ...path] = rule.slice('domain:'.length).split('/')
  const place = [host.replace(/:.*/, ''), ...path.slice(0, MAX_DOMAIN_DEPTH)].join('/')
  return hashText(`domain:${place}`).slice(0, 16)
}

export function domainGroupsOf(did: string): string[] {
  const hosted = parseHostedDid(did)
  if (hosted === undefined) return []
  const segments = hosted.segments.map(decodeURIComponent)
  const rules = Array.from({ length: segments.length + 1 }, (_, depth) =>
    [`domain:${hosted.host}`, ...segments.slice(0, depth)].join('/'),
  )
  return [...new Set(rules.filter((rule) => matches(rule, did)).map(domainGroup))]
}
