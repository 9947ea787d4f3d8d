import { isDeepStrictEqual } from 'node:util'
import { z } from 'zod'
import { type Json, valueAt } from '../../did/json.ts'
import { AnyObject } from '../../protocol/shape.ts'
import { Kind, kindOf, Metadata, Scope, Trust } from '../../protocol/spaces/record.ts'
import type { Revision } from './records.ts'

const isField = (path: string): boolean =>
  Object.hasOwn(Metadata.shape, path.split('.')[0] ?? '') || /^body(\.|$)/.test(path)

/** The members by which an operation chooses records. All that are given must hold. */
export const FilterShape = {
  kinds: z.array(Kind).max(32).optional().describe('Any of these'),
  tags: z.array(z.string().min(1)).max(32).optional().describe('All of these'),
  trusts: z.array(Trust).max(4).optional().describe('Any of these'),
  writer: z.string().min(1).max(600).optional().describe('A DID, or token:<name>'),
  scope: Scope.optional().describe("Each part given must be the record's"),
  where: AnyObject.refine(
    (where) => Object.keys(where).every(isField),
    `must name fields under body or ${Object.keys(Metadata.shape).join(', ')}`,
  )
    .optional()
    .describe('Values by dotted path, such as {"extensions.team": "ops"}'),
}
export type Filter = z.output<z.ZodObject<typeof FilterShape>>

// A flag gives only text, which should still find a number or a boolean.
const isLike = (found: Json | undefined, wanted: Json): boolean =>
  isDeepStrictEqual(found, wanted) ||
  (found !== undefined && typeof found !== 'object' && String(found) === wanted)

export function matchesFilter(
  { kinds, tags, trusts, writer, scope, where }: Filter,
  record: Pick<Revision, 'key' | 'writer' | 'trust' | 'content'>,
): boolean {
  const { content } = record
  if (kinds?.length && !kinds.includes(kindOf(record.key))) return false
  if (trusts?.length && !trusts.includes(record.trust)) return false
  if (writer !== undefined && writer !== record.writer) return false
  if (tags?.some((tag) => !content?.tags?.includes(tag))) return false
  const parts = Object.entries(scope ?? {}) as [keyof Scope, string | undefined][]
  if (parts.some(([part, value]) => value !== undefined && content?.scope?.[part] !== value)) return false
  return Object.entries(where ?? {}).every(([path, wanted]) => {
    const found = valueAt(content as Json, path)
    return isLike(found, wanted) || (Array.isArray(found) && found.some((one) => isLike(one, wanted)))
  })
}

/** Whether it would choose every record. */
export function isEmpty({ kinds, tags, trusts, writer, scope, where }: Filter): boolean {
  const named = [
    ...(kinds ?? []),
    ...(tags ?? []),
    ...(trusts ?? []),
    writer,
    ...Object.values(scope ?? {}),
    ...Object.keys(where ?? {}),
  ]
  return named.every((one) => one === undefined)
}
