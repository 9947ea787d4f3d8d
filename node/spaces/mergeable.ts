// How a record of Automerge's media type changes at its writer.
import { isDeepStrictEqual } from 'node:util'
import { isObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { AUTOMERGE } from '../../protocol/spaces/mergeable.ts'
import { type Content, type Metadata, TRUSTS } from '../../protocol/spaces/record.ts'
import type { Author, Put, Step } from './draft.ts'
import type { MergeJob } from './merge/job.ts'
import { checkLimits } from './policy.ts'
import { type Reading, readCurrent, readRevision } from './records.ts'
import type { Spaces } from './spaces.ts'
import type { Turn } from './turn.ts'

export function notMergeable(key: string): Refusal {
  return new Refusal(
    'conflict',
    `${key} is a plain record, and only records of the type ${AUTOMERGE} merge`,
    {
      hint: 'Change it with "anp-node state put". At its writer, --merge makes it one that does.',
    },
  )
}

export function requireObject(key: string, { body }: Content): void {
  if (!isObject(body)) throw new Refusal('invalid_input', `the body of ${key} must be an object, to merge`)
}

/**
 * Gives a put of that type the document whose value is its body, as an edit of the one that is there. So no put,
 * restore or migration cuts off the edits that others are making meanwhile.
 */
export async function withDocument(spaces: Spaces, { from, space }: Turn, step: Step): Promise<Step> {
  if (step.op !== 'put' || step.content.mediaType !== AUTOMERGE || step.isMerged || step.setsConsent)
    return step
  const { key, content } = step
  requireObject(key, content)
  const { document, body } = await spaces.merger.run({
    document: (await readCurrent(from, space, key))?.content.automerge ?? content.automerge,
    edits: [{ op: 'set', path: [], value: content.body }],
  })
  const whole = { ...step, content: { ...content, body, automerge: document } }
  checkLimits(spaces.core, { steps: [whole] })
  return whole
}

export interface Folded {
  content: Content
  /** The record that it builds on. */
  current: Reading | undefined
  isIncomplete: boolean
}

/** The record with these changes and edits in it. Metadata that is given replaces what it had, member by member. */
export async function fold(
  { merger }: Spaces,
  { from, space }: Pick<Turn, 'from' | 'space'>,
  key: string,
  metadata: Metadata,
  job: Omit<MergeJob, 'document'>,
): Promise<Folded> {
  const current = await readCurrent(from, space, key)
  if (current !== undefined && current.content.automerge === undefined) throw notMergeable(key)
  const { document, body, isIncomplete } = await merger.run({ document: current?.content.automerge, ...job })
  const content = { ...current?.content, ...metadata, mediaType: AUTOMERGE, body, automerge: document }
  return { content, current, isIncomplete }
}

/** An edit that has waited for review, with what others have edited meanwhile. Any other put stays as it is. */
export async function onLatest(spaces: Spaces, place: Pick<Turn, 'from' | 'space'>, put: Put): Promise<Put> {
  const { from, space } = place
  const { body: _, automerge, ...metadata } = put.content
  if (automerge === undefined) return put
  const latest = await readCurrent(from, space, put.key)
  if (latest?.content.automerge === undefined) return { ...put, isMerged: true }
  const author = put.author && leastTrusted(put.author, latest)
  if (latest.revision === put.ifRevision) return { ...put, author, isMerged: true }
  // What it only carried over must not undo what others have said since.
  const before = (await readRevision(from, space, put.key, put.ifRevision ?? 0))?.content
  const said = Object.entries(metadata).filter(
    ([name, value]) => !isDeepStrictEqual(value, before?.[name as keyof Metadata]),
  )
  const { content } = await fold(spaces, place, put.key, Object.fromEntries(said), { changes: [automerge] })
  return { ...put, content, author, ifRevision: latest.revision, isMerged: true }
}

/** What was there stays in a record that merges, so an edit must not raise the trust in it. */
export function leastTrusted(editor: Author, current: Reading | undefined): Author {
  const trust = TRUSTS[Math.max(TRUSTS.indexOf(editor.trust), TRUSTS.indexOf(current?.trust ?? 'owner'))]
  return { writer: editor.writer, trust: trust as Author['trust'] }
}

export const lacksEarlier = (key: string): string =>
  `the changes to ${key} build on others that have not arrived`
