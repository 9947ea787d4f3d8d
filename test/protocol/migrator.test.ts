import { expect, test } from 'vitest'
import type { JsonObject } from '../../did/json.ts'
import { Migrator, migrate } from '../../protocol/spaces/migrator.ts'
import { coversSpace, SpaceName } from '../../protocol/spaces/name.ts'

const run = (body: JsonObject, ...rules: object[]) =>
  migrate(body, Migrator.parse({ prefix: 'profile/', rules }))

test.each<[string, JsonObject, object, JsonObject, string[]]>([
  ['rename', { a: null }, { rename: 'a', to: 'b.c' }, { b: { c: null } }, []],
  ['rename into itself', { a: 1 }, { rename: 'a', to: 'a.b' }, { a: { b: 1 } }, []],
  ['rename over a value', { a: 1, b: false }, { rename: 'a', to: 'b' }, { b: 1 }, ['b']],
  ['rename of nothing', { b: 2 }, { rename: 'a', to: 'b' }, { b: 2 }, []],
  ['default', {}, { default: 'a.b', value: null }, { a: { b: null } }, []],
  ['default beside null', { a: null }, { default: 'a', value: 1 }, { a: null }, []],
  [
    'map, once',
    { a: 1 },
    {
      map: 'a',
      values: [
        [1, 2],
        [2, 3],
      ],
    },
    { a: 2 },
    [],
  ],
  ['map of another type', { a: '1' }, { map: 'a', values: [[1, 2]] }, { a: '1' }, []],
  [
    'map in any order of members',
    { a: { x: 1, y: 2 } },
    { map: 'a', values: [[{ y: 2, x: 1 }, 0]] },
    { a: 0 },
    [],
  ],
  ['drop', { a: { b: 1, c: 2 } }, { drop: 'a.b' }, { a: { c: 2 } }, ['a.b']],
  ['drop of what is only inherited', {}, { drop: 'constructor' }, {}, []],
])('%s', (_name, given, rule, body, lost) => {
  const before = structuredClone(given)
  expect(run(given, rule)).toEqual({ body, lost })
  expect(given).toEqual(before)
})

test('rules apply in order, and __proto__ is a member like any other', () => {
  const { body } = run({}, { default: 'a', value: 1 }, { rename: 'a', to: '__proto__.b' })
  expect(JSON.stringify(body)).toBe('{"__proto__":{"b":1}}')
  expect({}).not.toHaveProperty('b')
})

test('a rule that is malformed, or leads through a value, is refused', () => {
  for (const rule of [{ drop: 'a..b' }, { rename: 'a' }, { default: 'a' }, { drop: 'a', to: 'b' }])
    expect(Migrator.safeParse({ prefix: 'p', rules: [rule] }).success).toBe(false)
  expect(() => run({ a: [] }, { default: 'a.b', value: 1 })).toThrow('not an object')
})

test('a space has one spelling, and a pattern covers whole segments', () => {
  expect(SpaceName.parse('cafe\u0301/a')).toBe('café/a')
  expect(['', 'a/', '../a', 'a/*', 'a b'].filter((name) => SpaceName.safeParse(name).success)).toEqual([])
  expect(['a', 'ab', 'a/b', 'a/b/c', 'ab/c'].filter((name) => coversSpace('a/*', name))).toEqual([
    'a/b',
    'a/b/c',
  ])
})
