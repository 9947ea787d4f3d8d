// The side of the node that takes a space over. Each step follows from the store, so a crash only repeats one.
import type { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import { broken } from '../../../protocol/spaces/recheck.ts'
import { AbortAnswer, FenceAnswer } from '../../../protocol/spaces/wire.ts'
import { OPERATOR } from '../../core/api/tokens.ts'
import type { Work } from '../../core/work.ts'
import { isOwn } from '../copies/author.ts'
import type { Copy, Origin } from '../copies/copies.ts'
import { beginErasing } from '../copies/erase.ts'
import type { Heeding } from '../copies/follower.ts'
import type { Ask, Puller } from '../copies/pull.ts'
import { forgottenPrefix } from '../indexes.ts'
import { requireCommit } from '../outcome.ts'
import { callPeer } from '../remote/call.ts'
import { eraseDelivered } from '../remote/edits.ts'
import { streamTo } from '../remote/sent.ts'
import { type SpaceRow, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { readState } from '../standing.ts'
import { doneLetter } from './done.ts'
import type { Taking } from './handoffs.ts'

const PAUSE_MS = 500

/** Agrees to take a space, and gives its name here. */
export async function accept(
  { core, copies, handoffs }: Spaces,
  work: Work,
  id: string,
  origin: Origin,
): Promise<string> {
  const earlier = await handoffs.readTaking(work, origin.id)
  if (earlier?.id === id && core.lineage.same(earlier.peer, origin.owner)) {
    // A source that offers again has not heard the end.
    if (handoffs.isUnheard(earlier)) core.outbox.post(work, doneLetter(earlier))
    return earlier.name
  }
  const isFree = earlier === undefined || handoffs.isUnheard(earlier)
  const copy = isFree ? await copies.place(work, origin, 'incoming') : undefined
  if (copy === undefined || copies.get(copy.name)?.kind === 'incoming')
    throw new Refusal('unavailable', 'an earlier handoff of that space has not ended here', {
      retryAfterMs: 1000,
    })
  core.intake.check()
  copies.save(work, { ...copy, kind: 'incoming', was: copy.kind === 'replica' ? 'replica' : copy.was })
  handoffs.save(work, { side: 'target', id, space: origin.id, name: copy.name, peer: origin.owner })
  work.audit('handoff.accepted', { space: copy.name, peer: origin.owner, handoff: id })
  return copy.name
}

/** The next step. Returns how long to pause. */
export async function takeOver(
  spaces: Spaces,
  copy: Copy,
  puller: Puller,
  heeding: Heeding,
): Promise<number> {
  const { core, handoffs } = spaces
  const row = handoffs.takings.get(copy.id)
  if (row === undefined) return release(spaces, copy).then(() => 0)
  if (row.seq !== undefined) return PAUSE_MS
  const call = <Answer extends z.ZodType>(
    verb: string,
    body: object,
    shape: Answer,
  ): Promise<z.output<Answer>> =>
    heeding(callPeer(spaces, row.peer, verb, { ...body, handoff: row.id }, shape))
  const ask: Ask = (body, shape) => call('sync', { ...body, max_bytes: core.settings.limits.envelope }, shape)
  const catchUp = (): Promise<boolean> => puller.pull(spaces.copies.get(copy.name) ?? copy, ask)
  const isFenced = async (): Promise<boolean> => {
    const target = (await readState(core.store, spaceNamed(copy.name)))?.handoff?.target
    // Half a lineage may end at the fence of an earlier handoff.
    return target !== undefined && isOwn(core, target) && spaces.copies.get(copy.name)?.isWhole === true
  }
  const drop = (): Promise<void> => core.transact((work) => work.delete(handoffs.takings.keyOf(row.space)))
  try {
    if (row.isDeclined) {
      if (!(await isFenced()))
        await ((await call('handoff', { step: 'abort' }, AbortAnswer)).fenced ? catchUp() : drop())
      if (await isFenced()) await finish(spaces, row)
    } else if (row.history === undefined) {
      await catchUp()
      // The source writes on until most of the bytes are here.
      await heeding(spaces.stocker.complete(copy.name))
      // The fence would void the grant under which this node's own edits are still on their way.
      if (core.outbox.holds(streamTo(row.peer, row.space))) return PAUSE_MS
      await inherit(spaces, row, (after) => call('handoff', { step: 'fence', after }, FenceAnswer))
      await catchUp()
      if (!(await isFenced()))
        throw broken(`${row.peer} says that it has fenced the space, and its lineage does not`)
      await core.transact((work) => update(spaces, work, row, { history: { from: 0 } }))
    } else {
      const save = ({ work }: { work: Work }, history: Taking['history']): Promise<void> =>
        update(spaces, work, row, { history })
      await puller.pull(copy, ask, { history: { cursor: row.history, save } })
      await heeding(spaces.stocker.complete(copy.name))
      await finish(spaces, row)
    }
  } catch (error) {
    // Called off. After the fence that cannot be, and a space that nobody else may write is not given up on a word.
    if (!(error instanceof WireRefusal) || error.code !== 'not_found' || (await isFenced())) throw error
    await drop()
  }
  return 0
}

async function update(
  { handoffs }: Spaces,
  work: Work,
  { space }: Taking,
  more: Partial<Taking>,
): Promise<void> {
  const row = await handoffs.readTaking(work, space)
  if (row !== undefined) handoffs.save(work, { ...row, ...more })
}

/** Asks for the fence, and stores what keeps the forgotten out. */
async function inherit(
  { core, table }: Spaces,
  { name }: Taking,
  fence: (after: string | undefined) => Promise<FenceAnswer>,
): Promise<void> {
  for (let after: string | undefined, isFirst = true; isFirst || after !== undefined; isFirst = false) {
    const { secrets, retain, forgotten, next } = await fence(after)
    if (next !== undefined && next <= (after ?? '')) throw broken('the pages of fingerprints go round')
    core.intake.check()
    await core.transact(async (work) => {
      const row = (await work.get<SpaceRow>(table.keyOf(name))) as SpaceRow
      const inherited = [...new Set([...(row.inherited ?? []), ...secrets])].filter(
        (one) => one !== row.secret,
      )
      const kept = { recordsMs: retain.records_ms, historyMs: retain.history_ms }
      work.put(table.keyOf(name), { ...row, inherited, retain: kept } satisfies SpaceRow)
      for (const [fingerprint, seq] of forgotten)
        work.put(forgottenPrefix(spaceNamed(name)) + fingerprint, seq)
    })
    after = next
  }
}

/** The one commit that follows a fence. The letter that tells the source is in the same write. */
function finish(spaces: Spaces, { name, space }: Taking): Promise<void> {
  const { core, queue, proposer, handoffs, copies } = spaces
  return queue.runAlone(spaceNamed(name), async (turn) => {
    const { work } = turn
    const row = await handoffs.readTaking(work, space)
    if (row === undefined) return
    const op = row.isDeclined ? 'decline' : 'activate'
    const draft = { base: turn.state?.head, steps: [{ op } as const] }
    const { seq } = requireCommit(await proposer.propose(turn, { principal: OPERATOR }, draft))
    handoffs.save(work, { ...row, seq })
    if (op === 'activate') {
      work.delete(copies.table.keyOf(name))
      // No writer's tombstone will come for them any more.
      await eraseDelivered(spaces, work, space, seq, true)
    }
    core.outbox.post(work, doneLetter(row))
    const state = op === 'activate' ? 'taken' : 'declined'
    work.audit(`handoff.${state}`, { space: name, peer: row.peer, handoff: row.id, seq })
    work.event('handoff.changed', { space: name, state })
  })
}

/** After a handoff that came to nothing, the copy is what it was before. */
function release(spaces: Spaces, { name }: Copy): Promise<void> {
  const { queue, copies } = spaces
  return queue.runAlone(spaceNamed(name), async (turn) => {
    const copy = await copies.read(turn.work, name)
    if (copy?.kind !== 'incoming') return
    if (copy.was === 'replica') copies.save(turn.work, { ...copy, kind: 'replica', was: undefined })
    else if (copy.was === 'former') turn.work.delete(copies.table.keyOf(name))
    else await beginErasing(spaces, turn, copy, { code: 'not_found', message: 'its handoff came to nothing' })
  })
}
