import fc from 'fast-check'
import SearchableMap from 'minisearch/SearchableMap'
import { expect, test } from 'vitest'
import { Vocabulary } from '../../node/spaces/search/vocabulary.ts'

const word = fc.stringMatching(/^[ab]{4,10}$/)
const sorted = (words: Iterable<string>) => [...new Set(words)].sort()

test("completions and corrections are those of MiniSearch's tree, and the swaps of two letters", async () => {
  const property = fc.asyncProperty(
    fc.array(word, { minLength: 30, maxLength: 40 }),
    word,
    async (words, asked) => {
      const vocabulary = await Vocabulary.create()
      const tree = new SearchableMap<true>()
      for (const one of new Set(words)) {
        vocabulary.add(one)
        tree.set(one, true)
      }
      for (const one of words.slice(0, 5)) {
        vocabulary.delete(one)
        tree.delete(one)
      }
      const swaps = Array.from(
        asked.slice(1),
        (next, at) => asked.slice(0, at) + next + asked[at] + asked.slice(at + 2),
      )
      const near = tree.fuzzyGet(asked, asked.length < 8 ? 1 : 2).keys()
      expect(sorted(vocabulary.corrections(asked))).toEqual(
        sorted([...near, ...swaps.filter((one) => tree.has(one))]),
      )
      expect(sorted(vocabulary.completions(asked.slice(0, 3)))).toEqual(
        sorted(tree.atPrefix(asked.slice(0, 3)).keys()),
      )
    },
  )
  await fc.assert(property, { seed: 1, numRuns: 200 })
})
