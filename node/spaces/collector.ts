import { formatDuration } from '../../config/units.ts'
import { kindOf } from '../../protocol/spaces/record.ts'
import { OPERATOR } from '../core/api/tokens.ts'
import { pages, sortable } from '../core/store/store.ts'
import { finishErasing, forget } from './forget.ts'
import { expiryPrefix, pastPrefix } from './indexes.ts'
import { eraseUpTo } from './install.ts'
import { readHead } from './records.ts'
import { orderPrefix, type Space, type SpaceRow } from './space.ts'
import type { Spaces } from './spaces.ts'
import { isWrittenHere, readState } from './standing.ts'

/** What piles up by itself. A profile, a checkpoint or a role holds until it is changed, however old it is. */
const AGEING_KINDS = ['memory', 'evidence', 'feedback']

export interface Garbage {
  /** Records past their retention, which are forgotten. */
  records: number
  /** Earlier revisions past theirs, which are erased. Their commits stay. */
  revisions: number
}

export type Retain = NonNullable<SpaceRow['retain']>

/** Otherwise a record that was revised or removed in time would live on in its history. */
function historyOf({ recordsMs, historyMs }: Retain): number | undefined {
  return recordsMs === undefined ? historyMs : Math.min(recordsMs, historyMs ?? recordsMs)
}

export function retentionText(retain: Retain = {}): { records: string; history: string } {
  const text = (ms: number | undefined): string => (ms === undefined ? 'forever' : formatDuration(ms))
  return { records: text(retain.recordsMs), history: text(historyOf(retain)) }
}

async function findExpired(
  { core: { store } }: Spaces,
  space: Space,
  { recordsMs }: Retain,
  nowMs: number,
): Promise<string[]> {
  const keys = new Set<string>()
  const prefix = expiryPrefix(space)
  for await (const page of pages(store, { prefix, before: prefix + sortable(nowMs + 1) }))
    for (const [, key] of page) keys.add(key)
  if (recordsMs === undefined) return [...keys]
  for await (const page of pages(store, { prefix: orderPrefix(space) })) {
    for (const [, key] of page) {
      if (!AGEING_KINDS.includes(kindOf(key))) continue
      if (((await readHead(store, space, key))?.at ?? 0) > nowMs - recordsMs) return [...keys]
      keys.add(key)
    }
  }
  return [...keys]
}

/** Counts what is past its retention in a space, and unless it is a preview, erases that. */
export async function collect(
  spaces: Spaces,
  space: Space,
  retain: Retain,
  isPreview: boolean,
): Promise<Garbage> {
  const { core, queue } = spaces
  const { store, clock, jobs } = core
  const nowMs = clock.now()
  const state = await readState(store, space)
  // What expires in another's space is for its writer to forget.
  if (!isWrittenHere(core, state)) return { records: 0, revisions: 0 }
  const unchangedSinceSeq = state?.seq
  const keys = await findExpired(spaces, space, retain, nowMs)
  const garbage: Garbage = { records: keys.length, revisions: 0 }
  if (!isPreview && keys.length > 0) {
    garbage.records = (
      await forget(spaces, space, {
        keys,
        reason: 'retention_expiry',
        principal: OPERATOR,
        unchangedSinceSeq,
      })
    ).forgotten
  }
  const historyMs = historyOf(retain)
  if (historyMs === undefined) return garbage

  const prefix = pastPrefix(space)
  for await (const page of pages(store, { prefix, before: prefix + sortable(nowMs - historyMs + 1) })) {
    if (jobs.signal.aborted) break
    const due = page.map(([name, text]) => [name, ...(JSON.parse(text) as [string, number])] as const)
    if (isPreview) {
      garbage.revisions += due.length
      continue
    }
    garbage.revisions += await queue.runAlone(space, async (turn) => {
      let revisions = 0
      for (const [name, key, number] of due) {
        revisions += await eraseUpTo(spaces, turn, key, number)
        turn.work.delete(name)
      }
      turn.work.audit('memory.pruned', { space: space.name, revisions })
      return revisions
    })
  }
  if (!isPreview && garbage.revisions > 0) await finishErasing(spaces, space)
  return garbage
}
