import type { Json } from '../../../did/json.ts'
import type { Content } from '../../../protocol/spaces/record.ts'
import { pace } from '../../core/pace.ts'
import { shortWordsOf } from './segments.ts'
import { isUnspaced, piecesOf, respellingsOf, termsOf, type Words, wordsOf } from './words.ts'

export const FIELDS = ['title', 'tags', 'key', 'body'] as const
export type Field = (typeof FIELDS)[number]

/** How many times a word counts. What names a record says more than what it mentions. */
const WEIGHTS: Record<Field, number> = { title: 2, tags: 2, key: 2, body: 1 }
// More than 512 KiB of any language holds. Only ligatures, which fold into many words each, get this far.
const MAX_TERMS = 400_000
const MAX_DISTINCT_TERMS = 50_000
// Counted apart, so that they cannot crowd out the words as written.
const MAX_DISTINCT_EXTRAS = 10_000
// The segmenter is many times slower than the rest of indexing.
const MAX_SEGMENTED_LENGTH = 512
// Nobody looks for a word of a random id, and each would be a term of its own.
const RANDOM_ID = /[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}/g

function collectLeaves(value: Json, leaves: string[]): string[] {
  if (typeof value !== 'object') leaves.push(String(value))
  else for (const member of Object.values(value ?? {})) collectLeaves(member, leaves)
  return leaves
}

export const bodyText = ({ body }: Content): string => collectLeaves(body, []).join('\n')

/** Characters and pairs that are words count once more: 京都 is one in 京都で, and an accident in 東京都. */
function createSeconder(): (words: Words) => string[] {
  let left = MAX_SEGMENTED_LENGTH
  return ({ runs }) =>
    runs.filter(isUnspaced).flatMap((run) => {
      if (left === 0) return []
      const start = run.slice(0, left)
      left -= start.length
      return shortWordsOf(start.isWellFormed() ? start : start.slice(0, -1), 2)
    })
}

/** Hands over the terms of a record, a few at a time. The kind is no part of the key here: a filter chooses it. */
export async function readTerms(
  key: string,
  content: Content,
  take: (terms: string[], field: Field, areExtras: boolean) => void,
): Promise<void> {
  const texts: Record<Field, string | undefined> = {
    title: content.title,
    tags: content.tags?.join('\n'),
    key: key.slice(key.indexOf('/') + 1).replace(RANDOM_ID, ''),
    body: bodyText(content),
  }
  const seconded = createSeconder()
  let count = 0
  for (const field of FIELDS) {
    const text = texts[field]
    if (!text) continue
    for (const piece of piecesOf(text)) {
      const words = wordsOf(piece)
      const terms = termsOf(words)
      take(terms, field, false)
      take(respellingsOf(words).concat(seconded(words)), field, true)
      count += terms.length
      if (count >= MAX_TERMS) return
      await pace()
    }
  }
}

/** How often each term occurs, weighted by field. */
export async function countTerms(key: string, content: Content): Promise<Map<string, number>> {
  const counts = new Map<string, number>()
  const room = { words: MAX_DISTINCT_TERMS, extras: MAX_DISTINCT_EXTRAS }
  await readTerms(key, content, (terms, field, areExtras) => {
    for (const term of terms) {
      const count = counts.get(term)
      if (count !== undefined || room[areExtras ? 'extras' : 'words']-- > 0)
        counts.set(term, (count ?? 0) + WEIGHTS[field])
    }
  })
  return counts
}
