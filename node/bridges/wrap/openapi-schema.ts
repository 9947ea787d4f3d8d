// A schema of an OpenAPI document, as a JSON Schema that stands alone.
import { isObject, type Json, type JsonObject } from '../../../did/json.ts'
import { quote, Refusal } from '../../../did/refusal.ts'
import { mapSubschemas, pointedTo } from '../../../protocol/schema/inline.ts'

const MAX_HOPS = 16

function target(document: JsonObject, reference: string): Json {
  const found = pointedTo(document, reference)
  if (found !== undefined) return found
  throw new Refusal('invalid_schema', `the document has nothing at ${quote(reference)}`, {
    hint: 'Other files are never fetched. Bundle the description into one.',
  })
}

/** A parameter, a body or a response, with any reference to it followed. */
export function resolve(document: JsonObject, given: Json | undefined): JsonObject {
  let value = given
  for (let hops = 0; isObject(value) && typeof value.$ref === 'string' && hops < MAX_HOPS; hops++)
    value = target(document, value.$ref)
  return isObject(value) ? value : {}
}

/** What version 3.0 says in words of its own. */
function modernised({
  nullable,
  example: _example,
  xml: _xml,
  discriminator: _by,
  externalDocs: _docs,
  ...schema
}: JsonObject): JsonObject {
  for (const [flag, bound] of [
    ['exclusiveMinimum', 'minimum'],
    ['exclusiveMaximum', 'maximum'],
  ] as const) {
    if (typeof schema[flag] !== 'boolean') continue
    if (schema[flag] && schema[bound] !== undefined) schema[flag] = schema[bound]
    else delete schema[flag]
  }
  if (nullable !== true) return schema
  const isPlain =
    typeof schema.type === 'string' && !['enum', 'allOf', 'oneOf', 'anyOf'].some((name) => name in schema)
  return isPlain
    ? { ...schema, type: [schema.type as string, 'null'] }
    : { anyOf: [schema, { type: 'null' }] }
}

/** Members that only the other `side` has are not required of this one. */
export function standalone(document: JsonObject, root: Json, side: 'input' | 'output'): Json {
  const names = new Map<string, string>()
  const absent = side === 'input' ? 'readOnly' : 'writeOnly'
  const convert = (schema: Json): Json => {
    if (!isObject(schema)) return schema
    const own = mapSubschemas(schema, convert)
    const { $ref: reference, required, properties } = schema
    if (typeof reference === 'string') {
      const last = reference.slice(reference.lastIndexOf('/') + 1).replace(/[^\w.-]/g, '_')
      if (!names.has(reference))
        names.set(reference, [...names.values()].includes(last) ? `${last}_${names.size}` : last)
      own.$ref = `#/$defs/${names.get(reference)}`
    }
    if (Array.isArray(required) && isObject(properties))
      own.required = required.filter((name) => resolve(document, properties[name as string])[absent] !== true)
    return modernised(own)
  }
  const converted = convert(root)
  const definitions: [string, Json][] = []
  // A map's iterator reaches the references that are added on the way.
  for (const [reference, name] of names) definitions.push([name, convert(target(document, reference))])
  return definitions.length === 0
    ? converted
    : { ...(converted as JsonObject), $defs: Object.fromEntries(definitions) }
}
