import { expect, onTestFinished, test, vi } from 'vitest'
import { Intent, rankCandidates } from '../../protocol/negotiation.ts'
import type { Capability } from '../../protocol/terms.ts'

function offer(id: string, description: string, ...intentTags: string[]): Capability {
  return {
    id,
    name: id,
    description,
    intentTags,
    requiresHumanAuthorization: false,
    price: '0',
    deadline: 'PT60S',
  }
}

const offers = [
  offer('proofread', 'Checks a translation for the errors in it'),
  offer('translate-legal', 'Contracts only'),
  offer('translate', 'Turns text into French', 'language'),
  offer('hotel_booking', '预订酒店房间', 'travel'),
]
const ranked = (intent: Intent) => rankCandidates(intent, offers).map(({ id }) => id)

test('the exact name comes first, then names and tags, then descriptions', () => {
  expect(ranked({ name: 'translate' })).toEqual(['translate', 'translate-legal', 'proofread'])
})

test.each<[Intent, string[]]>([
  [{ description: 'Book HOTELS' }, ['hotel_booking']],
  [{ intentTags: ['languages'] }, ['translate']],
  [{ description: 'legal translation' }, ['translate-legal', 'translate', 'proofread']],
  [{ description: '我想找一家酒店' }, ['hotel_booking']],
  [{ description: 'ＴＲＡＶＥＬ' }, ['hotel_booking']],
  [{ description: 'the weather for a day in it' }, []],
])('%j finds %j', (intent, ids) => {
  expect(ranked(intent)).toEqual(ids)
})

test('an intent without words matches all, in their order', () => {
  expect(ranked({})).toEqual(offers.map(({ id }) => id))
})

test.each(['a,', '酒店', '\ufdfa'])('the largest intent made of %j is segmented in short pieces', (unit) => {
  // The segmenter copies its whole input for each word, so the longest piece bounds the cost of a word.
  const segmenter = new Intl.Segmenter('und', { granularity: 'word' })
  const segment = segmenter.segment.bind(segmenter)
  const spy = vi.spyOn(Intl.Segmenter.prototype, 'segment').mockImplementation((text) => {
    expect(text.length).toBeLessThanOrEqual(512)
    return segment(text)
  })
  onTestFinished(() => spy.mockRestore())
  const fill = (length: number) => unit.repeat(length / unit.length)
  const intent = Intent.parse({
    name: 'travel',
    description: fill(4000),
    intentTags: Array(64).fill(fill(256)),
  })

  expect(ranked(intent)).toEqual(['hotel_booking'])
  expect(spy.mock.calls.flat().join('').length).toBeLessThan(40_000)
})
