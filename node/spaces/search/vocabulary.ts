import type SearchableMap from 'minisearch/SearchableMap'
import { pauseFor } from './pace.ts'
import { isUnspaced, stemOf } from './words.ts'

export const HOWS = ['exact', 'stem', 'prefix', 'typo'] as const
export type How = (typeof HOWS)[number]

// Lucene's bound on the terms that one word stands for, and Algolia's lengths for one typo and for two.
const MAX_VARIANTS = 50
const ONE_TYPO_LENGTH = 4
const TWO_TYPOS_LENGTH = 8
const MIN_PREFIX_LENGTH = 2
const MAX_COMPLETIONS_SEEN = 1000

const shortest = (terms: string[]): string[] =>
  terms.sort((a, b) => a.length - b.length).slice(0, MAX_VARIANTS)

/** The words that a space holds, arranged to find those that are like another. */
export class Vocabulary {
  readonly #words: SearchableMap<true>
  /** Only words that are not their own stem: the tree has the others. */
  readonly #byStem = new Map<string, string[]>()
  readonly #stemmer: (word: string) => string

  /** The libraries load here, so that a node without spaces never pays for them. */
  static async create(): Promise<Vocabulary> {
    const [{ default: Tree }, { stemmer }] = await pauseFor(
      Promise.all([import('minisearch/SearchableMap'), import('stemmer')]),
    )
    return new Vocabulary(new Tree<true>(), stemmer)
  }

  private constructor(words: SearchableMap<true>, stemmer: (word: string) => string) {
    this.#words = words
    this.#stemmer = stemmer
  }

  add(term: string): void {
    if (isUnspaced(term)) return
    this.#words.set(term, true)
    const stem = this.#stemOf(term)
    if (stem !== term) this.#byStem.set(stem, (this.#byStem.get(stem) ?? []).concat(term))
  }

  delete(term: string): void {
    if (isUnspaced(term)) return
    this.#words.delete(term)
    const stem = this.#stemOf(term)
    const others = this.#byStem.get(stem)?.filter((form) => form !== term) ?? []
    if (others.length > 0) this.#byStem.set(stem, others)
    else this.#byStem.delete(stem)
  }

  /** The other words with its stem. */
  forms(word: string): string[] {
    const stem = this.#stemOf(word)
    const bare = this.#words.has(stem) && this.#stemOf(stem) === stem ? [stem] : []
    return bare.concat(this.#byStem.get(stem) ?? []).filter((form) => form !== word)
  }

  completions(word: string): string[] {
    // 12 is not the start of 120.
    if (word.length < MIN_PREFIX_LENGTH || /^\d{1,3}$/.test(word)) return []
    const found: string[] = []
    for (const term of this.#words.atPrefix(word).keys()) if (found.push(term) >= MAX_COMPLETIONS_SEEN) break
    return shortest(found)
  }

  /** What it may be a typo for. A number that is one digit off is another number. */
  corrections(word: string): string[] {
    if (word.length < ONE_TYPO_LENGTH || /\d/.test(word)) return []
    // The tree counts two letters that changed places as two edits.
    const swapped = Array.from(
      { length: word.length - 1 },
      (_, at) => word.slice(0, at) + word.charAt(at + 1) + word.charAt(at) + word.slice(at + 2),
    ).filter((term) => this.#words.has(term))
    const near = [...this.#words.fuzzyGet(word, word.length < TWO_TYPOS_LENGTH ? 1 : 2)]
      .sort(([, [, a]], [, [, b]]) => a - b)
      .map(([term]) => term)
    return [...swapped, ...near].slice(0, MAX_VARIANTS)
  }

  #stemOf(word: string): string {
    return stemOf(word, this.#stemmer)
  }
}
