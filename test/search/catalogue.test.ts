import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Catalogue, rarityOf } from '../../node/directory/search/catalogue.ts'
import { matchAgent } from '../../node/directory/search/match.ts'
import { subjectOf } from '../../node/directory/search/subject.ts'
import { strengthsOf, wantedBy } from '../../node/directory/search/words.ts'
import type { SearchRequest } from '../../protocol/directory-search.ts'
import type { Listing } from '../../protocol/listing.ts'

const WORDS = ['translate', 'french', 'legal', 'audio', 'invoice', 'summary', 'photo', 'weather']
const word = fc.constantFrom(...WORDS)
const text = (maxLength: number) => fc.array(word, { maxLength }).map((words) => words.join(' '))
const price = fc.constantFrom('0', '0 USD', '0.04 USD', '0.041 USD', '0.05 USD', '0.1 USD', '0.05 EUR')
const maybe = <T>(one: fc.Arbitrary<T>) => fc.option(one, { nil: undefined, freq: 2 })

const offer = fc.record({ id: word, description: text(3), tags: fc.array(word, { maxLength: 2 }), price })
const change = fc.record({
  at: fc.nat(150),
  name: text(1),
  offers: fc.option(fc.uniqueArray(offer, { maxLength: 3, selector: ({ id }) => id }), { freq: 6 }),
})
const request = fc.record({
  text: text(4),
  capability: maybe(maybe(word)),
  tags: maybe(fc.array(word, { maxLength: 1 })),
  max_price: maybe(price),
  agents: maybe(fc.constantFrom(['domain:h1.test'], ['did:web:h0.test:a3'])),
})

/** Every agent that matches with its score, by reading each listing. */
function scoresOf(listings: Listing[], asked: SearchRequest): Map<string, number> {
  const strengths = listings.map((listing) => strengthsOf(subjectOf(listing)))
  const all = strengths.flat()
  const stems = [...(wantedBy(asked.text)?.keys() ?? [])]
  const rarities = stems.map((stem) => rarityOf(all.filter((one) => one.has(stem)).length || 1, all.length))
  return new Map(
    listings.flatMap((listing, at) => {
      const match = matchAgent(listing, asked)
      if (match === undefined) return []
      const scores = strengths[at]!.flatMap((own, index) =>
        listing.offers.length === 0 || match.offers.some(({ id }) => id === listing.offers[index]?.id)
          ? stems.reduce((sum, stem, word) => sum + (own.get(stem) ?? 0) * rarities[word]!, 0)
          : [],
      )
      return [[listing.issuer, Math.max(1, ...scores)] as const]
    }),
  )
}

test('the index gives the very best agents that reading every listing would, through changes and removals', () => {
  let found = 0
  const property = fc.property(
    fc.array(change, { minLength: 200, maxLength: 250 }),
    fc.array(fc.tuple(request, fc.constantFrom(1, 3, 10, 200)), { minLength: 10, maxLength: 10 }),
    (changes, requests) => {
      const catalogue = new Catalogue()
      const listings = new Map<string, Listing>()
      for (const [turn, { at, name, offers }] of changes.entries()) {
        const key = `did:web:h${at % 3}.test:a${at}`
        const listing = { issuer: key, name, description: '', offers } as Listing
        if (offers === null) {
          listings.delete(key)
          catalogue.delete(key)
        } else {
          listings.set(key, listing)
          catalogue.put({ key, digest: String(turn), untilMs: 1 }, subjectOf(listing))
        }
      }
      for (const [asked, count] of requests) {
        const scores = scoresOf([...listings.values()], asked)
        const best = catalogue.search(asked, count, () => true)
        expect(best.map(({ score }) => score)).toEqual(
          [...scores.values()].sort((a, b) => b - a).slice(0, count),
        )
        expect(best.map(({ agent }) => scores.get(agent.key))).toEqual(best.map(({ score }) => score))
        expect(new Set(best.map(({ agent }) => agent.key)).size).toBe(best.length)
        found += best.length
      }
    },
  )
  fc.assert(property, { seed: 7, numRuns: 25 })
  expect(found).toBeGreaterThan(1000)
})

test('a word counts for more in a name than in a description, and for less among many others', () => {
  const relevanceOf = (id: string, description: string) =>
    matchAgent(
      { url: '', name: '', description: '', capabilities: [{ id, description }] },
      { text: 'translating' },
    )?.relevance as number
  const stuffing = Array.from({ length: 200 }, (_, at) => `w${at}x`).join(' ')
  const plain = relevanceOf('work', 'Translates text')
  expect(relevanceOf('translate', '')).toBeGreaterThan(plain)
  expect(relevanceOf('work', 'translate '.repeat(50))).toBe(plain)
  expect(relevanceOf('work', `translate ${stuffing}`)).toBeLessThan(plain)
})
