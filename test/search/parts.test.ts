import fc from 'fast-check'
import { expect, test } from 'vitest'
import type { Json } from '../../did/json.ts'
import { type Filter, matchesFilter } from '../../node/spaces/filter.ts'
import type { Revision } from '../../node/spaces/records.ts'
import { bestFirst } from '../../node/spaces/search/best-first.ts'
import { Postings } from '../../node/spaces/search/postings.ts'
import { MAX_QUERY_WORDS, queryWords } from '../../node/spaces/search/query-words.ts'
import { Sieve } from '../../node/spaces/search/sieve.ts'
import { piecesOf, respellingsOf, termsOf, wordsOf } from '../../node/spaces/search/words.ts'

const termsIn = (text: string) => termsOf(wordsOf(text))
const soughtIn = (text: string) => queryWords(text).map(({ word }) => word)

test.each([
  ['Crème BRÛLÉE, Straße', ['creme', 'brulee', 'strasse']],
  ['ＡＢＣ１２ İstanbul Łódź', ['abc12', 'istanbul', 'lodz']],
  ['snake_case co\u00adoperate 🎉', ['snake', 'case', 'cooperate', '🎉']],
  ['用Redis缓存。', ['用', 'redis', '缓', '存', '缓存']],
  ['C++17, F# a#b abc++', ['c++', '17', 'f#', 'a', 'b', 'abc']],
  ['ｶﾞｽ', ['ガ', 'ス', 'ガス']],
  ['𠮷野', ['𠮷', '野', '𠮷野']],
  ['हिन्दी भाषा', ['हिन्दी', 'भाषा']],
])('%s is indexed as %j', (text, terms) => {
  expect(termsIn(text)).toEqual(terms)
})

test.each([
  ['parseHTTPResponse, URLs, caféCrème', ['parse', 'http', 'response', 'cafe', 'creme']],
  ['Wi\u2011Fi. Node.js, a,b', ['wifi', 'nodejs']],
  ['$1,500.00 or +1 (415) 555-0132', ['1500', '4155550132']],
  ['1.5; 1-5; 1,5; 100-200; 123.456; 2020 2021', []],
  ['aB'.repeat(20), []],
  ['a-'.repeat(65), []],
])('%s is also indexed as %j', (text, terms) => {
  expect(respellingsOf(wordsOf(text))).toEqual(terms)
})

test('a long text loses no word or pair where it is cut', () => {
  const words = Array.from({ length: 3000 }, (_, at) => `w${at}`)
  const unspaced = Array.from({ length: 9000 }, (_, at) => String.fromCodePoint(0x4e00 + at)).join('')
  for (const text of [words.join(' '), words.join(','), unspaced]) {
    const found = new Set([...piecesOf(text)].flatMap(termsIn))
    expect(termsIn(text).filter((term) => !found.has(term))).toEqual([])
  }
})

test('a query drops stop words unless it has nothing else, and is bounded', () => {
  expect(soughtIn("What's the plan, the PLAN?")).toEqual(['plan'])
  expect(soughtIn('The Who')).toEqual(['the', 'who'])
  expect(queryWords(Array.from({ length: 1e4 }, (_, at) => `w${at}`).join(' '))).toHaveLength(MAX_QUERY_WORDS)
})

test('a list of postings keeps its numbers through each of its forms', () => {
  const postings = new Postings()
  const expected = [0]
  postings.set('term', [0])
  for (let at = 1; at < 200; at++) {
    expect([...postings.get('term')]).toEqual(expected)
    postings.append('term', 2 ** 32 - at)
    expected.push(2 ** 32 - at)
  }
  expect(postings.append('other', 1)).toBe(false)
})

test('the heap yields what sorting would', () => {
  fc.assert(
    fc.property(fc.array(fc.integer({ min: -1, max: 5 }), { size: 'medium' }), (scores) => {
      const sorted = [...scores.keys()]
        .filter((at) => scores[at]! > 0)
        .sort((a, b) => scores[b]! - scores[a]!)
      expect([...bestFirst(new Float32Array(scores), (a, b) => a - b)]).toEqual(sorted)
    }),
  )
})

test('the sieve never holds back a record that matches', () => {
  fc.assert(
    fc.property(fc.jsonValue(), fc.integer(), fc.nat(600), (value, number, padding) => {
      const body = { padding: Array(padding).fill(0), one: value, many: [1, value], number } as Json
      const content = { body, tags: ['a', 'b'], scope: { user: 'ada', project: 'x' } }
      const record = { key: 'task/t', trust: 'peer', writer: 'w', content } as Revision
      const filter = {
        kinds: ['memory', 'task'],
        trusts: ['peer'],
        writer: 'w',
        tags: ['b'],
        scope: { user: 'ada', agent: undefined },
        where: { 'body.one': value, 'body.many': value, 'body.number': String(number), tags: 'a' },
      } as Filter
      const sieve = new Sieve()
      sieve.set(3, record)
      expect([matchesFilter(filter, record), sieve.testFor(filter)(3)]).toEqual([true, true])
    }),
  )
})
