import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import type { Json } from '../../did/json.ts'
import { compileSchema } from '../../protocol/schema/index.ts'

type Example = [schema: unknown, valid: unknown, invalid: unknown, message: string]

const integer = { type: 'integer' }
const pet = (kind: string) => ({ properties: { age: integer, kind: { const: kind } }, required: ['kind'] })

const FAMILIES: Record<string, Example[]> = {
  types: [
    [integer, 1, 1.5, 'the value must be an integer'],
    [{ type: ['array', 'number'] }, 1, {}, 'the value must be an array or a number'],
    [{ type: 'string', nullable: true }, null, 1, 'the value must be a string or null'],
    [{ type: 'string', format: 'email', 'x-own': 1 }, 'no address', 1, 'the value must be a string'],
  ],
  equality: [
    [{ enum: ['a', 1] }, 1, '1', 'the value must be one of "a", 1'],
    [{ const: { a: 1, b: [] } }, { b: [], a: 1 }, { a: 1, b: {} }, 'the value must be {"a":1,"b":[]}'],
    [
      { enum: [0, 1, 2, 3, 4, 5, 6, 7, 8] },
      -0,
      false,
      'the value must be one of 0, 1, 2, 3, 4, 5, 6, 7 or 1 more',
    ],
    [
      { uniqueItems: true },
      [1, '1', [1]],
      [
        { a: 1, b: 2 },
        { b: 2, a: 1 },
      ],
      '/1 must differ from every earlier item',
    ],
  ],
  numbers: [
    [{ minimum: 1 }, 1, 0, 'the value must be at least 1'],
    [{ exclusiveMaximum: 1 }, 0.5, 1, 'the value must be less than 1'],
    [{ minimum: 1, exclusiveMinimum: true }, 2, 1, 'the value must be greater than 1'],
    [{ multipleOf: 0.01 }, 19.99, 19.991, 'the value must be a multiple of 0.01'],
    [{ multipleOf: 3 }, 3e300, 1e300, 'the value must be a multiple of 3'],
    [{ multipleOf: 2e-30 }, 4e-30, 3e-30, 'the value must be a multiple of 2e-30'],
  ],
  strings: [
    [{ minLength: 2 }, 'ab', '😀', 'the value must have at least 2 characters'],
    [{ maxLength: 1 }, '😀', 'ab', 'the value must have at most 1 character'],
    [{ pattern: '\\d$' }, 'a1', '1\n', 'the value must match the pattern \\d$'],
  ],
  arrays: [
    [{ minItems: 1 }, [0], [], 'the value must have at least 1 item'],
    [{ maxItems: 0 }, [], [0], 'the value must have at most 0 items'],
    [{ prefixItems: [true], items: integer }, ['a', 1], ['a', 'b'], '/1 must be an integer'],
    [{ items: [true], additionalItems: false }, [1], [1, 2], '/1 must not be present'],
    [{ contains: integer }, ['a', 1], ['a'], 'the value must have at least 1 item matching "contains"'],
    [
      { contains: integer, maxContains: 1 },
      [1],
      [1, 2],
      'the value must have at most 1 item matching "contains"',
    ],
    [
      { prefixItems: [true], contains: integer, unevaluatedItems: false },
      ['a', 1],
      ['a', 1, 'b'],
      '/2 must not be present',
    ],
  ],
  objects: [
    [{ required: ['name'] }, { name: null }, {}, 'the value must have the property "name"'],
    [{ properties: { 'a/~': { items: integer } } }, {}, { 'a/~': [1, ''] }, '/a~1~0/1 must be an integer'],
    [{ maxProperties: 1 }, { a: 1 }, { a: 1, b: 1 }, 'the value must have at most 1 property'],
    [
      { patternProperties: { '^x-': true }, additionalProperties: false },
      { 'x-a': 1 },
      { z: 1, y: 1 },
      '/y must not be present',
    ],
    [
      { propertyNames: { maxLength: 1 } },
      { a: 1 },
      { ab: 1 },
      'the value must have only names that match "propertyNames", unlike "ab"',
    ],
    [
      { dependencies: { a: ['b'] } },
      { b: 1 },
      { a: 1 },
      'the value must have, along with "a", the property "b"',
    ],
    [{ dependencies: { a: pet('cat') } }, {}, { a: 1, kind: 'dog' }, '/kind must be "cat"'],
    [
      { allOf: [pet('cat')], unevaluatedProperties: false },
      { kind: 'cat' },
      { kind: 'cat', b: 1 },
      '/b must not be present',
    ],
    [
      { anyOf: [pet('cat'), true], unevaluatedProperties: false },
      { kind: 'cat', age: 1 },
      { age: 1 },
      '/age must not be present',
    ],
    [
      { ...pet('cat'), allOf: [{ unevaluatedProperties: false }] },
      1,
      { kind: 'cat' },
      '/kind must not be present',
    ],
    [
      { allOf: [{ unevaluatedProperties: integer }], unevaluatedProperties: false },
      { a: 1 },
      { a: '' },
      '/a must be an integer',
    ],
  ],
  applicators: [
    [{ anyOf: [integer, { type: 'null' }] }, null, '', 'the value must be an integer or null'],
    [{ anyOf: [{ minimum: 1 }, { type: 'null' }] }, 1, 0, 'the value must be at least 1'],
    [
      { anyOf: [{ minimum: 1 }, { maximum: -1 }] },
      1,
      0,
      'the value must match one of the schemas in "anyOf"',
    ],
    [
      { oneOf: [pet('cat'), pet('dog')] },
      { kind: 'dog' },
      { kind: 'dog', age: '' },
      '/age must be an integer',
    ],
    [{ oneOf: [integer, { minimum: 1 }] }, 0, 1, 'the value must match only one of the schemas in "oneOf"'],
    [{ not: integer }, '', 1, 'the value must not match the schema in "not"'],
    [
      JSON.parse('{"if":{"type":"integer"},"then":{"minimum":1},"else":{"const":"a"}}'),
      1,
      'b',
      'the value must be "a"',
    ],
  ],
  references: [
    [
      { $ref: '#/definitions/a~1b~01%25', definitions: { 'a/b~1%': integer } },
      1,
      '',
      'the value must be an integer',
    ],
    [{ type: 'array', items: { $ref: '#' } }, [[[]]], [[1]], '/0/0 must be an array'],
    [
      { $ref: '#n', maximum: 1, $defs: { a: { $anchor: 'n', ...integer } } },
      1,
      2,
      'the value must be at most 1',
    ],
    [{ $ref: '#n', definitions: { a: { $id: '#n', ...integer } } }, 1, '', 'the value must be an integer'],
    [{ $id: 'Tree', type: 'array', items: { $ref: 'Tree' } }, [[]], [1], '/0 must be an array'],
    [
      { items: { $id: 'inner', $ref: '#/$defs/a', $defs: { a: integer } }, $defs: { a: false } },
      [1],
      [''],
      '/0 must be an integer',
    ],
  ],
}

describe.each(Object.entries(FAMILIES))('%s', (_, examples) => {
  test.each(examples)('%j', (schema, valid, invalid, message) => {
    const validate = compileSchema(schema as Json)
    expect(validate(valid as Json)).toBeUndefined()
    expect(validate(invalid as Json)).toBe(message)
  })
})

test.each<[unknown, string]>([
  [[], 'the schema must be an object, true or false'],
  [
    { items: { $ref: 'other.json' } },
    '/items/$ref in the schema names another document, "other.json", and none is ever fetched; copy',
  ],
  [{ $ref: '#/$defs/gone' }, 'which does not exist'],
  [{ $ref: '#/__proto__' }, 'which does not exist'],
  [{ $ref: '#/%' }, 'broken percent escape'],
  [{ $ref: '#a', $defs: { x: { $anchor: 'a' }, y: { $anchor: 'a' } } }, 'could mean two schemas'],
  [{ $ref: '#a', default: { $anchor: 'a' } }, 'which does not exist'],
  [{ $dynamicRef: '#a' }, '/$dynamicRef in the schema is not supported; use $ref'],
  [{ $recursiveRef: '#' }, 'is not supported'],
  [{ $async: true }, 'is not supported'],
  [{ type: 'float' }, '/type in the schema must name only these types'],
  [{ type: [] }, 'at least one type'],
  [{ properties: { a: { required: true } } }, '/properties/a/required in the schema must be an array of'],
  [{ properties: [] }, 'must be an object'],
  [{ minimum: { $data: '1/a' } }, 'must be a number'],
  [{ exclusiveMinimum: true }, 'have minimum beside it'],
  [{ multipleOf: 0 }, 'greater than 0'],
  [{ maxLength: -1 }, 'whole number'],
  [{ uniqueItems: 'yes' }, 'true or false'],
  [{ enum: 'a' }, 'must be an array'],
  [{ anyOf: [] }, 'at least one schema'],
  [{ allOf: {} }, 'array of schemas'],
  [{ items: [], prefixItems: [] }, 'must be one schema'],
])('%j is refused', (schema, message) => {
  expect(() => compileSchema(schema as Json)).toThrow(
    expect.objectContaining({ code: 'invalid_schema', message: expect.stringContaining(message) }),
  )
})

test.each(['draft-2020-12', 'draft-07', 'openapi-3.0'] as const)('reads what zod writes as %s', (target) => {
  const Part = z.object({
    id: z.uuid(),
    at: z.iso.datetime(),
    contact: z.email().nullable(),
    price: z.number().positive().multipleOf(0.01),
    get parts() {
      return z.array(Part)
    },
  })
  const validate = compileSchema(z.toJSONSchema(Part, { target }) as Json)
  const id = '3f2b8c1e-5d4a-4b6c-9e7f-0a1b2c3d4e5f'
  const part = { id, at: '2024-02-29T10:00:00Z', contact: null, price: 0.07, parts: [] }
  expect(validate({ ...part, contact: 'ada@example.com', parts: [part] })).toBeUndefined()
  expect(validate({ ...part, parts: [{ ...part, price: 0 }] })).toBe('/parts/0/price must be greater than 0')
  expect(validate({ ...part, at: '2023-02-29T10:00:00Z' })).toMatch(/^\/at must match the pattern/)
})
