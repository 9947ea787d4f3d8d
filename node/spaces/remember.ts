import { isDeepStrictEqual } from 'node:util'
import {
  type Content,
  MAX_CONTRIBUTORS,
  MAX_EVIDENCE,
  MAX_TAGS,
  TRUSTS,
} from '../../protocol/spaces/record.ts'
import { timeOrderedId } from '../core/world.ts'
import { type Author, authorIn, type Put } from './draft.ts'
import { twinKey } from './indexes.ts'
import { type Reading, readCurrent } from './records.ts'
import type { Spaces } from './spaces.ts'
import type { Turn } from './turn.ts'

/** The contribution of a writer whose repeat was merged into another's record. */
export const REPEATED = 'repeated'

/** The record that says the same already. One that has been superseded no longer does. */
export async function findTwin(turn: Turn, kind: string, content: Content): Promise<Reading | undefined> {
  const keys = turn.row && (await turn.work.get<string[]>(twinKey(turn, kind, content)))
  for (const key of keys ?? []) {
    const twin = await readCurrent(turn.from, turn.space, key)
    if (twin?.successors.length === 0) return twin
  }
  return undefined
}

/** Where there is no room for all, the earlier ones stay, or a repeat could push out what others wrote. */
function union<Item>(earlier: Item[] = [], later: Item[] = [], max: number): Item[] | undefined {
  const all = [...earlier, ...later.filter((one) => !earlier.some((other) => isDeepStrictEqual(one, other)))]
  return all.length === 0 ? undefined : all.slice(0, max)
}

const higher = (one: number | undefined, other: number | undefined): number | undefined =>
  one === undefined || other === undefined ? (one ?? other) : Math.max(one, other)

/** The revision that adds to a record what a repeat of it brings, and whether that is anything. */
export function merge(twin: Reading, content: Content, author: Author): { put: Put; isNew: boolean } {
  const before = twin.content
  const isRaised = TRUSTS.indexOf(author.trust) < TRUSTS.indexOf(twin.trust)
  const [lead, second] = isRaised ? [author, authorIn(twin)] : [authorIn(twin), author]
  const witness =
    lead.writer === second.writer
      ? []
      : [{ id: second.writer, kind: 'agent' as const, contribution: REPEATED }]
  // What a record says of itself is read at its writer's trust, so one who has less only adds to its lists.
  const claimed = TRUSTS.indexOf(author.trust) > TRUSTS.indexOf(twin.trust) ? before : content
  const merged: Content = {
    ...claimed,
    ...before,
    evidence: union(before.evidence, content.evidence, MAX_EVIDENCE),
    tags: union(before.tags, content.tags, MAX_TAGS),
    contributors: union(before.contributors, [...(content.contributors ?? []), ...witness], MAX_CONTRIBUTORS),
    confidence: higher(before.confidence, claimed.confidence),
    salience: higher(before.salience, claimed.salience),
    consent: content.consent === 'withdrawn' ? content.consent : before.consent,
  }
  return {
    put: {
      op: 'put',
      key: twin.key,
      content: merged,
      ifRevision: twin.revision,
      author: lead,
      addedBy: author,
    },
    isNew: isRaised || JSON.stringify({ ...before, ...merged }) !== JSON.stringify(before),
  }
}

export function newKey({ core }: Spaces, { work }: Turn, kind: string): string {
  return `${kind}/${timeOrderedId(core.random, work.now)}`
}
