import { z } from 'zod'
import { isObject } from '../../did/json.ts'
import { parseTime, timestamp } from '../../did/time.ts'
import { Content, IMPORTER, kindOf, supersededIn, Trust } from '../../protocol/spaces/record.ts'
import type { Reading } from './records.ts'

export const RecordView = z.object({
  key: z.string(),
  space: z.string(),
  from: z.string().optional().describe('The node whose space it is, if that is another'),
  kind: z.string(),
  revision: z.number(),
  writer: z.string().describe('A DID, token:<name> or import:<format>'),
  trust: Trust,
  seq: z.number().describe('The commit that made this revision'),
  createdAt: z.string(),
  updatedAt: z.string(),
  ...Content.shape,
  supersedes: z.array(z.string()).optional(),
  supersededBy: z.array(z.string()).optional(),
})
export type RecordView = z.output<typeof RecordView>

/** Whose space a record is shown as being of. */
export interface Source {
  name: string
  from?: string | undefined
}

/** An imported record has the times of its source. Its history says when it came here. */
export function timesOf({ writer, content, head, at }: Reading): { createdAt: string; updatedAt: string } {
  const claims = writer.startsWith(IMPORTER) ? content.extensions?.imported : undefined
  const [created, updated] = isObject(claims) ? [claims.created, claims.updated].map(parseTime) : []
  return {
    createdAt: timestamp(created ?? updated ?? head.createdAt),
    updatedAt: timestamp(updated ?? created ?? at),
  }
}

export function viewOf({ name, from }: Source, record: Reading): RecordView {
  const { key, revision, writer, trust, seq, content, head, successors } = record
  const supersedes = supersededIn(content)
  return {
    key,
    space: name,
    from,
    kind: kindOf(key),
    revision,
    writer,
    trust,
    seq,
    ...timesOf(record),
    mediaType: typeof content.body === 'string' ? 'text/plain' : 'application/json',
    tags: [],
    ...content,
    automerge: undefined,
    consent: head.isWithheld ? 'withdrawn' : 'granted',
    supersedes: supersedes.length === 0 ? undefined : supersedes,
    supersededBy: successors.length === 0 ? undefined : successors.map((one) => one.key),
  }
}

/** With its Automerge document, if it has one, which is too large and too opaque for a list. */
export function wholeViewOf(source: Source, record: Reading): RecordView {
  return { ...viewOf(source, record), automerge: record.content.automerge }
}
