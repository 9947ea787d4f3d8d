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
import { readJson } from '../../core/store/store.ts'
import { want } from '../bytes/wants.ts'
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
  head: string
}

/** A record comes with its commit, or is owed from the page before, or comes as history for a handoff. */
type Pass = 'first' | 'owed' | 'history'

const STATES = { put: 'live', remove: 'removed', forget: 'forgotten' } as const

/** As a reader of the lineage has it: only commits use up an id, and one that expires only up to then. */
function isUsed(earlier: Decided | undefined, { expires }: Proposal): boolean {
  if (earlier === undefined || (earlier.outcome?.disposition ?? 'commit') !== 'commit') return false
  return (
    earlier.expires === undefined ||
    (expires !== undefined && Date.parse(expires) <= Date.parse(earlier.expires))
  )
}

/** Has the kernel decide it again, and installs it. A key whose record is not among these lacks its content. Returns the bytes stored. */
export async function applyCommit(
  spaces: Spaces,
  turn: Turn,
  { signed, commit, head }: Verified,
  signers: Signers,
  records: SyncedRecord[] = [],
): Promise<number> {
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
    head,
  )
  const text = JSON.stringify(signed)
  turn.state = state
  work.putText(commitKey(space, state.seq), text)
  work.put(seqKey(space, state.head), state.seq)
  if (key !== undefined) work.put(key, { meaning: 'decided by another writer', expires } satisfies Decided)
  installRights(turn, transition, other)
  let bytes = text.length
  for (const [change, record] of pair(changesOf(commit, head), records)) {
    const made = await displace(spaces, turn, change)
    if (record === undefined) work.put(headKey(space, change.key), made)
    else bytes += await fill(spaces, turn, record, change, made, 'first')
  }
  return bytes
}

/** Brings records of a commit that is stored already. Only with `isHistory` is one kept that has been replaced. */
export async function fillEarlier(
  spaces: Spaces,
  turn: Turn,
  seq: number,
  records: SyncedRecord[],
  isHistory: boolean,
): Promise<number> {
  const { from, space } = turn
  const commit = await readJson<Commit>(from, commitKey(space, seq))
  let bytes = 0
  for (const [change, record] of pair(commit === undefined ? [] : changesOf(commit, ''), records)) {
    if (record !== undefined)
      bytes += await fill(
        spaces,
        turn,
        record,
        change,
        (await readHead(from, space, change.key)) as Head,
        isHistory ? 'history' : 'owed',
      )
  }
  return bytes
}

const nameOf = ({ key, revision }: SyncedRecord): string => `revision ${revision} of ${key.slice(0, 300)}`

/** Each change with its record, if that came. */
function pair(changes: Change[], records: SyncedRecord[]): [Change, SyncedRecord | undefined][] {
  const unclaimed = new Map(records.map((record) => [record.key, record]))
  const pairs = changes.map((change): [Change, SyncedRecord | undefined] => {
    const record = unclaimed.get(change.key)
    const isIts =
      record?.revision === change.revision && change.op !== 'forget' && unclaimed.delete(change.key)
    return [change, isIts ? record : undefined]
  })
  for (const record of unclaimed.values()) throw broken(`${nameOf(record)} is in no commit`)
  return pairs
}

/** Erases what a change replaces, and gives the key's new head, for the caller to write. */
async function displace(
  spaces: Spaces,
  turn: Turn,
  { key, revision, op, seq, at: time }: Change,
): Promise<Head> {
  const { space, from } = turn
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
    dueMs: undefined,
  }
  if (before !== undefined) {
    const last = await readRevision(from, space, key, before.revision)
    if (last?.content !== undefined) await unindex(turn, last as Written)
    indexExpiry(turn, before, head)
  }
  if (op === 'forget') await eraseHistory(spaces, turn, head)
  // A copy keeps no history, since no commit would tell it when the owner's retention ends that.
  else if (before !== undefined) await eraseUpTo(spaces, turn, key, before.revision)
  return head
}

/** Stores a record if it is what its commit names, and writes `head` as that leaves it. */
async function fill(
  { core }: Spaces,
  turn: Turn,
  record: SyncedRecord,
  change: Change,
  head: Head,
  pass: Pass,
): Promise<number> {
  const { work, space, from } = turn
  const { key, revision } = record
  const content = record.content as Content | undefined
  const salt = content && (record.salt ?? '')
  if ((content && recordDigest(key, salt as string, content)) !== change.digest)
    throw broken(`${nameOf(record)} is not what was committed`)
  if (content !== undefined) readShape(Content, content, nameOf(record))
  const isLatest = head.revision === revision
  if (head.state === 'forgotten' || !(isLatest || pass === 'history')) return 0

  const { writer, trust } = authorHere(core, change)
  const at = isLatest ? head.at : Date.parse(change.at)
  const written: Revision = { key, revision, seq: change.seq, at, writer, trust, salt, content }
  if (kindOf(key) === 'artifact') written.lacksBytes = true
  const place = revisionKey(space, key, revision)
  const isNew = pass === 'first' || (await work.getText(place)) === undefined
  const text = isNew ? JSON.stringify(written) : ''
  if (isNew) work.putText(place, text)
  if (isNew && written.lacksBytes && content !== undefined) want(work, space, written)
  const earlier = pass === 'history' ? await readRevision(from, space, key, revision - 1) : undefined
  if (earlier !== undefined) work.put(pastKey(space, at, key, revision - 1), [key, revision - 1])
  if (!isLatest) return text.length

  const before = head.dueMs === undefined ? undefined : { ...head }
  head.isWithheld = content?.consent === 'withdrawn' || undefined
  head.dueMs = parseTime((content ?? earlier?.content)?.retainUntil)
  indexExpiry(turn, before, head)
  work.put(headKey(space, key), head)
  if (content !== undefined && isNew) await index(turn, written as Written, new Map())
  if (content !== undefined && pass === 'history') await indexLikeness(turn, written as Written)
  return text.length
}
