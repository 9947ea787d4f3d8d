import { hashText } from '../../did/digest.ts'
import type { DidDocument } from '../../did/document.ts'
import type { JsonObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { fits, MAX_CARRIED_BYTES, MAX_LIFETIME_MS } from '../../protocol/listing.ts'
import { pages, sortable } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'
import type { Directory } from './directory.ts'
import { type ListingRow, listingKey, memberKey } from './row.ts'
import { carriable } from './signers.ts'
import { dateOf, type Said } from './statement.ts'

const DUE_PREFIX = 'listing-due/'
const dueKey = ({ did, keepUntilMs }: ListingRow): string =>
  `${DUE_PREFIX}${sortable(keepUntilMs)}/${hashText(did)}`
const countKey = (pool: string): string => `listing-count/${pool}`

/** The shortest way by which the listing came. */
export const bestRoute = ({ routes }: ListingRow): string[] | undefined =>
  Object.values(routes).sort((a, b) => a.length - b.length)[0]

/** All of a row that followers are told. */
const outline = (row: ListingRow | undefined): string =>
  row === undefined || row.state === 'dropped' ? '' : [row.state, row.digest, bestRoute(row)].join()

export function stateOf({ access }: Directory, row: ListingRow): ListingRow['state'] {
  if (row.state === 'withdrawn' || row.state === 'ended') return row.state
  return bestRoute(row) === undefined || access.isBarred(row.did) ? 'dropped' : 'listed'
}

/** The one way by which a row is written. If its pool is full, it refuses before it has written anything. */
export async function putRow(
  directory: Directory,
  work: Work,
  before: ListingRow | undefined,
  given: ListingRow,
): Promise<void> {
  const row = { ...given, state: stateOf(directory, given) }
  if (row.pool !== before?.pool) {
    const most = BigInt(directory.core.settings.directory.listings)
    if ((await work.peekTally(countKey(row.pool))) >= most)
      throw new Refusal('too_large', `this directory is full, with ${most} listings (directory.listings)`)
    work.tally(countKey(row.pool), 1n, most)
    if (before === undefined) work.putText(dueKey(row), row.did)
    else work.tally(countKey(before.pool), -1n)
  }
  work.put(listingKey(row.did), row)
  if (outline(row) !== outline(before)) directory.feed.bump(work, listingKey(row.did))
}

/** The row of a statement that supersedes `before`. Nobody vouches for it yet. */
export function rowOf(
  said: Said,
  signer: DidDocument,
  before: ListingRow | undefined,
  pool: string,
): ListingRow {
  const { did, seq, untilMs, statement, digest, isListing } = said
  const document = dateOf(before?.document) > (signer.signedAtMs ?? 0) ? before?.document : carriable(signer)
  const keepUntilMs = Math.max(before?.keepUntilMs ?? 0, seq + MAX_LIFETIME_MS)
  const state = isListing ? 'dropped' : 'withdrawn'
  return {
    did,
    state,
    seq,
    untilMs,
    statement,
    digest,
    document,
    routes: {},
    pool: before?.pool ?? pool,
    keepUntilMs,
  }
}

/** Sets the way by which a source offers the row's listing, or without `path`, that it no longer does. */
export async function reroute(
  directory: Directory,
  work: Work,
  row: ListingRow | undefined,
  source: string,
  path?: string[],
): Promise<void> {
  if (row === undefined || row.state === 'withdrawn' || row.state === 'ended') return
  if (row.routes[source]?.join() === path?.join()) return
  const { [source]: _was, ...others } = row.routes
  await putRow(directory, work, row, { ...row, routes: path ? { ...row.routes, [source]: path } : others })
}

/** For a DID that has been shown to have ended. */
export async function end(
  directory: Directory,
  work: Work,
  did: string,
  last: JsonObject | undefined,
  pool: string,
): Promise<void> {
  const before = await work.get<ListingRow>(listingKey(did))
  if (before?.state === 'ended') return
  await putRow(directory, work, before, {
    did,
    state: 'ended',
    seq: work.now,
    untilMs: 0,
    digest: '',
    document: last && fits(last, MAX_CARRIED_BYTES) ? last : undefined,
    routes: {},
    pool: before?.pool ?? pool,
    keepUntilMs: work.now + MAX_LIFETIME_MS,
  })
  work.delete(memberKey(did))
}

/** A renewal leaves a row's place in the queue alone, so most that come due here are only put back. */
export async function pruneListings({ core, feed }: Directory, nowMs: number): Promise<void> {
  for await (const page of pages(core.store, { prefix: DUE_PREFIX, before: DUE_PREFIX + sortable(nowMs) })) {
    if (core.jobs.signal.aborted) return
    await core.transact(async (work) => {
      for (const [key, did] of page) {
        const row = await work.get<ListingRow>(listingKey(did))
        work.delete(key)
        if (row === undefined) continue
        if (row.keepUntilMs >= nowMs) {
          work.putText(dueKey(row), did)
          continue
        }
        work.delete(listingKey(did))
        work.delete(memberKey(did))
        work.tally(countKey(row.pool), -1n)
        feed.forget(work, listingKey(did))
      }
    })
  }
}
