import { pages } from '../../core/store/store.ts'
import type { Facts } from '../../core/work.ts'
import { finishErasing } from '../forget.ts'
import { countKey } from '../reviews.ts'
import { contentPrefix, type Space, spaceNamed, stateKey } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import type { Turn } from '../turn.ts'
import type { Copy } from './copies.ts'

/** Each range that holds something of one space. A vector is made only while its revision is there, so it goes last. */
export const RANGES: string[] = [
  'record-content',
  'record',
  'record-order',
  'record-twin',
  'record-conflict',
  'record-superseded',
  'record-expiry',
  'record-past',
  'record-forgotten',
  'commit',
  'commit-seq',
  'proposal',
  'import-origin',
  'space-effect',
  'space-grant',
  'space-revoked',
  'space-document',
  'space-document-seen',
  'grant-distrust',
  'artifact-want',
  'artifact-listed',
  'vector',
]

/** Closes a copy in one write, after which a crash can only delay the rest. The turn must be alone. */
export async function beginErasing(
  { table, copies, reviews }: Spaces,
  turn: Turn,
  copy: Copy,
  fault: NonNullable<Copy['fault']>,
  facts: Facts = {},
): Promise<void> {
  const { work, space } = turn
  for await (const review of reviews.all(space)) await reviews.close(turn, review, 'rejected')
  for (const key of [table.keyOf(space.name), stateKey(space), countKey(space)]) work.delete(key)
  copies.save(work, { ...copy, kind: 'erasing', fault })
  work.audit('copy.erasing', { space: space.name, peer: copy.owner, code: fault.code, ...facts })
}

/** Resolves once nothing of the copy is in any file, and its name is free. */
export async function erase(spaces: Spaces, { name, owner, fault }: Copy): Promise<void> {
  const { core, copies, search, artifacts, purger } = spaces
  const space: Space = spaceNamed(name)
  search.drop(space)
  await spaces.stocker.halt(name)
  for (const range of RANGES) {
    for await (const page of pages(core.store, { prefix: `${range}/${space.sid}/` }))
      await core.store.commit({ delete: page.map(([key]) => key) })
  }
  await artifacts.releaseAll(space)
  await core.transact((work) => purger.note(work, new Set([contentPrefix(space), `vector/${space.sid}/`])))
  await finishErasing(spaces, space)
  await core.transact((work) => {
    work.delete(copies.table.keyOf(name))
    work.audit('copy.erased', { space: name, peer: owner, code: fault?.code })
    work.event('copy.erased', { space: name, code: fault?.code })
  })
}
