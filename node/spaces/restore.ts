import { isDeepStrictEqual } from 'node:util'
import { quote, Refusal } from '../../did/refusal.ts'
import { Digest } from '../../protocol/shape.ts'
import type { Commit } from '../../protocol/spaces/commit.ts'
import { isGoverned, isOthers, readable } from '../../protocol/spaces/record.ts'
import { pages, readJson } from '../core/store/store.ts'
import { authorIn, type Step } from './draft.ts'
import { readForgotten, type Written } from './indexes.ts'
import { seqKey } from './pre-state.ts'
import { dueOf, type Head, type Revision, readHead, readRevision } from './records.ts'
import { commitKey, commitPrefix } from './space.ts'
import type { Spaces } from './spaces.ts'
import type { Turn } from './turn.ts'

export interface Restoration {
  head: string
  steps: Step[]
  /** What differs from then, and stays as it is now. */
  skipped: { key: string; reason: string }[]
}

/** `typed` is a commit's digest or its number. */
async function findCommit(
  { from, space, state }: Turn,
  typed: string,
): Promise<{ head: string; seq: number }> {
  const isNumber = /^\d{1,15}$/.test(typed)
  const seq = isNumber
    ? Number(typed)
    : Digest.safeParse(typed).success
      ? await readJson<number>(from, seqKey(space, typed))
      : undefined
  if (state === undefined || seq === undefined || seq > state.seq) {
    throw new Refusal('not_found', `${quote(typed)} is not a commit of the space ${space.name}`, {
      hint: 'See "anp-node state log".',
    })
  }
  const next = await readJson<Commit>(from, commitKey(space, seq + 1))
  return { seq, head: next?.parent ?? state.head }
}

/** The puts and removes that make the records under a prefix what they were at a commit. The turn must be alone. */
export async function planRestore(
  { core }: Spaces,
  turn: Turn,
  typed: string,
  prefix: string,
): Promise<Restoration> {
  const { space, from } = turn
  const { head, seq } = await findCommit(turn, typed)
  /** For each key that has changed since, the revision that it had then. */
  const then = new Map<string, number>()
  for await (const page of pages(core.store, { prefix: commitPrefix(space), after: commitKey(space, seq) })) {
    for (const [, text] of page) {
      const { proposal, revisions } = JSON.parse(text) as Commit
      const [lead] = proposal.operations
      if (
        lead?.op === 'migrate' &&
        proposal.operations.some((one) => 'key' in one && one.key.startsWith(prefix))
      ) {
        throw new Refusal(
          'conflict',
          `records were migrated to schema ${lead.to} after that commit, and a restore would bring back their old shape`,
          {
            hint: 'Undo a migration with another, or restore only keys that it did not change, with --prefix.',
          },
        )
      }
      proposal.operations
        .filter((operation) => 'key' in operation)
        .forEach(
          ({ key }, at) =>
            key.startsWith(prefix) && !then.has(key) && then.set(key, (revisions[at] as number) - 1),
        )
    }
  }

  const restoration: Restoration = { head, steps: [], skipped: [] }
  for (const [key, number] of then) {
    const now = (await readHead(from, space, key)) as Head
    const [old, latest] = [
      await readRevision(from, space, key, number),
      await readRevision(from, space, key, now.revision),
    ]
    const skip = (reason: string): unknown => restoration.skipped.push({ key, reason })
    if (now.state === 'forgotten') {
      if (number > 0) skip('it has been forgotten')
    } else if (number > 0 && old === undefined) skip('its revision of that time is past its retention')
    else if (isSame(old, latest)) continue
    else if (isGoverned(key)) skip('a role or skill comes back only by a new proposal and its review')
    else if (old?.content === undefined) restoration.steps.push({ op: 'remove', key })
    else {
      const obstacle = await findObstacle(turn, old as Written, now, latest)
      if (obstacle !== undefined) skip(obstacle)
      else
        restoration.steps.push({
          op: 'put',
          key,
          content: old.content,
          author: authorIn(old),
          isReviewed: true,
        })
    }
  }
  return restoration
}

function isSame(one: Revision | undefined, other: Revision | undefined): boolean {
  if (one?.content === undefined || other?.content === undefined) return one?.content === other?.content
  return isDeepStrictEqual([readable(one.content), authorIn(one)], [readable(other.content), authorIn(other)])
}

/** Why an earlier revision is not written again. */
async function findObstacle(
  turn: Turn,
  old: Written,
  now: Head,
  latest: Revision | undefined,
): Promise<string | undefined> {
  const { content, trust, seq } = old
  if (now.isWithheld && isSame({ ...old, content: { ...content, consent: 'withdrawn' } }, latest))
    return 'its consent has been withdrawn since'
  // The next sweep would forget the record, with all that was written later.
  if (dueOf(content) <= turn.work.now) return 'its retainUntil of that time has passed'
  const forgottenAt = await readForgotten(turn, content)
  // What this node's own writers said after the forgetting, they chose to say again.
  return forgottenAt !== undefined && (forgottenAt >= seq || isOthers(trust))
    ? 'what it said has been forgotten'
    : undefined
}
