import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { digestOf } from '../../did/digest.ts'
import { canonicalize, parseJson } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { refusalOf } from './fixtures.ts'

const codeFor = (source: string | Uint8Array, depth?: number) =>
  refusalOf(() => parseJson(source, depth)).code
const lists = (depth: number) => '['.repeat(depth) + ']'.repeat(depth)
const objects = (depth: number) => `${'{"a":'.repeat(depth)}1${'}'.repeat(depth)}`

describe('parseJson', () => {
  test.each([
    '{"a":1,"a":1}',
    '{"":1,"":2}',
    '{"a":1,"\\u0061":2}',
    '{"/":1,"\\/":2}',
    '{"\\n":1,"\\u000A":2}',
    '{"😀":1,"\\ud83d\\ude00":2}',
    '{"a\\\\":1,"a\\\\":2}',
    '{"a":{"b":[1,{}]},"a":2}',
    '{"a":"}\\",{","a":2}',
    '[1,{"x":{"a":1 , "a":2}}]',
    '{"__proto__":1,"__proto__":2}',
  ])('refuses the duplicate key in %s', (text) => {
    expect(codeFor(text)).toBe('duplicate_key')
  })

  test.each([
    '{"a":{"a":{"a":1}}}',
    '[{"a":1},{"a":1}]',
    '{"a":"a","b":["a","a"],"c":"a"}',
    '{"a":{"b":1},"b":2}',
    '{"\\u00e9":1,"e\\u0301":2}',
    '{"a":"\\",\\"a\\":1e999"}',
    '"\\\\ud800"',
  ])('accepts %s', (text) => {
    expect(parseJson(text)).toEqual(JSON.parse(text))
  })

  test('accepts nesting up to the limit, and names the setting one level past it', () => {
    for (const nest of [lists, objects]) {
      expect(parseJson(nest(64))).toEqual(JSON.parse(nest(64)))
      expect(refusalOf(() => parseJson(nest(65)))).toMatchObject({
        code: 'too_deep',
        message: expect.stringContaining('limits.depth'),
      })
      expect(parseJson(nest(3), 3)).toEqual(JSON.parse(nest(3)))
      expect(codeFor(nest(4), 3)).toBe('too_deep')
    }
    expect(parseJson(`[${'[],'.repeat(100)}"[[["]`, 2)).toHaveLength(101)
  })

  test.each(['9007199254740993', '-9007199254740993', '0.10000000000000000001', '1e999', '-1e999', '1e-999'])(
    'refuses %s, which would be rounded',
    (text) => {
      expect(codeFor(text)).toBe('inexact_number')
      expect(codeFor(`{"a":[1.0,${text}]}`)).toBe('inexact_number')
    },
  )

  test.each([
    '9007199254740992',
    '0.1',
    '1.50',
    '-0',
    '0e999',
    '1E3',
    '1e21',
    '0.0000001',
    '100e-2',
    '5e-324',
  ])('accepts %s, which keeps its value', (text) => {
    expect(parseJson(text)).toBe(Number(text))
  })

  test.each(['"\\ud800"', '"\\udc00\\ud800"', '{"\\ud83d":1}', '["a\ud800"]', '{"\udfff":1}'])(
    'refuses the lone surrogate in %j',
    (text) => {
      expect(codeFor(text)).toBe('invalid_json')
    },
  )

  test.each(['ff', 'c080', 'e282', 'eda080', 'f4908080'])(
    'refuses the bytes %s, which are not UTF-8',
    (hex) => {
      expect(codeFor(Buffer.from(`22${hex}22`, 'hex'))).toBe('invalid_json')
    },
  )

  test.each(['', '{', '"a', '[1,]', '01', '{a:1}', '1 2', 'NaN', '"\\x"', '{"\\u12":1}', ']]'])(
    'refuses %j',
    (text) => {
      expect(codeFor(text)).toBe('invalid_json')
    },
  )

  test('keeps __proto__ as a member, which the digest covers', () => {
    const text = '{"__proto__":{"admin":true}}'
    const value = parseJson(text)

    expect(Object.getPrototypeOf(value)).toBe(Object.prototype)
    expect(canonicalize(value)).toBe(text)
    expect(digestOf(value)).not.toBe(digestOf({}))
  })

  // At this size a quadratic pass takes some 10^12 steps, so a test that ends at all has shown the bound.
  const SIZE = 2 ** 21
  test.each<[string, () => string, string?]>([
    ['backslashes', () => `"${'\\\\'.repeat(SIZE / 2)}"`],
    ['escaped quotes', () => `"${'\\"'.repeat(SIZE / 2)}"`],
    ['short strings', () => `[${'"a",'.repeat(SIZE / 4)}0]`],
    ['keys', () => `{${Array.from({ length: SIZE / 8 }, (_, at) => `"k${at}":0`).join()}}`],
    ['trailing zeros', () => `1.${'0'.repeat(SIZE)}`],
    ['zeros between digits', () => `1.${'0'.repeat(SIZE)}1`, 'inexact_number'],
    ['digits of an exponent', () => `1e${'9'.repeat(SIZE)}`, 'inexact_number'],
    ['an unclosed string', () => `"${'\\"'.repeat(SIZE / 2)}`, 'invalid_json'],
    ['brackets', () => '['.repeat(SIZE), 'too_deep'],
  ])('gets through megabytes of %s', (_, make, code) => {
    const text = make()
    if (code === undefined) expect(canonicalize(parseJson(text)).length).toBeLessThanOrEqual(text.length)
    else expect(codeFor(text)).toBe(code)
  })

  test('accepts all that JSON.stringify writes, with the value that JSON.parse gives', () => {
    fc.assert(
      fc.property(fc.jsonValue({ stringUnit: 'binary', maxDepth: 8 }), fc.nat(2), (value, indent) => {
        const text = JSON.stringify(value, null, indent)
        expect(JSON.stringify(parseJson(Buffer.from(text)), null, indent)).toBe(text)
        expect(canonicalize(parseJson(canonicalize(value)))).toBe(canonicalize(value))
      }),
      { seed: 1, numRuns: 500 },
    )
  })

  test('on any input, agrees with JSON.parse or throws a refusal', () => {
    const token = fc.constantFrom(
      ...'{}[]",:\\-+.eE019 '.split(''),
      '"a"',
      '"a":',
      '\\u',
      'd800',
      '\ud800',
      'null',
      '',
    )
    const damaged = fc
      .tuple(fc.json({ maxDepth: 3 }), fc.nat(), fc.nat(2), token)
      .map(
        ([text, at, cut, put]) =>
          text.slice(0, at % text.length) + put + text.slice((at % text.length) + cut),
      )
    const soup = fc.array(token, { maxLength: 12 }).map((tokens) => tokens.join(''))
    let accepted = 0
    fc.assert(
      fc.property(fc.oneof(damaged, soup, fc.uint8Array()), (source) => {
        let value: unknown
        try {
          value = parseJson(source)
        } catch (error) {
          expect(error).toBeInstanceOf(Refusal)
          expect((error as Refusal).message.isWellFormed()).toBe(true)
          return
        }
        accepted++
        const text = typeof source === 'string' ? source : new TextDecoder().decode(source)
        expect(canonicalize(value)).toBe(canonicalize(JSON.parse(text)))
      }),
      { seed: 2, numRuns: 5000 },
    )
    expect(accepted).toBeGreaterThan(200)
  })
})

describe('canonicalize', () => {
  test('sorts keys by UTF-16 code unit at every depth, and leaves out undefined members', () => {
    const value = { b: [{ 2: 0, 10: 0 }], a: undefined, '\uff21': 1, '😀': -0, B: 1e21 }

    expect(canonicalize(value)).toBe('{"B":1e+21,"b":[{"10":0,"2":0}],"😀":0,"\uff21":1}')
  })

  test('sorts few keys and many alike, and writes a key as it writes a string', () => {
    const keys = fc.uniqueArray(fc.string({ unit: 'binary', maxLength: 40 }), { maxLength: 40, size: 'max' })
    fc.assert(
      fc.property(keys, (all) => {
        const members = all.toSorted().map((key) => `${JSON.stringify(key)}:0`)
        expect(canonicalize(Object.fromEntries(all.map((key) => [key, 0])))).toBe(`{${members.join()}}`)
      }),
      { seed: 3, numRuns: 300 },
    )
  })

  test('writes every character as JSON.stringify does', () => {
    const characters = Array.from({ length: 0x10000 }, (_, unit) => String.fromCharCode(unit))

    expect(
      characters.filter((char) => char.isWellFormed() && canonicalize(char) !== JSON.stringify(char)),
    ).toEqual([])
  })

  const cycle: unknown[] = []
  cycle.push(cycle)
  test.each<[string, unknown, string]>([
    ['NaN', Number.NaN, 'inexact_number'],
    ['an infinity', { a: -Infinity }, 'inexact_number'],
    ['a bigint', 1n, 'inexact_number'],
    ['undefined in a list', [undefined], 'invalid_json'],
    ['a function', { a: () => 1 }, 'invalid_json'],
    ['a date', new Date(0), 'invalid_json'],
    ['bytes', Buffer.alloc(1), 'invalid_json'],
    ['a lone surrogate', 'a\ud800', 'invalid_json'],
    ['a lone surrogate in a key', { '\udc00': 1 }, 'invalid_json'],
    ['a cycle', cycle, 'too_deep'],
  ])('refuses %s', (_, value, code) => {
    expect(refusalOf(() => canonicalize(value)).code).toBe(code)
  })

  test('counts depth as parseJson does', () => {
    expect(canonicalize(JSON.parse(objects(64)), 64)).toBe(objects(64))
    expect(refusalOf(() => canonicalize(JSON.parse(objects(65)), 64)).code).toBe('too_deep')
  })
})
