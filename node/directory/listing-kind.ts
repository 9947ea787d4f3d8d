import { hashText } from '../../did/digest.ts'
import { isObject, type JsonObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { ListingEntry, MAX_HOPS } from '../../protocol/listing.ts'
import { readShape } from '../../protocol/shape.ts'
import { readJson } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'
import type { Directory } from './directory.ts'
import type { Apply, Kind, Source } from './feed.ts'
import { bestRoute, end, putRow, reroute, rowOf } from './listings.ts'
import { LISTING_PREFIX, type ListingRow, listingKey } from './row.ts'
import { checkEnded, readSaid, supersedes } from './statement.ts'

/** How a directory is named in paths, and as a source in rows. */
export const hopOf = (did: string): string => hashText(did).slice(0, 16)

/**
 * Listings in the feed. Each carries the path that it came by, so one that its directory has dropped cannot be kept
 * alive by its own echo round a ring, while one that another directory still vouches for stays.
 */
export function listingKind(directory: Directory): Kind {
  const { core } = directory
  // Its first DID, so that a succession does not hide it from itself.
  const own = hopOf(core.lineage.first(core.self.did))

  function read(text: string): JsonObject {
    const row = JSON.parse(text) as ListingRow
    const { did, state, statement, document } = row
    if (state === 'dropped') return { dropped: did }
    const path = state === 'listed' ? [...(bestRoute(row) ?? []), own] : undefined
    return { ended: state === 'ended' ? did : undefined, statement, document, path } as JsonObject
  }

  async function check(json: JsonObject, source: Source): Promise<Apply> {
    const { statement, ended, dropped, document, path = [] } = readShape(ListingEntry, json, 'the entry')
    const from = hopOf(source.did)
    if (dropped !== undefined)
      return async (work) => reroute(directory, work, await work.get(listingKey(dropped)), from)
    if (ended !== undefined) {
      const last = await checkEnded(core, ended, document, source.mayLookUp)
      return (work) => end(directory, work, ended, last, from)
    }
    if (statement === undefined) throw new Refusal('invalid_input', 'the entry holds no statement')

    const said = readSaid(core, statement, statement.type !== 'Withdrawal')
    const route = path.includes(own) || path.length >= MAX_HOPS ? undefined : path
    // In a ring, every statement comes back, and need not be verified again.
    const isHeld = (await readJson<ListingRow>(core.store, listingKey(said.did)))?.digest === said.digest
    const signer = isHeld ? undefined : await source.verify(said.did, statement, 'the statement', document)
    return async (work) => {
      const before = await work.get<ListingRow>(listingKey(said.did))
      if (before?.digest === said.digest) return reroute(directory, work, before, from, route)
      if (signer === undefined || (before !== undefined && !supersedes(said, signer, before))) return
      const row = rowOf(said, signer, before, from)
      if (said.isListing) {
        if (route === undefined) return
        row.routes[from] = route
      }
      await putRow(directory, work, before, row)
    }
  }

  /** A did:web that leaves and shuts down cannot be looked up, but its directory has stopped vouching for it. */
  async function concede(work: Work, { statement, ended }: JsonObject, source: string): Promise<void> {
    const did = isObject(statement) && statement.type === 'Withdrawal' ? statement.issuer : ended
    if (typeof did === 'string')
      await reroute(directory, work, await work.get(listingKey(did)), hopOf(source))
  }

  return { name: 'listing', prefix: LISTING_PREFIX, read, check, concede }
}
