// What a restore does to spaces: all that was forgotten, revoked or handed over since the backup stays so.
import { hashText } from '../../did/digest.ts'
import type { SpaceState } from '../../protocol/spaces/state.ts'
import { OPERATOR } from '../core/api/tokens.ts'
import { pages, type Reader, type Store } from '../core/store/store.ts'
import {
  endGrant,
  finishErasing,
  forget,
  forgottenPrefix,
  type Head,
  headPrefix,
  isWrittenHere,
  RANGES,
  readCandidate,
  readForgottenIn,
  readHead,
  readState,
  type Space,
  type SpaceRow,
  type Spaces,
  spaceNamed,
  stateKey,
  sweepGrants,
} from '../spaces/index.ts'
import { copyRange } from './carry-over.ts'
import { clear } from './content.ts'

async function rowsOf<Row>(from: Reader, prefix: string): Promise<Row[]> {
  const rows: Row[] = []
  for await (const page of pages(from, { prefix }))
    for (const [, text] of page) rows.push(JSON.parse(text) as Row)
  return rows
}

/**
 * A space that another node writes is taken whole from the later store, or dropped if that had erased it. This node
 * can forget nothing in one, and must not write again to one that it has handed over.
 */
export async function takeOthers(
  later: Reader,
  restored: Store,
  isOwn: (state: SpaceState) => boolean,
): Promise<void> {
  const names = new Set<string>()
  for (const prefix of ['space/', 'space-copy/'])
    for (const { name } of await rowsOf<{ name: string }>(restored, prefix)) names.add(name)
  for (const space of [...names].map(spaceNamed)) {
    const [then, now] = [await readState(restored, space), await readState(later, space)]
    if (then !== undefined && isOwn(then) && (now === undefined || isOwn(now))) continue
    await release(later, restored, space)
    const rows = ['space/', 'space-copy/', 'handoff-source/'].map((table) => table + hashText(space.name))
    const ranges = [...RANGES, 'artifact'].map((range) => `${range}/${space.sid}/`)
    for (const prefix of [...ranges, ...rows, stateKey(space)]) {
      await clear(restored, prefix)
      await copyRange(later, restored, prefix)
    }
  }
  await clear(restored, 'handoff-target/')
  await copyRange(later, restored, 'handoff-target/')
}

/** Makes the bytes that only the backup has due for erasing. */
async function release(later: Reader, restored: Store, { sid }: Space): Promise<void> {
  for await (const page of pages(restored, { prefix: `artifact/${sid}/` })) {
    for (const [key, text] of page) {
      const idle = key.replace('artifact/', 'artifact-idle/')
      const { size } = JSON.parse(text) as { size: number }
      const value = (await later.get(key)) === undefined ? JSON.stringify({ size }) : await later.get(idle)
      await restored.commit(value === undefined ? { delete: [idle] } : { put: [[idle, value]] })
    }
  }
}

/** Returns how many records it forgot. A key that the backup never had is barred too. */
export async function forgetAgain(spaces: Spaces, later: Reader): Promise<number> {
  const { core, table, reviews, copies } = spaces
  let count = 0
  for (const row of await rowsOf<SpaceRow>(later, 'space/')) {
    const space = spaceNamed(row.name)
    const state = await readState(core.store, space)
    const isOwn = (one: SpaceState | undefined): boolean => isWrittenHere(core, one)
    if (
      !isOwn(await readState(later, space)) ||
      (state !== undefined && !isOwn(state)) ||
      copies.get(row.name)
    )
      continue
    const keys: string[] = []
    for await (const page of pages(later, { prefix: headPrefix(space) })) {
      for (const { key, state: now } of page.map(([, text]) => JSON.parse(text) as Head)) {
        const then = now === 'forgotten' ? await readHead(core.store, space, key) : undefined
        if (now === 'forgotten' && then?.state !== 'forgotten') keys.push(key)
        if (then !== undefined && then.state !== 'forgotten') count++
      }
    }
    // A candidate that was forgotten leaves no tombstone, only its fingerprint.
    const ids: string[] = []
    for await (const review of reviews.all(space)) {
      if ((await later.get(`review/${review.id}`)) !== undefined) continue
      for (const { key } of review.changes) {
        const content = await readCandidate(core.store, review, key)
        if (content !== undefined && (await readForgottenIn(later, row, content))) ids.push(review.id)
      }
    }
    await forget(spaces, space, { keys, reviews: ids, reason: 'user_request', principal: OPERATOR })
    if (table.get(row.name) === undefined) continue
    await copyRange(later, core.store, forgottenPrefix(space))
    await copyRange(later, core.store, `grant-distrust/${space.sid}/`)
    await core.transact(async (work) => {
      const own = (await work.get<SpaceRow>(table.keyOf(row.name))) as SpaceRow
      const inherited = new Set([...(own.inherited ?? []), row.secret, ...(row.inherited ?? [])])
      inherited.delete(own.secret)
      if (inherited.size > 0) work.put(table.keyOf(row.name), { ...own, inherited: [...inherited] })
    })
  }
  for (const { name } of table.all()) await finishErasing(spaces, spaceNamed(name))
  await spaces.artifacts.orphans(undefined, true)
  return count
}

/** Ends each grant that the later store does not have in force. Returns how many. */
export async function revokeAgain(spaces: Spaces, later: Reader): Promise<number> {
  const { core, grants } = spaces
  let count = 0
  for (const { id, role, ended } of grants.all()) {
    const now = await grants.read(later, id)
    if (ended !== undefined || (now !== undefined && now.ended === undefined)) continue
    const cause = {
      reason: now?.ended?.reason ?? 'it had ended before the restore',
      isDue: role === 'given' || undefined,
    }
    await core.transact((work) =>
      endGrant(spaces, work, id, { ...cause, code: now?.ended?.code ?? 'grant_revoked' }),
    )
    count++
  }
  await sweepGrants(spaces, false)
  return count
}
