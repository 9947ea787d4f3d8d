import { isDeepStrictEqual } from 'node:util'
import { parseTime } from '../../did/time.ts'
import { type Content, supersededIn } from '../../protocol/spaces/record.ts'
import type { Put, Step } from './draft.ts'
import { conflictKeyOf } from './indexes.ts'
import { endOf, readCurrent, readSuccessors, startOf } from './records.ts'
import type { Turn } from './turn.ts'

interface Claim {
  key: string
  content: Content
  fromMs: number
  untilMs: number
}

const MAX_WALK = 10_000

const putsOf = (steps: Step[]): Put[] => steps.filter((step) => step.op === 'put')
const keysOf = (steps: Step[]): Set<string> =>
  new Set(steps.flatMap((step) => ('key' in step ? [step.key] : [])))

/** The records that answer the same question otherwise, for the same scope and an overlapping time. */
export async function findContradictions(turn: Turn, put: Put, steps: Step[]): Promise<string[]> {
  const { work, space, from } = turn
  const indexKey = conflictKeyOf(turn, put.content)
  if (indexKey === undefined) return []
  const changed = keysOf(steps)
  const puts = putsOf(steps)
  const claimOf = async (key: string, content: Content, at: number): Promise<Claim> => {
    // A record ends where another supersedes it, be that stored or in this very proposal.
    const stored = (await readSuccessors(from, space, key)).filter((one) => !changed.has(one.key))
    const proposed = puts.filter((one) => supersededIn(one.content).includes(key))
    const ends = [
      ...stored.map((one) => one.fromMs),
      ...proposed.map((one) => parseTime(one.content.validFrom) ?? work.now),
    ]
    return { key, content, fromMs: startOf({ content, at }), untilMs: Math.min(endOf({ content }), ...ends) }
  }

  const others: Claim[] = []
  for (const key of (await work.get<string[]>(indexKey)) ?? []) {
    const record = changed.has(key) ? undefined : await readCurrent(from, space, key)
    if (record !== undefined) others.push(await claimOf(key, record.content, record.at))
  }
  for (const { key, content } of puts.slice(0, puts.indexOf(put))) {
    if (content.conflictKey === put.content.conflictKey && conflictKeyOf(turn, content) === indexKey)
      others.push(await claimOf(key, content, work.now))
  }
  const own = await claimOf(put.key, put.content, work.now)
  return others
    .filter((other) => Math.max(own.fromMs, other.fromMs) < Math.min(own.untilMs, other.untilMs))
    .filter((other) => !isDeepStrictEqual(other.content.body, own.content.body))
    .map(({ key }) => key)
}

/** Whether what the record supersedes leads back to it, which would put all of those out of force. */
export async function findsCircle(
  { from, space }: Turn,
  { key, content }: Put,
  steps: Step[],
): Promise<boolean> {
  const proposed = new Map(putsOf(steps).map((put) => [put.key, put.content]))
  const changed = keysOf(steps)
  const targets = new Set(supersededIn(content))
  // Upward from the record, since a new one has no successors, however long the line below it is.
  const above = new Set([key])
  for (const one of above) {
    if (targets.has(one) || above.size > MAX_WALK) return true
    for (const successor of await readSuccessors(from, space, one))
      if (!changed.has(successor.key)) above.add(successor.key)
    for (const [other, its] of proposed)
      if (other !== key && its.links && supersededIn(its).includes(one)) above.add(other)
  }
  return false
}
