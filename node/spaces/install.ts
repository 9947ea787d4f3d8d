import { parseTime } from '../../did/time.ts'
import type { Transition } from '../../protocol/spaces/kernel.ts'
import { authorOf, type Proposal } from '../../protocol/spaces/proposal.ts'
import { ArtifactBody, type Content, kindOf } from '../../protocol/spaces/record.ts'
import { OPERATOR } from '../core/api/tokens.ts'
import { wantKey } from './bytes/wants.ts'
import type { Step } from './draft.ts'
import { forgottenKey, index, indexExpiry, indexLikeness, pastKey, unindex, type Written } from './indexes.ts'
import { effectKey, grantKey, otherThanSelf, revokedKey } from './pre-state.ts'
import { type Head, type Revision, readHead, readRevision } from './records.ts'
import { contentPrefix, headKey, revisionKey } from './space.ts'
import type { Spaces } from './spaces.ts'
import type { Turn } from './turn.ts'

export function artifactIn(
  key: string,
  content: Content | undefined,
): { digest: string; size: number } | undefined {
  return kindOf(key) === 'artifact' ? ArtifactBody.safeParse(content?.body).data : undefined
}

/** Writes what the kernel must remember of a commit, beside where its keys stand. */
export function installRights(
  { work, space }: Turn,
  { space: { seq }, effects, grants, revoked }: Transition,
  other: string | undefined,
): void {
  for (const effect of effects) work.put(effectKey(space, effect, other), seq)
  for (const [id, grant] of grants) work.put(grantKey(space, id), grant)
  for (const id of revoked) work.put(revokedKey(space, id), seq)
}

/** Writes all that a commit changes, into the work that holds the commit. */
export async function install(
  spaces: Spaces,
  turn: Turn,
  proposal: Proposal,
  transition: Transition,
  steps: Step[],
  salts: (string | undefined)[],
): Promise<void> {
  const { work, space, from } = turn
  const { seq } = transition.space
  installRights(turn, transition, otherThanSelf(spaces.core, proposal))
  const states = new Map(transition.records.map((record) => [record.key, record]))
  const forgotten: string[] = []
  for (const [at, step] of steps.entries()) {
    if (!('key' in step)) continue
    const { key, revision, state } = states.get(step.key) as Transition['records'][number]
    const before = await readHead(from, space, key)
    const last = before?.state === 'live' ? await readRevision(from, space, key, before.revision) : undefined
    const since = last === undefined ? new Map<string, number>() : await unindex(turn, last as Written)
    const content = step.op === 'put' ? step.content : undefined
    const isWithheld =
      (content === undefined ? before?.isWithheld : content.consent === 'withdrawn') || undefined
    const head: Head = {
      key,
      revision,
      state,
      seq,
      at: work.now,
      createdAt: before?.createdAt ?? work.now,
      isWithheld,
      dueMs: step.op === 'remove' ? before?.dueMs : parseTime(content?.retainUntil),
    }
    indexExpiry(turn, before, head)
    work.put(headKey(space, key), head)
    if (step.op === 'forget') {
      await eraseHistory(spaces, turn, head)
      forgotten.push(key)
      continue
    }
    // Here, since any put can withdraw it.
    if (isWithheld !== before?.isWithheld) {
      const consent = isWithheld ? 'withdrawn' : 'granted'
      work.audit('memory.consent', { space: space.name, key, consent, by: proposal.token ?? OPERATOR.name })
    }
    const { writer, trust } = authorOf(proposal, step.op === 'put' ? step : {})
    const written: Revision = { key, revision, seq, at: work.now, writer, trust, salt: salts[at], content }
    work.put(revisionKey(space, key, revision), written)
    if (before !== undefined) work.put(pastKey(space, work.now, key, before.revision), [key, before.revision])
    if (content === undefined) continue
    await index(turn, written as Written, since)
    await indexLikeness(turn, written as Written)
    const artifact = artifactIn(key, content)
    if (artifact !== undefined) await spaces.artifacts.hold(work, space, artifact.digest)
  }
  if (forgotten.length > 0) await spaces.reviews.dropNaming(turn, forgotten)
}

export async function eraseHistory(spaces: Spaces, turn: Turn, { key, revision, seq }: Head): Promise<void> {
  // Also where no revision is left: a pruned one, or a rejected candidate, may still lie in a file.
  turn.purges.add(contentPrefix(turn.space, key))
  const bar = (content: Content): void => turn.work.put(forgottenKey(turn, content), seq)
  // Past each gap, which a history has while a handoff is copying it.
  for (let last = revision - 1; last > 0; last--) last -= await eraseUpTo(spaces, turn, key, last, bar)
}

/**
 * Erases a revision and all before it, and returns how many those were. A history must have no gap, since its
 * readers stop at the first revision that is missing.
 */
export async function eraseUpTo(
  spaces: Spaces,
  turn: Turn,
  key: string,
  last: number,
  onContent?: (content: Content) => void,
): Promise<number> {
  const { work, space, from } = turn
  let later = await readRevision(from, space, key, last + 1)
  let number = last
  for (; number > 0; number--) {
    const revision = await readRevision(from, space, key, number)
    if (revision === undefined) break
    if (revision.content !== undefined) onContent?.(revision.content)
    if (later !== undefined) work.delete(pastKey(space, later.at, key, number))
    await eraseRevision(spaces, turn, revision)
    later = revision
  }
  return last - number
}

/** Deletes one revision, with all that is derived from its content. */
async function eraseRevision({ erasers, artifacts }: Spaces, turn: Turn, revision: Revision): Promise<void> {
  const { work, space, purges } = turn
  const { key, content } = revision
  work.delete(revisionKey(space, key, revision.revision))
  purges.add(contentPrefix(space, key))
  if (content === undefined) return
  for (const erase of erasers) for (const prefix of await erase(work, space, revision)) purges.add(prefix)
  const artifact = artifactIn(key, content)
  if (revision.lacksBytes) work.delete(wantKey(space, revision))
  else if (artifact !== undefined) await artifacts.release(work, space, artifact.digest)
}
