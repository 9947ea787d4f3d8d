import { digestOf } from '../../did/digest.ts'
import { DidDocument } from '../../did/document.ts'
import { isObject, type Json, type JsonObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { readLastDocument } from '../../did/succession.ts'
import { parseTime } from '../../did/time.ts'
import { fits, Listing, MAX_LIFETIME_MS, MAX_LISTING_BYTES, Withdrawal } from '../../protocol/listing.ts'
import { readShape } from '../../protocol/shape.ts'
import type { Core } from '../core/core.ts'
import type { ListingRow } from './row.ts'
import { needsLookUp } from './signers.ts'

/** A listing or a withdrawal that is well formed. Its signature is another matter. */
export interface Said {
  did: string
  isListing: boolean
  seq: number
  untilMs: number
  statement: JsonObject
  digest: string
}

export function readSaid({ clock, settings }: Core, statement: JsonObject, isListing: boolean): Said {
  const what = isListing ? 'the listing' : 'the withdrawal'
  if (!fits(statement, MAX_LISTING_BYTES))
    throw new Refusal('too_large', `${what} is larger than 32KiB, or nested more than 12 deep`)
  const read = readShape(isListing ? Listing : Withdrawal, statement, what)
  const seq = Number(read.seq)
  const untilMs = parseTime(read.validUntil) as number
  // One from the future would stand against all that its issuer says until then.
  if (seq > clock.now() + settings.limits.clockAhead)
    throw new Refusal('clock_skew', `the seq of ${what} is a time in the future; check both clocks`)
  if (untilMs > seq + MAX_LIFETIME_MS)
    throw new Refusal('invalid_input', `${what} lasts more than 7 days after its seq, a time in milliseconds`)
  if (seq + MAX_LIFETIME_MS <= clock.now()) throw new Refusal('expired', `${what} is more than 7 days old`)
  return { did: read.issuer, isListing, seq, untilMs, statement, digest: digestOf(statement) }
}

export const dateOf = (document: JsonObject | undefined): number =>
  (isObject(document?.proof) && parseTime(document.proof.created)) || 0

function holds(document: DidDocument, statement: JsonObject): boolean {
  try {
    document.verify(statement, 'it')
    return true
  } catch {
    return false
  }
}

/** Whether another statement, which `signer` verifies, takes the place of the one in the row. */
export function supersedes(said: Said, signer: DidDocument, row: ListingRow): boolean {
  // Only a name can be taken up again after it has ended.
  if (row.statement === undefined) return !signer.selfCertified && said.seq > row.seq
  // Whoever stole a key that has since been retired must not outbid its owner.
  const [heldAtMs, signedAtMs] = [dateOf(row.document), signer.signedAtMs ?? 0]
  if (heldAtMs > signedAtMs && !holds(new DidDocument(row.did, row.document ?? null), said.statement))
    return false
  if ((signedAtMs > heldAtMs || !signer.selfCertified) && !holds(signer, row.statement)) return true
  if (said.seq !== row.seq) return said.seq > row.seq
  const wasListing = row.state !== 'withdrawn'
  return said.isListing === wasListing ? said.digest > row.digest : wasListing
}

/** Refuses unless the DID has ended. Returns its last document, if that proves it to anyone. */
export async function checkEnded(
  { documents }: Core,
  did: string,
  last: Json | undefined,
  mayLookUp: boolean,
): Promise<JsonObject | undefined> {
  if (did.startsWith('did:key:')) throw new Refusal('invalid_input', 'a did:key never ends')
  let document: DidDocument | undefined
  try {
    document = last === undefined ? undefined : readLastDocument(did, last)
  } catch (error) {
    throw error instanceof Refusal ? new Refusal('bad_signature', error.message) : error
  }
  if (document?.selfCertified) return document.json
  if (!mayLookUp) throw needsLookUp(did)
  documents.doubt(did)
  try {
    await documents.resolve(did)
  } catch (error) {
    if (error instanceof Refusal && ['gone', 'did_superseded'].includes(error.code)) return undefined
    throw error
  }
  throw new Refusal('did_unresolvable', `${did} is still served as a DID in use`)
}
