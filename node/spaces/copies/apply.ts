// How another writer's commits and records enter a copy. A follower verifies and copies, and decides nothing.
import type { JsonObject } from '../../../did/json.ts'
import { parseTime } from '../../../did/time.ts'
import { readShape } from '../../../protocol/shape.ts'
import { type Change, changesOf } from '../../../protocol/spaces/change.ts'
import type { Commit } from '../../../protocol/spaces/commit.ts'
import type { Proposal } from '../../../protocol/spaces/proposal.ts'
import { broken, decideAgain } from '../../../protocol/spaces/recheck.ts'
import { Content, kindOf, recordDigest } from '../../../protocol/spaces/record.ts'
import type { Signers } from '../../../protocol/spaces/signers.ts'
import type { SyncedRecord } from '../../../protocol/spaces/wire.ts'
import { index, indexExpiry, indexLikeness, pastKey, unindex, type Written } from '../indexes.ts'
import { eraseHistory, eraseUpTo, installRights } from '../install.ts'
import { decidedKey, loadPreState, otherThanSelf, seqKey } from '../pre-state.ts'
import type { Decided } from '../proposer.ts'
import { type Head, type Revision, readHead, readRevision } from '../records.ts'
import { commitKey, headKey, revisionKey } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import type { Turn } from '../turn.ts'
import { authorHere } from './author.ts'

/** A commit whose signatures hold. */
export interface Verified {
  signed: JsonObject
  commit: Commit
}

const STATES = { put: 'live', remove: 'removed', forget: 'forgotten' } as const

/** As a reader of the lineage has it: only commits use up an id, and one that expires only up to then. */
function isUsed(earlier: Decided | undefined, { expires }: Proposal): boolean {
  if (earlier === undefined || (earlier.outcome?.disposition ?? 'commit') !== 'commit') return false
  return (
    earlier.expires === undefined ||
    (expires !== undefined && Date.parse(expires) <= Date.parse(earlier.expires))
  )
}

/** Has the kernel decide it again, and installs it. Its keys then lack their contents, until `fill` brings those. */
export async function applyCommit(
  spaces: Spaces,
  turn: Turn,
  { signed, commit }: Verified,
  signers: Signers,
): Promise<{ changes: Change[]; bytes: number }> {
  const { work, space } = turn
  const { proposal } = commit
  const { id, token, expires } = proposal
  const other = otherThanSelf(spaces.core, proposal)
  // If this node comes to write the space, it must know which ids its proposers have used.
  const key = id.startsWith('~') ? undefined : decidedKey(space, id, token, other)
  const meaning = key !== undefined && isUsed(await work.get<Decided>(key), proposal) ? 'used' : undefined
  const { transition, state } = decideAgain(
    commit,
    await loadPreState(turn, proposal, meaning, other),
    signers,
  )
  const text = JSON.stringify(signed)
  turn.state = state
  work.putText(commitKey(space, state.seq), text)
  work.put(seqKey(space, state.head), state.seq)
  if (key !== undefined) work.put(key, { meaning: 'decided by another writer', expires } satisfies Decided)
  installRights(turn, transition, other)
  const changes = changesOf(commit, state.head)
  for (const change of changes) await applyChange(spaces, turn, change)
  return { changes, bytes: text.length }
}

async function applyChange(
  spaces: Spaces,
  turn: Turn,
  { key, revision, op, seq, at: time }: Change,
): Promise<void> {
  const { work, space, from } = turn
  const at = Date.parse(time)
  const before = await readHead(from, space, key)
  const isWithheld = op === 'forget' ? undefined : true
  const head: Head = {
    key,
    revision,
    state: STATES[op],
    seq,
    at,
    createdAt: before?.createdAt ?? at,
    isWithheld,
  }
  work.put(headKey(space, key), head)
  if (before !== undefined) {
    const last = await readRevision(from, space, key, before.revision)
    if (last?.content !== undefined) await unindex(turn, last as Written)
    indexExpiry(turn, before, head)
  }
  if (op === 'forget') await eraseHistory(spaces, turn, head)
  // A copy keeps no history, since no commit would tell it when the owner's retention ends that.
  else if (before !== undefined) await eraseUpTo(spaces, turn, key, before.revision)
}

/** Stores a record if it is what its commit names. Only with `isHistory` is one kept that has been replaced. */
export async function fill(
  { core }: Spaces,
  turn: Turn,
  { key, revision, salt, content: given }: SyncedRecord,
  change: Change | undefined,
  isHistory: boolean,
): Promise<number> {
  const { work, space, from } = turn
  const what = `revision ${revision} of ${key.slice(0, 300)}`
  if (change === undefined || change.op === 'forget') throw broken(`${what} is in no commit`)
  const content = given as Content | undefined
  if ((content && recordDigest(key, salt ?? '', content)) !== change.digest)
    throw broken(`${what} is not what was committed`)
  if (content !== undefined) readShape(Content, content, what)
  const head = (await readHead(from, space, key)) as Head
  const isLatest = head.revision === revision
  if (head.state === 'forgotten' || !(isLatest || isHistory)) return 0

  const written: Revision = {
    key,
    revision,
    seq: change.seq,
    at: Date.parse(change.at),
    ...authorHere(core, change),
  }
  if (content !== undefined) Object.assign(written, { salt, content })
  if (kindOf(key) === 'artifact') written.lacksBytes = true
  const isNew = (await work.getText(revisionKey(space, key, revision))) === undefined
  const text = isNew ? JSON.stringify(written) : ''
  if (isNew) work.putText(revisionKey(space, key, revision), text)
  const earlier = isHistory ? await readRevision(from, space, key, revision - 1) : undefined
  if (earlier !== undefined) work.put(pastKey(space, written.at, key, revision - 1), [key, revision - 1])
  if (!isLatest) return text.length

  const dueMs = parseTime((content ?? earlier?.content)?.retainUntil)
  const filled: Head = { ...head, isWithheld: content?.consent === 'withdrawn' || undefined, dueMs }
  indexExpiry(turn, head, filled)
  work.put(headKey(space, key), filled)
  if (content !== undefined && isNew) await index(turn, written as Written, new Map())
  if (content !== undefined && isHistory) await indexLikeness(turn, written as Written)
  return text.length
}
