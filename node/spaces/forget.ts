import type { FORGET_REASONS } from '../../protocol/spaces/proposal.ts'
import type { Principal } from '../core/api/operation.ts'
import { type Outcome, requireCommit } from './outcome.ts'
import { readHead } from './records.ts'
import { REVIEW_PREFIX, type Review } from './reviews.ts'
import type { Space } from './space.ts'
import type { Spaces } from './spaces.ts'

export type ForgetReason = (typeof FORGET_REASONS)[number]

export interface Forgetting {
  keys: string[]
  reviews?: string[]
  reason: ForgetReason
  principal: Principal
  /** Spares a record that has changed since it was chosen. */
  unchangedSinceSeq?: number | undefined
}

// Small enough that other proposals get their turn between two commits.
const KEYS_PER_COMMIT = 500

/** Resolves once the content is in no file of the home. Returns how many keys it forgot, and the last outcome. */
export async function forget(
  spaces: Spaces,
  space: Space,
  { keys, reviews: ids = [], reason, principal, unchangedSinceSeq = Number.POSITIVE_INFINITY }: Forgetting,
): Promise<{ forgotten: number; outcome: Outcome | undefined }> {
  const { core, queue, proposer, reviews } = spaces
  const size = Math.min(KEYS_PER_COMMIT, core.settings.limits.operations)
  let forgotten = 0
  let last: Outcome | undefined
  for (let at = 0; at < keys.length; at += size) {
    const outcome = await queue.runAlone(space, async (turn) => {
      const due: string[] = []
      for (const key of keys.slice(at, at + size)) {
        const head = await readHead(turn.from, space, key)
        if (head?.state !== 'forgotten' && (head?.seq ?? 0) <= unchangedSinceSeq) due.push(key)
      }
      if (due.length === 0) return undefined
      const steps = due.map((key) => ({ op: 'forget' as const, key, reason }))
      const made = requireCommit(await proposer.propose(turn, { principal }, { steps }))
      turn.work.audit('memory.forgotten', {
        space: space.name,
        seq: made.seq,
        records: due.length,
        reason,
        by: principal.name,
      })
      return made
    })
    forgotten += outcome?.records.length ?? 0
    last = outcome ?? last
  }
  if (ids.length > 0) {
    await queue.runAlone(space, async (turn) => {
      for (const id of ids) {
        const review = await turn.work.get<Review>(REVIEW_PREFIX + id)
        if (review === undefined) continue
        // The body of a merge is that of its record, which stays.
        const own = review.changes.filter(({ addedBy }) => addedBy === undefined).map(({ key }) => key)
        await reviews.forget(turn, review, own, principal.name)
      }
    })
  }
  await finishErasing(spaces, space)
  return { forgotten, outcome: last }
}

/** Takes what was deleted out of the files. */
export async function finishErasing({ artifacts, loans, purger }: Spaces, space: Space): Promise<void> {
  await loans.sweep()
  await artifacts.eraseReleased(space)
  await purger.run()
}
