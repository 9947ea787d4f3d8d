// Reads a peer's spaces: from the peer, so that a revocation holds at once, or else from this node's copy.
import { Refusal } from '../../../did/refusal.ts'
import { RecordsAnswer, type SharedRecord, SyncAnswer } from '../../../protocol/spaces/wire.ts'
import type { Principal } from '../../core/api/operation.ts'
import type { Filter } from '../filter.ts'
import { findLender } from '../grants/held.ts'
import { type Listing, listRecords } from '../listing.ts'
import { type Reading, readCurrent } from '../records.ts'
import { Explanation, type Hit, type Query } from '../search/index.ts'
import { type Space, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { readState } from '../standing.ts'
import type { Source } from '../view.ts'
import {
  type Borrowed,
  findBorrowed,
  findOneBorrowed,
  isDenial,
  isOutage,
  mayDo,
  usingGrants,
  whyNot,
} from './borrowed.ts'
import { callUnder } from './call.ts'

export interface From {
  principal: Principal
  from: string
  space: string | undefined
  asOf?: number | undefined
}

export interface Sourced {
  source: Source
  record: Reading
}

/** Set where a copy stood in for its owner. */
type Degraded = { degraded?: string | undefined }

/** Whatever the peer says of its records' trust, here they are a peer's. */
export function toReading(shared: SharedRecord): Reading {
  const { key, revision, seq, writer, content, superseded_by: later = [] } = shared
  const [createdAt, at] = [Date.parse(shared.created_at), Date.parse(shared.updated_at)]
  const head = { key, revision, state: 'live' as const, seq, at, createdAt }
  const successors = later.map((one) => ({ key: one, fromMs: at }))
  return { key, revision, seq, at, writer, trust: 'peer', content, head, successors }
}

const sourceOf = ({ name, lender }: Borrowed): Source => ({ name, from: lender.did })

async function spacesOf(spaces: Spaces, { principal, from, space, asOf }: From): Promise<Borrowed[]> {
  if (asOf !== undefined) {
    throw new Refusal(
      'invalid_input',
      "a grant covers a peer's records as they are now, and not their history",
      {
        hint: 'Leave out --as-of.',
      },
    )
  }
  return findBorrowed(spaces, await findLender(spaces, principal, from), space, 'read')
}

/** The copy of a space, if one has come whole and this principal's grants still allow it. */
export function copyOf(spaces: Spaces, space: Borrowed): Space | undefined {
  const copy = spaces.copies.of(space.lender.did, space.id)
  const isAllowed = mayDo(spaces, space, 'export')
  return copy?.kind === 'replica' && copy.isWhole && isAllowed ? spaceNamed(copy.name) : undefined
}

/** For what only a copy can answer, such as its hash. */
export async function requireCopy(spaces: Spaces, { principal, from, space }: From): Promise<Space> {
  const source = await findOneBorrowed(spaces, await findLender(spaces, principal, from), space, 'export')
  const copy = copyOf(spaces, source)
  if (copy !== undefined) return copy
  if (!mayDo(spaces, source, 'export')) throw whyNot(spaces, source, 'export')
  throw new Refusal('not_found', `this node has no whole copy of ${source.name}`, {
    hint: 'Make one with "anp-node memory follow".',
  })
}

async function ask<Result>(
  spaces: Spaces,
  space: Borrowed,
  [verb, body]: [string, object],
  fromOwner: (answer: RecordsAnswer) => Result,
  fromCopy: (copy: Space) => Promise<Result>,
): Promise<Result & Degraded> {
  try {
    const exported = mayDo(spaces, space, 'read') ? undefined : copyOf(spaces, space)
    if (exported !== undefined) {
      // With export alone only the copy can answer, but the owner still says whether it may.
      const from = ((await readState(spaces.core.store, exported))?.seq ?? -1) + 1
      await usingGrants(spaces, space, 'export', (row) =>
        callUnder(spaces, row, 'sync', { from }, SyncAnswer),
      )
      return (await fromCopy(exported)) as Result & Degraded
    }
    const answer = await usingGrants(spaces, space, 'read', (row) =>
      callUnder(spaces, row, verb, body, RecordsAnswer),
    )
    return fromOwner(answer) as Result & Degraded
  } catch (error) {
    const copy = isOutage(error) ? copyOf(spaces, space) : undefined
    if (copy === undefined) throw error
    const degraded = `${space.lender.did} cannot be reached, so this is from the copy here`
    return { ...(await fromCopy(copy)), degraded }
  }
}

/** Every record of a peer's has one trust, so that part of a filter is settled here. */
function forPeer({ trusts, ...filter }: Filter): Omit<Filter, 'trusts'> | undefined {
  return trusts?.length && !trusts.includes('peer') ? undefined : filter
}

/** Of several spaces, one that the peer refuses is passed over. With no other, that is the answer. */
async function eachOf<Result>(
  all: Borrowed[],
  read: (space: Borrowed) => Promise<Result>,
): Promise<Result[]> {
  const settled = await Promise.allSettled(all.map(read))
  const results = settled.flatMap((one) => (one.status === 'fulfilled' ? [one.value] : []))
  for (const one of settled) {
    if (one.status === 'fulfilled') continue
    if (!isDenial(one.reason) || results.length === 0) throw one.reason
  }
  return results
}

export async function searchPeer(
  spaces: Spaces,
  from: From,
  query: Query,
): Promise<{ hits: (Hit & Sourced)[]; ranking: 'text' | 'hybrid' } & Degraded> {
  const { text, limit, explain } = query
  const filter = forPeer(query.filter)
  const found = await eachOf(await spacesOf(spaces, from), async (space) => {
    const { hits, ...rest } = await ask(
      spaces,
      space,
      ['search', { query: text, limit, explain, filter }],
      ({ records, ranking = 'text' }) => ({
        ranking,
        hits: records.map(
          (one): Hit => ({
            record: toReading(one),
            score: one.score ?? 0,
            explain: Explanation.safeParse(one.explain).data,
          }),
        ),
      }),
      (copy) => spaces.search.find(copy, query),
    )
    return {
      ...rest,
      hits: filter === undefined ? [] : hits.map((hit) => ({ ...hit, source: sourceOf(space) })),
    }
  })
  const hits = found.flatMap((one) => one.hits).sort((a, b) => b.score - a.score)
  const ranking = found.every((one) => one.ranking === 'hybrid') ? 'hybrid' : 'text'
  return { hits: hits.slice(0, limit), ranking, degraded: found.find((one) => one.degraded)?.degraded }
}

// Enough of a space's id to find it again, in a cursor that stays short whatever its name.
const TAG_LENGTH = 8
const tagOf = ({ id }: Borrowed): string => id.slice(-TAG_LENGTH)

type Page = { found: Sourced[]; next?: string | undefined } & Degraded

/** One space after another. One that the peer refuses is passed over, unless a page was asked for within it. */
export async function listPeer(spaces: Spaces, from: From, listing: Listing): Promise<Page> {
  const all = await spacesOf(spaces, from)
  const [tag, cursor] = listing.cursor?.split('.') ?? []
  const start = tag === undefined ? 0 : all.findIndex((one) => tagOf(one) === tag)
  if (start < 0) {
    const hint = 'List again from the start.'
    if (tag?.length !== TAG_LENGTH) throw new Refusal('invalid_input', 'no page gave this cursor', { hint })
    throw new Refusal('grant_revoked', 'the space that this cursor is in is no longer granted', { hint })
  }
  let denial: Refusal | undefined
  for (const [space, following] of all.map((one, at) => [one, all[at + 1]] as const).slice(start)) {
    try {
      const { next, ...page } = await listBorrowed(spaces, space, { ...listing, cursor })
      return { ...page, next: next === undefined ? following && tagOf(following) : `${tagOf(space)}.${next}` }
    } catch (error) {
      if (!isDenial(error) || cursor !== undefined) throw error
      denial ??= error
    }
  }
  if (start === 0) throw denial as Refusal
  return { found: [] }
}

async function listBorrowed(spaces: Spaces, space: Borrowed, listing: Listing): Promise<Page> {
  const { prefix, all, limit, cursor } = listing
  const filter = forPeer(listing.filter)
  const { records, next, degraded } = await ask(
    spaces,
    space,
    ['list', { filter, prefix, all, limit, cursor }],
    (answer) => ({ records: answer.records.slice(0, limit).map(toReading), next: answer.next }),
    async (copy) => {
      const page = await listRecords(spaces.core, copy, listing)
      return { records: page.found.map(({ record }) => record), next: page.next }
    },
  )
  if (filter === undefined) return { found: [], degraded }
  return { found: records.map((record) => ({ source: sourceOf(space), record })), next, degraded }
}

export function getBorrowed(
  spaces: Spaces,
  space: Borrowed,
  key: string,
): Promise<{ record?: Reading } & Degraded> {
  return ask(
    spaces,
    space,
    ['get', { key }],
    ({ records: [one] }) => ({ record: one?.key === key ? toReading(one) : undefined }),
    async (copy) => ({ record: await readCurrent(spaces.core.store, copy, key) }),
  )
}

/** With this node's edits that are still on their way. */
export async function getPeer(
  spaces: Spaces,
  from: From,
  key: string,
): Promise<Sourced & Degraded & { unsent?: number }> {
  const all = await spacesOf(spaces, from)
  const found = await eachOf(all, async (space) => {
    const { record: theirs, degraded } = await getBorrowed(spaces, space, key)
    const { record, unsent } = await spaces.sender.edits.overlay(space, key, theirs)
    return record === undefined ? [] : [{ source: sourceOf(space), record, degraded, unsent }]
  })
  const [one, another] = found.flat()
  if (one !== undefined && another === undefined) return one
  if (one === undefined) {
    throw new Refusal('not_found', `${all[0]?.lender.did} shares no record ${key}`, {
      hint: 'See "anp-node memory list --from PEER".',
    })
  }
  throw new Refusal('invalid_input', `both ${one.source.name} and ${another?.source.name} have ${key}`, {
    hint: 'Name one with --space.',
  })
}
