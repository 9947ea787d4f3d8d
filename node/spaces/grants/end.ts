import { Refusal } from '../../../did/refusal.ts'
import { OPERATOR } from '../../core/api/tokens.ts'
import type { Facts, Work } from '../../core/work.ts'
import { spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { isWrittenHere } from '../standing.ts'
import { type Ending, endingOf, type GrantRow } from './book.ts'
import { tell } from './notices.ts'

export type Cause = Pick<Ending, 'reason'> & Partial<Pick<Ending, 'code' | 'isDue'>>

/**
 * Ends a grant, and all below it, from the moment `work` commits. That takes no signature, so it holds while the
 * signer is down, and the lineage follows. `toldBy` is the peer that asked for it, which needs no notice.
 */
export async function end(
  spaces: Spaces,
  work: Work,
  id: string,
  cause: Cause,
  facts: Facts & { toldBy?: string } = {},
): Promise<GrantRow | undefined> {
  const { core, grants } = spaces
  const before = await grants.read(work, id)
  if (before === undefined || before.ended !== undefined) return before
  const { grant, role } = before
  const ended: Ending = { code: 'grant_revoked', ...cause, at: work.now }
  if (role !== 'given') ended.isDue = undefined
  const row: GrantRow = { ...before, ended, delivery: undefined }
  const peer = role === 'given' ? grant.audience : grant.owner
  work.audit('grant.ended', { grant: id, role, space: grant.name, peer, reason: cause.reason, ...facts })
  work.event('grant.ended', {
    grant: id,
    ...(role === 'given' ? { space: grant.name, peer } : { from: peer }),
  })
  if (role === 'given' && !ended.isDue) grants.retire(work, row)
  else await grants.save(work, row)

  // A task's end says as much, and an owner that has been told tells the rest.
  const others = role === 'given' ? [grant.audience, grant.issuer] : cause.isDue ? [grant.owner] : []
  for (const other of grant.task !== undefined && !facts.by ? [] : others)
    if (![core.self.did, facts.toldBy ?? ''].some((one) => core.lineage.same(one, other)))
      tell(spaces, work, row, other)
  if (role === 'held') await retireEarlier(spaces, work, row)
  for (const below of grant.actions.includes('delegate') ? grants.all() : [])
    if (below.grant.parent === id) await end(spaces, work, below.id, { reason: 'the grant above it ended' })
  return row
}

/** One that has ended stays at hand, to tell its holder why it can no longer read. One for each space is enough. */
async function retireEarlier({ grants }: Spaces, work: Work, { id, grant }: GrantRow): Promise<void> {
  for (const other of grants.with(grant.owner, 'held'))
    if (other.id !== id && other.ended !== undefined && other.grant.space === grant.space)
      grants.retire(work, other)
}

/** Puts a revocation into the lineage. While the signer is down it stays due, and the sweep tries again. */
export async function commitEnd({ core, queue, proposer, grants }: Spaces, known: GrantRow): Promise<void> {
  try {
    await queue.run(spaceNamed(known.grant.name), async (turn) => {
      const row = await grants.read(turn.work, known.id)
      if (row?.ended?.isDue === undefined) return
      if (isWrittenHere(core, turn.state) && turn.state?.id === row.grant.space)
        await proposer.propose(turn, { principal: OPERATOR }, { steps: [{ op: 'revoke', grant: row.id }] })
      grants.retire(turn.work, { ...row, ended: { ...row.ended, isDue: undefined } })
    })
  } catch (error) {
    if (!(error instanceof Refusal && error.retryable)) throw error
  }
}

/** Ends the grants of a task that is over, or is no longer wanted. */
export async function endWithTask(
  spaces: Spaces,
  peer: string,
  isOver: (row: GrantRow) => boolean,
): Promise<void> {
  const { core, grants } = spaces
  const due = [...grants.with(peer, 'given'), ...grants.with(peer, 'held')].filter(
    (row) => row.ended === undefined && row.grant.parent === undefined && isOver(row),
  )
  if (due.length === 0) return
  await core.jobs.persist(() =>
    core.transact(async (work) => {
      // Whether it is over here is not the owner's to hear: it learns that from the task.
      for (const { id, role } of due)
        await end(spaces, work, id, { reason: 'its task is over', isDue: role === 'given' || undefined })
    }),
  )
}

const AT_HAND_MS = 86_400_000

/** Catches up on what a crash or a signer's outage left undone, and retires what has ended. */
export async function sweepGrants(spaces: Spaces, mayRetire: boolean): Promise<void> {
  const { core, grants, isTaskOpen } = spaces
  for (const row of grants.all()) {
    if (core.jobs.signal.aborted) return
    const { id, role, grant } = row
    const ended = endingOf(row, core.clock.now())
    const task = role === 'given' ? grant.task : row.task
    const isOrphan = async (): Promise<boolean> =>
      role === 'given' &&
      grant.parent !== undefined &&
      (await grants.read(core.store, grant.parent))?.ended !== undefined
    if (ended?.isDue) await commitEnd(spaces, row)
    else if (ended !== undefined) {
      if (!mayRetire || (role !== 'given' && core.clock.now() - ended.at < AT_HAND_MS)) continue
      await core.transact(async (work) => grants.retire(work, (await grants.read(work, id)) ?? row))
    } else if (await isOrphan())
      await core.transact((work) => end(spaces, work, id, { reason: 'the grant above it ended' }))
    else if (task !== undefined && !isTaskOpen(task))
      await endWithTask(spaces, role === 'given' ? grant.audience : grant.owner, (one) => one.id === id)
  }
}
