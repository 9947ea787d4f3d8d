import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import type { Json, JsonObject } from '../../did/json.ts'
import { hashable } from '../../protocol/schema/budget.ts'
import { compileSchema } from '../../protocol/schema/index.ts'

const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, i) => make(i))
const keyed = (count: number, make: (index: number) => Json): JsonObject =>
  Object.fromEntries(times(count, (index) => [`k${index}`, make(index)]))
const nested = (depth: number, wrap: (inner: Json) => Json, leaf: Json): Json =>
  depth === 0 ? leaf : wrap(nested(depth - 1, wrap, leaf))
const refusal = (code: string, text = '') =>
  expect.objectContaining({ name: 'Refusal', code, message: expect.stringContaining(text) })

/** Applies the leaf 2^levels times. */
function doubling(levels: number, leaf: Json): JsonObject {
  const ref = (index: number) => ({ $ref: `#/$defs/k${index}` })
  return {
    ...ref(levels),
    $defs: keyed(levels + 1, (i) => (i === 0 ? leaf : { allOf: [ref(i - 1), ref(i - 1)] })),
  }
}

function mebibyteOf(make: (index: number) => Json): Json[] {
  const items: Json[] = []
  for (let size = 0; size < 2 ** 20; size += JSON.stringify(items.at(-1)).length + 1)
    items.push(make(items.length))
  return items
}

describe('a validation ends', () => {
  // The schemas alone are far within the budget: only the charge for the named work can spend it.
  test.each<[string, Json, Json]>([
    ['references that double', doubling(23, true), 1],
    ['listing keys', doubling(10, { minProperties: 1 }), keyed(5000, () => 0)],
    ['looking names up', doubling(10, { required: times(5000, () => 'a') }), { a: 1 }],
    ['counting code points', doubling(10, { maxLength: 40_000 }), '😀'.repeat(25_000)],
    ['comparing items', doubling(10, { uniqueItems: true }), times(1000, (i) => i)],
    ['comparing long texts', doubling(10, { not: { const: [] } }), 'a'.repeat(100_000)],
    ['dividing huge numbers', doubling(15, { multipleOf: 5e-324 }), 1e308],
    ['a big pattern on a long text', { pattern: '[ab]{1000}c' }, 'a'.repeat(20_000)],
    ['a big pattern behind a loop', { pattern: '^a*[ab]{1000}c' }, 'a'.repeat(20_000)],
    ['a pattern whose repeats drift', doubling(4, { pattern: '^(?:a?){1000}$' }), 'a'.repeat(1000)],
  ])('%s', (_, schema, value) => {
    const validate = compileSchema(schema)
    expect(() => validate(value)).toThrow(refusal('too_large'))
  })

  test('a pattern that would backtrack', () => {
    expect(compileSchema({ pattern: '^(a+)+$' })(`${'a'.repeat(100_000)}!`)).toMatch(/must match/)
  })

  test('a chain of references longer than the stack', () => {
    const $defs = keyed(5001, (i) => (i === 5000 ? true : { $ref: `#/$defs/k${i + 1}` }))
    const validate = compileSchema({ $ref: '#/$defs/k0', $defs })
    expect(() => validate(1)).toThrow(refusal('too_large'))
  })

  test('and the next one has a budget of its own', () => {
    const validate = compileSchema(doubling(10, { items: true }))
    expect(() => validate(times(10_000, () => 0))).toThrow(refusal('too_large'))
    expect(validate([0])).toBeUndefined()
  })

  test('in the same way whatever the order of the keys', () => {
    const validate = compileSchema({
      ...doubling(10, { items: true }),
      additionalProperties: { $ref: '#/$defs/k10', type: 'array' },
    })
    const costly = times(10_000, () => 0)
    expect(() => validate({ a: 1, b: costly })).toThrow(refusal('too_large'))
    expect(() => validate({ b: costly, a: 1 })).toThrow(refusal('too_large'))
  })
})

describe('a compilation ends', () => {
  test.each<[string, unknown, string]>([
    ['a reference to itself', { $ref: '#' }, '/$ref in the schema leads back to itself'],
    ['a loop through applicators', { anyOf: [true, { not: { if: { $ref: '#' } } }] }, 'leads back'],
    ['a loop through a dependency', { dependentSchemas: { a: { $ref: '#' } } }, 'leads back'],
    ['a loop below the root', { items: { allOf: [{ $ref: '#/items' }] } }, 'leads back'],
    ['too many subschemas', { prefixItems: times(30_000, () => ({})) }, 'too many steps'],
    ['too many patterns', { allOf: times(2500, (i) => ({ pattern: `${i}` })) }, 'too many steps'],
    ['too many big patterns', { allOf: times(100, (i) => ({ pattern: `a{1000}${i}` })) }, 'too many steps'],
    ['too many Unicode classes', { pattern: '\\p{L}'.repeat(300) }, 'too many steps'],
    ['a huge identifier', { $id: 'a'.repeat(10_000) }, 'too many steps'],
    ['deep nesting', nested(300, (items) => ({ items }), true), 'nested too deep'],
    ['a long pattern', { pattern: 'a'.repeat(5000) }, 'longer than'],
    ['nested repeats', { pattern: '((a{100}){100}){100}' }, 'repeats too much'],
    ['nested groups', { pattern: `${'('.repeat(2000)}${')'.repeat(2000)}` }, 'nests groups'],
  ])('%s', (_, schema, message) => {
    expect(() => compileSchema(schema as Json)).toThrow(refusal('invalid_schema', message))
  })

  test('alternatives with a long common start', () => {
    const validate = compileSchema({ pattern: `^(?:${'.'.repeat(2000)}a|${'.'.repeat(2000)}b)` })
    expect(validate('b'.repeat(2001))).toBeUndefined()
  })
})

describe('an honest value is within the budget', () => {
  const Row = z.object({
    id: z.int(),
    price: z.number().multipleOf(0.01).nullable(),
    tags: z.array(z.enum(['a', 'b'])),
  })
  const uuid = '3f2b8c1e-5d4a-4b6c-9e7f-0a1b2c3d4e5f'

  test.each<[string, z.ZodType, (index: number) => Json]>([
    ['rows', Row, (id) => ({ id, price: id / 100, tags: ['a'] })],
    ['tiny objects', z.object({ a: z.int(), b: z.string().optional() }), () => ({ a: 1 })],
    ['bytes', z.int().min(0).max(255), () => 0],
    ['UUIDs', z.object({ id: z.uuid(), n: z.int() }), (n) => ({ id: uuid, n })],
    [
      'times',
      z.object({ at: z.iso.datetime(), count: z.int() }),
      (count) => ({ at: new Date(count).toISOString(), count }),
    ],
    ['any JSON', z.json(), (id) => ({ id, tags: ['a', null] })],
  ])('1 MiB of %s', (_, item, make) => {
    expect(compileSchema(z.toJSONSchema(z.array(item)) as Json)(mebibyteOf(make))).toBeUndefined()
  })

  test('1 MiB of unique objects', () => {
    expect(compileSchema({ uniqueItems: true })(mebibyteOf((id) => ({ id })))).toBeUndefined()
  })

  test('small objects under many optional properties', () => {
    const validate = compileSchema({ items: { properties: keyed(200, () => ({ type: 'integer' })) } })
    expect(validate(mebibyteOf(() => ({ k7: 1 })))).toBeUndefined()
    expect(validate([{ k9: '', other: '', k7: '' }])).toBe('/0/k7 must be an integer')
  })

  test('a recursive tagged union, 64 deep', () => {
    const branch = (op: string) => ({ type: 'object', properties: { arg: { $ref: '#' }, op: { const: op } } })
    const validate = compileSchema({ oneOf: [branch('neg'), branch('abs'), { type: 'number' }] })
    expect(validate(nested(64, (arg) => ({ arg, op: 'abs' }), 1))).toBeUndefined()
  })
})

describe('names', () => {
  test.each(['toString', 'constructor', '__proto__'])('%s is a name like any other', (name) => {
    const own = (value: Json): Json => Object.fromEntries([[name, value]])
    expect(compileSchema({ required: [name] })({})).toBe(`the value must have the property "${name}"`)
    expect(compileSchema({ properties: own(false) })({})).toBeUndefined()
    expect(compileSchema({ properties: own(false) })(own(1))).toBe(`/${name} must not be present`)
    expect(compileSchema({ properties: { a: true }, additionalProperties: false })(own(1))).toBeDefined()
    expect(compileSchema({ const: {} })(own({}))).toBeDefined()
  })

  test('digits are never hashed as a number, nor confused with another name', () => {
    expect(hashable('17')).not.toMatch(/^\d+$/)
    expect(compileSchema({ properties: { 1: true }, additionalProperties: false })({ ':1': 1 })).toBeDefined()
  })

  test('a message is short and printable, and holds no value', () => {
    const validate = compileSchema({ type: 'object', additionalProperties: { $ref: '#' } })
    expect(validate({ 'a\n\u001b\u202e': 'secret' })).toBe('/a\\u{a}\\u{1b}\\u{202e} must be an object')
    const message = validate(nested(64, (inner) => ({ [`a${'😀'.repeat(500)}`]: inner }), 'secret'))
    expect(message?.length).toBeLessThan(400)
    expect(message?.isWellFormed()).toBe(true)
  })
})
