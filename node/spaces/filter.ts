import { isDeepStrictEqual } from 'node:util'
import { type Json, valueAt } from '../../did/json.ts'
import type { Filter } from '../../protocol/spaces/filter.ts'
import { kindOf, type Scope } from '../../protocol/spaces/record.ts'
import type { Revision } from './records.ts'

export { type Filter, FilterShape } from '../../protocol/spaces/filter.ts'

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
