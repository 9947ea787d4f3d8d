import type { z } from 'zod'
import { formatSize } from '../../../config/units.ts'
import { isObject, parseJson } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { readShape } from '../../../protocol/shape.ts'
import { broken } from '../../../protocol/spaces/recheck.ts'
import { PartAnswer, SyncAnswer, type SyncBody, SyncMark } from '../../../protocol/spaces/wire.ts'
import type { Core } from '../../core/core.ts'
import type { Copy } from './copies.ts'

export type Cursor = Pick<SyncBody, 'from' | 'owed'>

/** Calls `anpnode.space.sync` under a grant or a handoff. */
export type Ask = <Answer extends z.ZodType>(
  body: Partial<SyncBody>,
  shape: Answer,
) => Promise<z.output<Answer>>

/** A page whose mark holds. Its commits and records are still to be checked. */
export interface Fetched extends Omit<SyncAnswer, 'mark'> {
  cursor: Cursor
  mark: SyncMark
}

const MAX_COMMIT_BYTES = 64 * 2 ** 20

export const nextOf = ({ mark, owed }: Fetched): Cursor => ({ from: mark.seq + 1, owed })
export const isLast = ({ mark, owed }: Fetched): boolean => mark.seq >= mark.latest && owed === undefined

export async function fetchPage(
  core: Core,
  copy: Copy,
  ask: Ask,
  cursor: Cursor,
  more: Partial<SyncBody>,
): Promise<Fetched> {
  const { documents, lineage, settings } = core
  const { owner, id } = copy
  const answer = await ask({ ...cursor, ...more }, SyncAnswer)
  const { proof: _, ...unsigned } = answer.mark
  const mark = readShape(SyncMark, unsigned, 'the mark of a page')
  const did = lineage.latest(owner)
  try {
    await documents.check(did, (document) => document.verify(answer.mark, 'the mark of a page'))
  } catch (error) {
    // The owner signs before it waits, and may have changed its keys since.
    if (more.wait_ms === undefined) throw error
    return fetchPage(core, copy, ask, cursor, { ...more, wait_ms: undefined })
  }
  if (mark.issuer !== did || mark.space !== id)
    throw broken('the mark of a page is of another writer or space')
  const page = { ...answer, mark, cursor }
  const isStuck =
    mark.seq + 1 === cursor.from &&
    (answer.owed ?? Number.POSITIVE_INFINITY) <= (cursor.owed ?? Number.POSITIVE_INFINITY)
  if (isStuck && !isLast(page)) throw broken('a page brought nothing, and says that there is more')
  if (answer.long === undefined) return page
  if (answer.long > MAX_COMMIT_BYTES)
    throw new Refusal('too_large', `commit ${cursor.from} is larger than ${formatSize(MAX_COMMIT_BYTES)}`)
  const parts: Buffer[] = []
  for (let offset = 0; offset < answer.long; offset += (parts.at(-1) as Buffer).length)
    parts.push(Buffer.from((await ask({ from: cursor.from, offset }, PartAnswer)).part, 'base64'))
  const long = parseJson(Buffer.concat(parts), settings.limits.depth)
  return { ...page, commits: [isObject(long) ? long : {}, ...page.commits] }
}
