// Puts one page into a copy, whole or not at all.
import { formatSize } from '../../../config/units.ts'
import type { JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { broken } from '../../../protocol/spaces/recheck.ts'
import type { Signers } from '../../../protocol/spaces/signers.ts'
import type { SpaceState } from '../../../protocol/spaces/state.ts'
import type { SyncedRecord, SyncMark } from '../../../protocol/spaces/wire.ts'
import type { Core } from '../../core/core.ts'
import { pace } from '../../core/pace.ts'
import { listedKey } from '../bytes/wants.ts'
import { keepDocuments } from '../documents.ts'
import { readHead } from '../records.ts'
import { eraseDelivered, eraseSent } from '../remote/edits.ts'
import { sentContentPrefix } from '../remote/sent.ts'
import { newRow, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import type { Turn } from '../turn.ts'
import { applyCommit, fillEarlier, type Verified } from './apply.ts'
import type { Copy } from './copies.ts'
import { type Cursor, type Fetched, isLast, nextOf } from './fetch.ts'

/** A second pass over a whole lineage, for the revisions that a replica goes without. */
export interface History {
  cursor: Cursor
  save(turn: Turn, cursor: Cursor): Promise<void>
}

export interface Checked {
  page: Fetched
  verified: Verified[]
  signers: Signers
  /** Those that the copy lacked. */
  documents: JsonObject[]
}

/** Returns whether content was erased that must leave the files now. */
export function storePage(
  spaces: Spaces,
  name: string,
  checked: Checked,
  history?: History,
): Promise<boolean> {
  const { core, queue, copies, table } = spaces
  const { page, verified, signers, documents } = checked
  core.intake.check()
  return queue.runAlone(spaceNamed(name), async (turn) => {
    const { work, space } = turn
    const copy = await copies.read(work, name)
    if (copy === undefined || copy.kind === 'erasing')
      throw new Refusal('unavailable', 'the copy is being erased')
    const first = verified[0]?.commit
    if (first !== undefined && turn.state !== undefined && first.parent !== turn.state.head)
      throw forked(copy, `its commit ${first.seq} follows ${first.parent}, not ${turn.state.head}`)
    if (turn.row === undefined) {
      work.put(table.keyOf(name), (turn.row = newRow(core, work, space)))
      work.mark(listedKey(space))
    }
    const bytes =
      (await install(spaces, turn, checked, history !== undefined)) +
      (await keepDocuments(turn, page.cursor.from, documents))
    if (copy.bytes + bytes > core.settings.limits.replica)
      throw new Refusal(
        'too_large',
        `the copy has taken in ${formatSize(core.settings.limits.replica)} (limits.replica)`,
        { hint: 'Raise the limit, and start the node again.' },
      )
    if (history !== undefined) await history.save(turn, nextOf(page))
    else checkEnd(core, copy, turn.state, page.mark, signers)
    if (history === undefined) await eraseDelivered(spaces, work, copy.id, page.mark.seq)
    const owed = history === undefined ? page.owed : copy.owed
    copies.save(work, {
      ...copy,
      bytes: copy.bytes + bytes,
      owed,
      isWhole: copy.isWhole || isLast(page),
      fault: undefined,
    })
    return turn.purges.size > 0 && clearErased(spaces, turn, copy, verified)
  })
}

async function install(
  spaces: Spaces,
  turn: Turn,
  { page, verified, signers }: Checked,
  isHistory: boolean,
): Promise<number> {
  const bySeq = new Map<number, SyncedRecord[]>()
  for (const record of page.records)
    if (bySeq.get(record.seq)?.push(record) === undefined) bySeq.set(record.seq, [record])
  let bytes = 0
  for (const one of verified) {
    bytes += await applyCommit(spaces, turn, one, signers, bySeq.get(one.commit.seq))
    bySeq.delete(one.commit.seq)
    await pace()
  }
  for (const [seq, records] of bySeq) {
    bytes += await fillEarlier(spaces, turn, seq, records, isHistory)
    await pace()
  }
  return bytes
}

/** What was merely replaced can wait for the next sweep, but not what has been forgotten or withheld. */
async function clearErased(spaces: Spaces, turn: Turn, { id }: Copy, verified: Verified[]): Promise<boolean> {
  const operations = verified.flatMap(({ commit }) => commit.proposal.operations)
  const forgotten = operations.flatMap((one) => (one.op === 'forget' ? one.key : []))
  if (forgotten.length > 0) {
    await spaces.reviews.dropNaming(turn, forgotten)
    const hasSent = (await spaces.core.store.scan({ prefix: sentContentPrefix(id), limit: 1 })).length > 0
    if (hasSent) await eraseSent(spaces, turn.work, id, forgotten)
    return true
  }
  for (const one of operations)
    if ('key' in one && (await readHead(turn.from, turn.space, one.key))?.isWithheld) return true
  return false
}

/** The mark vouches for all up to its head, under a key that is current. */
export function checkEnd(
  { lineage }: Core,
  copy: Copy,
  state: SpaceState | undefined,
  { seq, head, latest }: SyncMark,
  signers: Signers | undefined,
): void {
  if (state === undefined || state.id !== copy.id) throw broken('the commits are not those of the space')
  if (seq < state.seq) throw forked(copy, `it now ends at commit ${seq}, and had reached ${state.seq}`)
  if (seq > state.seq) throw broken(`a page lacks commit ${state.seq + 1}`)
  if (head !== state.head) throw forked(copy, `its commit ${seq} is now ${head}, and was ${state.head}`)
  const writer = state.writer ?? state.handoff?.source ?? ''
  if (seq >= latest && !lineage.same(writer, copy.owner) && !signers?.leadsTo(writer, copy.owner))
    throw broken(`the writer of the space is ${writer}, not ${copy.owner}`)
}

function forked({ name, owner, theirName }: Copy, how: string): Refusal {
  return new Refusal('forked', `the lineage of ${theirName} at ${owner} has forked: ${how}`, {
    hint: `Its owner has rewritten it, or gone back to a backup. To take its new line, run "anp-node space remove ${name}" and follow it again.`,
  })
}
