import fc from 'fast-check'
import { expect, test } from 'vitest'
import { compileSchema } from '../../protocol/schema/index.ts'

const matches = (pattern: string, text: string) => compileSchema({ pattern })(text) === undefined

test.each([
  ['^\\u00e9\\u{1F600}\\ud83d\\ude00$', 'é😀😀', 'é😀'],
  ['^\\s$', '\u00a0', '\u200b'],
  ['^.$', '😀', '\r'],
  ['^[^]$', '\n', ''],
  ['a|[]', 'a', 'b'],
  ['^[\\b]\\cJ\\0$', '\b\n\0', 'b\n\0'],
  ['^\\p{Letter}\\p{Script=Han}\\P{Nd}$', 'é中a', 'é中٣'],
  ['^[[:alpha:]]$', ':]', 'b'],
  ['^[\\w-.]+\\_{,}$', 'a-._{,}', 'a/_{,}'],
  ['^(?<year>\\d{4})(?P<month>\\d{02})$', '202412', '2024１２'],
])('%s has its ECMA-262 meaning', (pattern, matching, other) => {
  expect(matches(pattern, matching)).toBe(true)
  expect(matches(pattern, other)).toBe(false)
})

test.each([
  ['^(?=a)', 'lookaround'],
  ['(?<!a)b', 'lookaround'],
  ['(a)\\1', 'backreference'],
  ['(?<a>.)\\k<a>', 'backreference'],
  ['(?i)a', 'flags'],
  ['a{1001}', 'more than 1000 times'],
  ['(a{50}){50}', 'at most 1000 repeats'],
  ['\\p{Nonsense}', 'known Unicode properties'],
  ...['\\Aa', '(a', 'a)', '[a', '\\', 'a**', '[z-a]', 'a{2,1}', '\\u{110000}'].map((pattern) => [
    pattern,
    'is not a regular expression',
  ]),
])('%s is refused', (pattern, reason) => {
  const message = expect.stringMatching(new RegExp(`^/pattern in the schema .*${reason}`))
  expect(() => compileSchema({ pattern })).toThrow(
    expect.objectContaining({ code: 'invalid_schema', message }),
  )
})

test('\\s, \\S and the dot cover what they cover in JavaScript', () => {
  const characters = Array.from({ length: 0xffff }, (_, code) => String.fromCharCode(code))
  for (const set of ['\\s', '\\S', '.']) {
    const native = new RegExp(set, 'u')
    const those = (inside: boolean) =>
      characters.filter((c) => c.isWellFormed() && native.test(c) === inside).join('')
    expect(matches(`^${set}+$`, those(true))).toBe(true)
    expect(matches(set, those(false))).toBe(false)
  }
})

test('agrees with RegExp on generated patterns', () => {
  const atoms =
    String.raw`a b 😀 . \. \d \W \s \S \n \p{L} [ab] [^a] [^\S\n] [a-c\d-] [^] [] \u{1F600}`.split(' ')
  const { pattern } = fc.letrec<{ pattern: string; term: string }>((tie) => ({
    pattern: fc
      .array(fc.array(tie('term'), { maxLength: 3 }), { minLength: 1, maxLength: 3 })
      .map((branches) => branches.map((terms) => terms.join('')).join('|')),
    term: fc.oneof(
      { maxDepth: 2 },
      fc.constantFrom('^', '$', '\\b', ...atoms),
      fc
        .tuple(
          fc.oneof(
            fc.constantFrom(...atoms),
            tie('pattern').map((inner) => `(${inner})`),
          ),
          fc.constantFrom('', '*', '+?', '?', '{2}', '{0}', '{1,2}', '{2,}'),
        )
        .map((parts) => parts.join('')),
    ),
  }))
  const text = fc.string({ unit: fc.constantFrom('a', 'b', '1', '.', ' ', '\n', 'é', '😀'), maxLength: 5 })
  fc.assert(
    fc.property(pattern, fc.array(text, { minLength: 8, maxLength: 8 }), (body, texts) => {
      for (const source of [body, `^(?:${body})$`]) {
        const validate = compileSchema({ pattern: source })
        const native = new RegExp(source, 'u')
        for (const sample of texts) expect(validate(sample) === undefined).toBe(native.test(sample))
      }
    }),
    { seed: 7, numRuns: 500 },
  )
})
