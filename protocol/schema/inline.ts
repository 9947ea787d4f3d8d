// Rewrites schemas for readers that resolve no reference, and for those that take them out of a larger document.
import { isObject, type Json, type JsonObject } from '../../did/json.ts'
import { HOLD_SCHEMAS, HOLD_SCHEMAS_BY_NAME } from './references.ts'

const MAX_NODES = 2000
const MAX_DEPTH = 24

/** A copy of a schema, with each schema directly inside it replaced. */
export function mapSubschemas(schema: JsonObject, map: (inner: Json) => Json): JsonObject {
  const mapped = Object.entries(schema).map(([keyword, value]): [string, Json] => {
    if (HOLD_SCHEMAS.has(keyword))
      return [keyword, Array.isArray(value) ? value.map((one) => map(one)) : map(value)]
    if (!HOLD_SCHEMAS_BY_NAME.has(keyword) || !isObject(value)) return [keyword, value]
    return [keyword, Object.fromEntries(Object.entries(value).map(([name, one]) => [name, map(one)]))]
  })
  return Object.fromEntries(mapped)
}

/** What a reference such as `#/$defs/a` points to. Nothing outside `root` is ever fetched. */
export function pointedTo(root: Json, reference: string): Json | undefined {
  if (reference !== '#' && !reference.startsWith('#/')) return undefined
  let value: Json | undefined = root
  for (const step of reference.split('/').slice(1)) {
    let name: string
    try {
      name = decodeURIComponent(step).replaceAll('~1', '/').replaceAll('~0', '~')
    } catch {
      return undefined
    }
    if (typeof value !== 'object' || value === null || !Object.hasOwn(value, name)) return undefined
    value = (value as JsonObject)[name]
  }
  return value
}

/**
 * The schema with its references written out, from the first of `roots` that has each. One that is recursive, missing
 * or past `maxNodes` allows anything, and the result is then not `isExact`.
 */
export function inlineRefs(
  schema: Json,
  roots: Json[],
  maxNodes = MAX_NODES,
): { schema: Json; isExact: boolean } {
  let left = maxNodes
  let isExact = true
  const inline = (one: Json, within: Json[]): Json => {
    if (!isObject(one)) return one
    left--
    const { $ref: reference, $defs: _defs, definitions: _definitions, ...rest } = one
    const own = mapSubschemas(rest, (inner) => inline(inner, [...within, one]))
    if (typeof reference !== 'string') return own
    const target = roots.map((root) => pointedTo(root, reference)).find((found) => found !== undefined)
    if (target === undefined || within.includes(target) || left < 0 || within.length > MAX_DEPTH) {
      isExact = false
      return own
    }
    const written = inline(target, [...within, one])
    const isApart =
      isObject(written) &&
      Object.keys(own).every(
        (keyword) => /^(title|description|default)$/.test(keyword) || keyword.startsWith('$'),
      )
    return isApart ? { ...written, ...own } : { allOf: [written, own] }
  }
  return { schema: inline(schema, []), isExact }
}
