import { parseTime } from '../../did/time.ts'
import { isGoverned, kindOf, MAX_LINKS, readable, supersededIn } from '../../protocol/spaces/record.ts'
import { findSecret } from '../../protocol/spaces/screen/index.ts'
import type { Objection } from '../../protocol/spaces/state.ts'
import { findsCircle } from './contradictions.ts'
import type { Put, Step } from './draft.ts'
import { readForgotten } from './indexes.ts'
import { artifactIn } from './install.ts'
import { dueOf, readCurrent, readHead, revisionsFrom } from './records.ts'
import type { Spaces } from './spaces.ts'
import type { Turn } from './turn.ts'

/** Why a content cannot be stored, even with an operator's approval. */
export async function findRefusal(
  { artifacts }: Spaces,
  turn: Turn,
  put: Put,
  steps: Step[],
  isForeign: boolean,
): Promise<Objection | undefined> {
  const { key, content, setsConsent } = put
  // Consent must be withdrawable from a record that a later version finds fault with.
  if (setsConsent) return undefined
  const secret = findSecret({ key, ...readable(content) })
  if (secret !== undefined)
    return {
      code: 'secret_detected',
      reason: `the record holds what looks like ${secret.kind}, at ${secret.path}`,
    }
  const invalid = (reason: string): Objection => ({ code: 'invalid_input', reason: `${key} ${reason}` })
  const [fromMs, untilMs] = [parseTime(content.validFrom), parseTime(content.validUntil)]
  if (fromMs !== undefined && untilMs !== undefined && untilMs <= fromMs)
    return invalid('has a validUntil that is not after its validFrom')
  // It would be acknowledged, and erased within the minute.
  if (!put.isReviewed && dueOf(content) <= turn.work.now) return invalid('has a retainUntil that has passed')
  if ((content.links?.length ?? 0) > MAX_LINKS)
    return invalid(`has more than ${MAX_LINKS} links, counting what it supersedes`)
  if (supersededIn(content).length > 0 && (await findsCircle(turn, put, steps)))
    return invalid('would supersede itself, or what supersedes it')
  // Otherwise a plain memory could put standing instructions out of force.
  const governed = isGoverned(key) ? undefined : supersededIn(content).find(isGoverned)
  if (governed !== undefined) return invalid(`cannot supersede ${governed}, which only a role or skill can`)
  // The edits that others are making would have nothing left to merge into.
  if (content.automerge === undefined && !put.isReviewed) {
    if ((await readCurrent(turn.from, turn.space, key))?.content.automerge !== undefined)
      return { code: 'conflict', reason: `${key} is a record that merges, and a plain one cannot replace it` }
  }
  if (kindOf(key) === 'artifact') {
    const artifact = artifactIn(key, content)
    if (artifact === undefined) return invalid('must have the body {digest, size} that an upload gives')
    const size = await artifacts.sizeOf(turn.work, turn.space, artifact.digest)
    if (size !== undefined && size !== artifact.size)
      return invalid(`has ${size} bytes, not ${artifact.size}`)
  }
  if (isForeign && (await readForgotten(turn, content)) !== undefined) {
    return {
      code: 'forgotten',
      reason: `what ${key} says has been forgotten here, and others cannot bring it back`,
    }
  }
  return undefined
}

/** A record's retention ends in forgetting all its revisions, which only the owner may do to others' words. */
export async function findEarlyEnd(
  { from, space }: Turn,
  { key, content }: Put,
  writer: string,
): Promise<Objection | undefined> {
  const dueMs = parseTime(content.retainUntil)
  if (dueMs === undefined) return undefined
  const head = await readHead(from, space, key)
  if (head === undefined || dueMs >= (head.dueMs ?? Number.POSITIVE_INFINITY)) return undefined
  for await (const revision of revisionsFrom(from, space, key, head.revision)) {
    if (revision.content === undefined || revision.writer === writer) continue
    return {
      code: 'forbidden',
      reason: `that retainUntil would erase what others wrote in ${key}; leave it out, or ask the operator`,
    }
  }
  return undefined
}
