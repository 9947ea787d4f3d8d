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

/** The record that says the same already. One that has been superseded no longer does. */
export async function findTwin(turn: Turn, kind: string, content: Content): Promise<Reading | undefined> {
  const key = turn.row && (await turn.work.getText(twinKey(turn, kind, content)))
  const twin = key === undefined ? undefined : await readCurrent(turn.from, turn.space, key)
  return twin?.successors.length === 0 ? twin : undefined
}

/** The later ones, where there is no room for all. */
function union<Item>(earlier: Item[] = [], later: Item[] = [], max: number): Item[] | undefined {
  const all = [...earlier, ...later.filter((one) => !earlier.some((other) => isDeepStrictEqual(one, other)))]
  return all.length === 0 ? undefined : all.slice(-max)
}

const higher = (one: number | undefined, other: number | undefined): number | undefined =>
  one === undefined || other === undefined ? (one ?? other) : Math.max(one, other)

/** The revision that adds to a record what a repeat of it brings, if that is anything. */
export function merge(twin: Reading, content: Content, author: Author): Put | undefined {
  const before = twin.content
  const isRaised = TRUSTS.indexOf(author.trust) < TRUSTS.indexOf(twin.trust)
  const [lead, second] = isRaised ? [author, authorIn(twin)] : [authorIn(twin), author]
  const witness =
    lead.writer === second.writer
      ? []
      : [{ id: second.writer, kind: 'agent' as const, contribution: 'repeated' }]
  const merged: Content = {
    ...content,
    ...before,
    evidence: union(before.evidence, content.evidence, MAX_EVIDENCE),
    tags: union(before.tags, content.tags, MAX_TAGS),
    contributors: union(before.contributors, [...(content.contributors ?? []), ...witness], MAX_CONTRIBUTORS),
    confidence: higher(before.confidence, content.confidence),
    salience: higher(before.salience, content.salience),
    consent: content.consent === 'withdrawn' ? content.consent : before.consent,
  }
  if (!isRaised && JSON.stringify({ ...before, ...merged }) === JSON.stringify(before)) return undefined
  return {
    op: 'put',
    key: twin.key,
    content: merged,
    ifRevision: twin.revision,
    author: lead,
    addedBy: author.trust,
  }
}

export function newKey({ core }: Spaces, { work }: Turn, kind: string): string {
  return `${kind}/${timeOrderedId(core.random, work.now)}`
}
