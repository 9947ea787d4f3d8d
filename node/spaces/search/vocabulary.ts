import { pauseFor } from '../../core/pace.ts'
import { isUnspaced, stemOf } from './words.ts'

export const HOWS = ['exact', 'stem', 'prefix', 'typo'] as const
export type How = (typeof HOWS)[number]

// Lucene's bound on the terms that one word stands for, and Algolia's lengths for one typo and for two.
const MAX_VARIANTS = 50
const ONE_TYPO_LENGTH = 4
const TWO_TYPOS_LENGTH = 8
const MIN_PREFIX_LENGTH = 2

type Distance = (one: string, other: string) => number

const startOf = (word: string): string => word.slice(0, MIN_PREFIX_LENGTH)

/** 12 is not the start of 120. */
export const canBeStart = (word: string): boolean =>
  word.length >= MIN_PREFIX_LENGTH && !/^\d{1,3}$/.test(word)

/** A number that is one digit off is another number. */
export const canBeTypo = (word: string): boolean => word.length >= ONE_TYPO_LENGTH && !/\d/.test(word)

/** The words that a space holds, arranged to find those that are like another. */
export class Vocabulary {
  /** By their first letters. A radix tree would look through fewer, at ten times the memory. */
  readonly #words = new Map<string, Set<string>>()
  /** Only words that are not their own stem: `words` has the others. */
  readonly #byStem = new Map<string, string[]>()
  readonly #stemmer: (word: string) => string
  readonly #distance: Distance

  /** The libraries load here, so that a node without spaces never pays for them. */
  static async create(): Promise<Vocabulary> {
    const [{ distance }, { stemmer }] = await pauseFor(
      Promise.all([import('fastest-levenshtein'), import('stemmer')]),
    )
    return new Vocabulary(distance, stemmer)
  }

  private constructor(distance: Distance, stemmer: (word: string) => string) {
    this.#distance = distance
    this.#stemmer = stemmer
  }

  add(term: string): void {
    if (isUnspaced(term)) return
    this.#words.set(startOf(term), (this.#words.get(startOf(term)) ?? new Set()).add(term))
    const stem = this.#stemOf(term)
    if (stem !== term) this.#byStem.set(stem, (this.#byStem.get(stem) ?? []).concat(term))
  }

  delete(term: string): void {
    if (isUnspaced(term)) return
    const alike = this.#words.get(startOf(term))
    if (alike?.delete(term) && alike.size === 0) this.#words.delete(startOf(term))
    const stem = this.#stemOf(term)
    const others = this.#byStem.get(stem)?.filter((form) => form !== term) ?? []
    if (others.length > 0) this.#byStem.set(stem, others)
    else this.#byStem.delete(stem)
  }

  /** The other words with its stem. */
  forms(word: string): string[] {
    const stem = this.#stemOf(word)
    const bare = this.#has(stem) && this.#stemOf(stem) === stem ? [stem] : []
    return bare.concat(this.#byStem.get(stem) ?? []).filter((form) => form !== word)
  }

  completions(word: string): string[] {
    if (!canBeStart(word)) return []
    const byLength: string[][] = []
    for (const term of this.#words.get(startOf(word)) ?? []) {
      if (!term.startsWith(word)) continue
      const found = (byLength[term.length] ??= [])
      if (found.length < MAX_VARIANTS) found.push(term)
    }
    return byLength.flat().slice(0, MAX_VARIANTS)
  }

  /** What it may be a typo for. */
  corrections(word: string): string[] {
    if (!canBeTypo(word)) return []
    // Levenshtein's distance counts two letters that changed places as two edits.
    const swapped = Array.from(
      { length: word.length - 1 },
      (_, at) => word.slice(0, at) + word.charAt(at + 1) + word.charAt(at) + word.slice(at + 2),
    ).filter((term) => this.#has(term))
    const most = word.length < TWO_TYPOS_LENGTH ? 1 : 2
    // Each edit spoils one piece at most, so a term that has none of them need not be measured.
    const cut = (at: number): number => Math.floor((at * word.length) / (most + 1))
    const pieces = Array.from({ length: most + 1 }, (_, at) => word.slice(cut(at), cut(at + 1)))
    const byEdits: string[][] = []
    for (const alike of this.#words.values()) {
      for (const term of alike) {
        if (Math.abs(term.length - word.length) > most || !pieces.some((one) => term.includes(one))) continue
        const edits = this.#distance(word, term)
        if (edits <= most) (byEdits[edits] ??= []).push(term)
      }
    }
    return [...swapped, ...byEdits.flat()].slice(0, MAX_VARIANTS)
  }

  #has(term: string): boolean {
    return this.#words.get(startOf(term))?.has(term) ?? false
  }

  #stemOf(word: string): string {
    return stemOf(word, this.#stemmer)
  }
}
