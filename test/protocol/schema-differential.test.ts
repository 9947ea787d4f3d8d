import { Ajv2020 } from 'ajv/dist/2020.js'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import type { Json, JsonObject } from '../../did/json.ts'
import { compileSchema } from '../../protocol/schema/index.ts'

// Few names and few scalars, so that schemas and values often meet.
const name = fc.constantFrom('a', 'b', 'ab', '1')
const scalar = fc.constantFrom<Json>(null, true, false, 0, 1, -1, 2, 1.5, 6, '', 'a', 'ab', '😀', '1')
const count = fc.nat(3)
const byName = <T>(member: fc.Arbitrary<T>, key = name) =>
  fc.dictionary(key, member, { maxKeys: 3, noNullPrototype: true })
const some = <T>(member: fc.Arbitrary<T>) => fc.array(member, { minLength: 1, maxLength: 3 })

function values(depth: number): fc.Arbitrary<Json> {
  if (depth === 0) return scalar
  const inner = values(depth - 1)
  return fc.oneof(scalar, fc.array(inner, { maxLength: 3 }), byName(inner))
}

const keyword = ([key, value]: [string, fc.Arbitrary<unknown>]) =>
  value.map((v) => ({ [key]: v }) as JsonObject)
const pattern = fc.constantFrom('^a', 'b$', '^.$', '\\d')
const type = fc.constantFrom('null', 'boolean', 'integer', 'number', 'string', 'array', 'object')

const ASSERTIONS = Object.entries({
  type: fc.oneof(type, fc.uniqueArray(type, { minLength: 1, maxLength: 4 })),
  const: values(1),
  enum: fc.array(values(1), { minLength: 1, maxLength: 12 }),
  minimum: count,
  maximum: count,
  exclusiveMinimum: count,
  exclusiveMaximum: count,
  multipleOf: fc.constantFrom(0.5, 2, 3),
  minLength: count,
  maxLength: count,
  pattern,
  minItems: count,
  maxItems: count,
  uniqueItems: fc.boolean(),
  minProperties: count,
  maxProperties: count,
  required: fc.uniqueArray(name, { maxLength: 2 }),
  dependentRequired: byName(fc.uniqueArray(name, { maxLength: 2 })),
}).map(keyword)

// `unevaluated…` is left to the examples: ajv counts what failed branches and `contains` evaluate otherwise.
function schemas(depth: number): fc.Arbitrary<Json> {
  const parts = [fc.oneof(...ASSERTIONS)]
  if (depth > 0) {
    const same = schemas(depth - 1)
    const member = fc.oneof(
      { arbitrary: same, weight: 5 },
      { arbitrary: fc.constant({ $ref: '#' }), weight: 1 },
    )
    const applicators = Object.entries({
      allOf: some(same),
      anyOf: some(same),
      oneOf: some(same),
      not: same,
      dependentSchemas: byName(same),
      properties: byName(member),
      patternProperties: byName(member, pattern),
      additionalProperties: member,
      propertyNames: same,
      prefixItems: some(member),
      items: member,
    }).map(keyword)
    const conditional = fc.tuple(...['if', 'then', 'else'].map((key) => keyword([key, same]))).map(merged)
    const contains = fc.record(
      { contains: same, minContains: count, maxContains: count },
      { requiredKeys: ['contains'] },
    )
    parts.push(fc.oneof(...applicators, conditional, contains))
  }
  return fc.oneof(
    { arbitrary: fc.boolean(), weight: 1 },
    { arbitrary: some(fc.oneof(...parts)).map(merged), weight: 9 },
  )
}

function merged(parts: JsonObject[]): JsonObject {
  return Object.assign({}, ...parts)
}

test('agrees with ajv on generated schemas and values', () => {
  const ajv = new Ajv2020({ strict: false, allErrors: true, validateSchema: false })
  // Its tracking of evaluated members throws on some nested conditionals, and no schema here needs it.
  ajv.opts.unevaluated = false
  const verdicts = { valid: 0, invalid: 0 }
  fc.assert(
    fc.property(schemas(3), fc.array(values(2), { minLength: 20, maxLength: 20 }), (schema, samples) => {
      const ours = compileSchema(schema)
      const theirs = ajv.compile(schema as object)
      for (const value of samples) {
        const valid = theirs(value)
        expect(ours(value) === undefined, JSON.stringify(value)).toBe(valid)
        verdicts[valid ? 'valid' : 'invalid']++
      }
    }),
    { seed: 7, numRuns: 600 },
  )
  expect(Math.min(verdicts.valid, verdicts.invalid)).toBeGreaterThan(3000)
})
