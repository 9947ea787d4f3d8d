import { z } from 'zod'
import { quote, Refusal } from '../../../did/refusal.ts'
import { CHANGES } from '../../../protocol/listing.ts'
import type { Principal } from '../../core/api/operation.ts'
import type { Directory } from '../directory.ts'
import type { Follow } from '../following.ts'
import type { Link } from '../link.ts'
import type { Joined } from '../member/memberships.ts'
import { explain } from '../trouble.ts'

const MAX_DIRECTORIES = 64

export const DirectoryView = z.object({
  did: z.string(),
  name: z.string().optional().describe('Its name, if it is a saved peer'),
  relation: z.enum(['joined', 'followed']),
  state: z
    .enum(['listed', 'search-only', 'leaving', 'left', 'following', 'catching-up', 'waiting', 'failing'])
    .describe('One that is waiting has not answered yet. One that is leaving has yet to take the withdrawal'),
  since: z.string(),
  validUntil: z.string().optional().describe('When the listing that it holds expires, unless it is renewed'),
  unverified: z.number().optional().describe('Entries whose signers have yet to be looked up'),
  refused: z.number().optional().describe('Entries that were forged, malformed or over a limit'),
  error: z.object({ code: z.string(), message: z.string(), hint: z.string().optional() }).optional(),
})
export type DirectoryView = z.output<typeof DirectoryView>

function common(
  directory: Directory,
  did: string,
  link?: Link,
): Pick<DirectoryView, 'did' | 'name' | 'error'> {
  const fault = link?.fault && explain(directory, did, link.fault)
  return {
    did: directory.core.lineage.latest(did),
    name: directory.identity.peers.nameOf(did),
    error: fault && { code: fault.code, message: fault.message, hint: fault.hint },
  }
}

export function viewOfJoined(directory: Directory, { did, use, listedAs, joinedAt }: Joined): DirectoryView {
  const { links, held } = directory.memberships
  const view = common(directory, did, listedAs === undefined ? undefined : links.get(did))
  const validUntil = use === 'listed' ? held.get(did)?.validUntil : undefined
  let state: DirectoryView['state'] = view.error ? 'failing' : validUntil ? 'listed' : 'waiting'
  if (use !== 'listed') state = listedAs ? 'leaving' : use === 'search' ? 'search-only' : 'left'
  return { ...view, relation: 'joined', state, since: joinedAt, validUntil }
}

export function viewOfFollow(
  directory: Directory,
  { did, addedAt, isBehind, skipped }: Follow,
): DirectoryView {
  const { links, parked } = directory.following
  const link = links.get(did)
  const progress = isBehind ? 'catching-up' : 'following'
  return {
    ...common(directory, did, link),
    relation: 'followed',
    state: link?.fault ? 'failing' : link?.hasAnswered ? progress : 'waiting',
    since: addedAt,
    unverified: parked.countOf(did),
    refused: skipped?.count ?? 0,
  }
}

/** Refuses unless there is a directory that this node may read. */
export async function probe(directory: Directory, did: string): Promise<void> {
  await directory.identity.announce()
  await directory.ask(did, CHANGES, { max_bytes: '0' }).catch((error: unknown) => {
    throw error instanceof Refusal ? explain(directory, did, error) : error
  })
}

export function checkRoom(count: number): void {
  if (count < MAX_DIRECTORIES) return
  throw new Refusal('too_large', `a node joins at most ${MAX_DIRECTORIES} directories, and follows as many`, {
    hint: 'See "anp-node directory list", and let one go.',
  })
}

/** The row that a PEER names. The address that it was given by needs no look-up, since its node may be down. */
export async function findNamed<Row extends { did: string; address: string }>(
  { identity: { peers }, core }: Directory,
  rows: Row[],
  peer: string,
  principal: Principal,
  absence: string,
): Promise<Row> {
  const address = peers.addressOf(peer)
  const hint = 'See "anp-node directory list", which gives each one\'s DID.'
  const did =
    rows.find((row) => row.address === address)?.did ??
    (await peers.resolve(peer, principal).catch((error: unknown) => {
      throw error instanceof Refusal ? new Refusal(error.code, error.message, { hint }) : error
    }))
  const row = rows.find((one) => core.lineage.same(one.did, did))
  if (row !== undefined) return row
  throw new Refusal('not_found', `this node ${absence} ${quote(peer, 200)}`, { hint })
}
