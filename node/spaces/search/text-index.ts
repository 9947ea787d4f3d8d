import { pace } from '../../core/pace.ts'
import { Postings } from './postings.ts'
import type { QueryWord } from './query-words.ts'
import type { How, Vocabulary } from './vocabulary.ts'

/** A word of the query, and the terms of the index that stand for it. */
export interface Wanted extends Pick<QueryWord, 'word' | 'evidence'> {
  terms: Map<string, How>
}

/** Where an index has only a shortlist: how many more records there are, and how many of those have each word. */
export interface Beyond {
  total: number
  counts: number[]
}

// BM25 with Lucene's parameters.
const K1 = 1.2
const B = 0.75
/**
 * The ways to match, best first, in groups that share a rarity. Typos and prefixes weigh what they do in MiniSearch.
 * Shortness raises a score by 1.7 at most, so at 0.6 it hardly lifts another form over the word in an average record.
 */
const TIERS: [how: How, weight: number][][] = [
  [
    ['exact', 1],
    ['stem', 0.6],
  ],
  [['typo', 0.45]],
  [['prefix', 0.375]],
]
// A posting is one number: its slot times this, plus a count.
const COUNTS = 256

/**
 * An inverted index over numbered slots. MiniSearch's own keeps a map entry for each posting and makes an object for
 * each match, which at 100,000 records is too much memory and too long a pause.
 */
export class TextIndex {
  readonly #vocabulary: Vocabulary
  readonly #postings = new Postings()
  readonly #lengths: number[] = []

  constructor(vocabulary: Vocabulary) {
    this.#vocabulary = vocabulary
  }

  async add(slot: number, counts: Map<string, number>): Promise<void> {
    let length = 0
    let done = 0
    for (const [term, count] of counts) {
      length += count
      const posting = slot * COUNTS + Math.min(count, COUNTS - 1)
      if (!this.#postings.append(term, posting)) {
        // A substring would keep the whole text that it was cut from in memory.
        const copy = Buffer.from(term, 'utf16le').toString('utf16le')
        this.#postings.set(copy, [posting])
        this.#vocabulary.add(copy)
      }
      if (++done % 256 === 0) await pace()
    }
    this.#lengths[slot] = length
  }

  /** Drops all that is held of these slots, which can then be used again. */
  async sweep(slots: Set<number>): Promise<void> {
    for (const term of this.#postings.terms()) {
      const postings = this.#postings.get(term)
      const kept = postings.filter((posting) => !slots.has(posting >>> 8))
      if (kept.length < postings.length) this.#postings.set(term, kept)
      if (kept.length === 0) this.#vocabulary.delete(term)
      await pace()
    }
  }

  /** A word is taken for a typo only if no slot in play has it in any form: "house" should not find "horse". */
  expand({ word, wholes, isLiteral, evidence }: QueryWord, inPlay: Uint8Array): Wanted {
    const terms = new Map<string, How>([[word, 'exact']])
    if (isLiteral) return { word, evidence, terms }
    const offer = (how: How, more: string[]): void => {
      for (const term of more) if (!terms.has(term)) terms.set(term, how)
    }
    offer('exact', wholes)
    offer('stem', this.#vocabulary.forms(word))
    const isKnown = [...terms.keys()].some((term) =>
      this.#postings.get(term).some((posting) => inPlay[posting >>> 8]),
    )
    offer('prefix', this.#vocabulary.completions(word))
    if (!isKnown) offer('typo', this.#vocabulary.corrections(word))
    return { word, evidence, terms }
  }

  /** The score of each slot, which is zero unless it is in play and matches. Only those in play count as the corpus. */
  async score(query: Wanted[], inPlay: Uint8Array, beyond?: Beyond): Promise<Float32Array> {
    const lengths = this.#lengths
    const scores = new Float32Array(inPlay.length)
    const counts = new Float32Array(inPlay.length)
    const support = new Float32Array(inPlay.length)
    let total = 0
    let totalLength = 0
    for (let slot = 0; slot < inPlay.length; slot++) {
      if (!inPlay[slot]) continue
      total++
      totalLength += lengths[slot] as number
    }
    const all = total + (beyond?.total ?? 0)
    for (const [word, { terms, evidence }] of query.entries()) {
      const matched: number[] = []
      /** Of the best way in which each of those matched. */
      const weights: number[] = []
      for (const tier of TIERS) {
        const from = matched.length
        for (const [way, weight] of tier) {
          for (const [term, how] of terms) if (how === way) this.#count(term, inPlay, counts, matched)
          while (weights.length < matched.length) weights.push(weight)
        }
        // The better tiers' matches count too, so that a rare completion cannot outrank the word itself.
        const having = matched.length + (beyond?.counts[word] ?? 0)
        const rarity = Math.log(1 + (all - having + 0.5) / (having + 0.5))
        for (let at = from; at < matched.length; at++) {
          const slot = matched[at] as number
          const count = counts[slot] as number
          const weight = weights[at] as number
          const norm = K1 * (1 - B + (B * (lengths[slot] as number) * total) / totalLength)
          scores[slot] = (scores[slot] as number) + (weight * rarity * count * (K1 + 1)) / (count + norm)
        }
      }
      for (const slot of matched) {
        counts[slot] = 0
        support[slot] = (support[slot] as number) + evidence
      }
      await pace()
    }
    for (let slot = 0; slot < scores.length; slot++) if ((support[slot] as number) < 1) scores[slot] = 0
    return scores
  }

  #count(term: string, inPlay: Uint8Array, counts: Float32Array, matched: number[]): void {
    const postings = this.#postings.get(term)
    for (let at = 0; at < postings.length; at++) {
      const posting = postings[at] as number
      const slot = posting >>> 8
      if (!inPlay[slot]) continue
      if (counts[slot] === 0) matched.push(slot)
      counts[slot] = (counts[slot] as number) + (posting & (COUNTS - 1))
    }
  }
}
