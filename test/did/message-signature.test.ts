import fc from 'fast-check'
import { expect, test } from 'vitest'
import { checkTime, parseSignatureInput } from '../../did/message-signature.ts'
import { refusalOf } from './fixtures.ts'

test('parameters are read in any order, and unknown ones stay in the signed text', () => {
  const text = '("@method" "date");tag="x;created=9";keyid="k";on;nonce="a\\"b\\\\";alg=ed25519;created=5'

  expect(parseSignatureInput(`sig1=${text}`)).toEqual({
    text,
    components: ['@method', 'date'],
    created: 5,
    expires: undefined,
    nonce: 'a"b\\',
    keyId: 'k',
  })
})

test('the usual form reads as it does with one more parameter, which no short cut takes', () => {
  const read = (header: string) => {
    try {
      return { ...parseSignatureInput(header), text: undefined }
    } catch {
      return 'refused'
    }
  }
  const text = fc.string({ unit: fc.constantFrom(...'aZ0aZ0_-#:%"\\ ;é\n'.split('')), maxLength: 4 })
  const time = fc.stringMatching(/^\d{0,16}$/)
  fc.assert(
    fc.property(time, time, text, text, (created, expires, nonce, key) => {
      const header = `sig1=("@method" "@target-uri" "content-digest");created=${created};expires=${expires};nonce="${nonce}";keyid="${key}"`
      expect(read(header)).toEqual(read(`${header};more`))
    }),
    { seed: 1, numRuns: 3000 },
  )
})

test('an empty list covers no component', () => {
  expect(parseSignatureInput('sig1=();created=1;keyid="k"').components).toEqual([])
})

test.each([
  ['another label', 'sig2=("a");created=1;keyid="k"'],
  ['components with no space between', 'sig1=("a""b");created=1;keyid="k"'],
  ['no created', 'sig1=("a");keyid="k"'],
  ['no keyid', 'sig1=("a");created=1'],
  ['created as text', 'sig1=("a");created="1";keyid="k"'],
  ['created with a fraction', 'sig1=("a");created=1.5;keyid="k"'],
  ['created twice', 'sig1=("a");created=1;keyid="k";created=2'],
  ['expires as text', 'sig1=("a");created=1;expires="2";keyid="k"'],
  ['a negative expires', 'sig1=("a");created=1;expires=-2;keyid="k"'],
  ['a line break', 'sig1=("a");created=1;keyid="k\n"'],
  ['an unclosed string', 'sig1=("a");created=1;keyid="k'],
  ['a second signature', 'sig1=("a");created=1;keyid="k", sig2=("a")'],
  ['too many characters', `sig1=("a");created=1;keyid="${'k'.repeat(2048)}"`],
])('an input with %s is refused', (_, header) => {
  expect(refusalOf(() => parseSignatureInput(header)).code).toBe('bad_signature')
})

test('a signature is good through the second in which it expires, and a refusal names the setting', () => {
  const input = parseSignatureInput('sig1=("a");created=1000;expires=1060;keyid="k"')
  const at = (nowMs: number) => () => checkTime(input, nowMs, { maxAgeMs: 300_000, maxAheadMs: 60_000 })

  expect(at(940_000)).not.toThrow()
  expect(at(1_060_999)).not.toThrow()
  expect(refusalOf(at(939_999)).message).toContain('limits.clockAhead')
  expect(refusalOf(at(1_061_000)).message).toContain('has expired')
  expect(refusalOf(at(1_301_000)).message).toContain('limits.proofAge')
})
