import { z } from 'zod'
import type { Reading } from '../records.ts'
import { FIELDS, type Field, readTerms } from './fields.ts'
import type { Wanted } from './text-index.ts'
import { HOWS } from './vocabulary.ts'

const Match = z.object({
  term: z.string().describe('Of the query'),
  matched: z.string().describe('Of the record'),
  field: z.enum(FIELDS),
  how: z.enum(HOWS),
})
type Match = z.output<typeof Match>

export const Explanation = z.object({
  terms: z.array(z.string()).describe('What was looked for: the query, folded and without stop words'),
  matches: z.array(Match),
  text: z.object({ rank: z.number(), score: z.number().describe('BM25') }).optional(),
  vector: z.object({ rank: z.number(), similarity: z.number().describe('Cosine') }).optional(),
})
export type Explanation = z.output<typeof Explanation>

/** The best match of each word in each field, found in the record itself. */
export async function matchesIn({ key, content }: Reading, query: Wanted[]): Promise<Match[]> {
  const sought = new Set(query.flatMap(({ terms }) => [...terms.keys()]))
  const present = new Map<Field, Set<string>>()
  await readTerms(key, content, (terms, field) => {
    for (const term of terms)
      if (sought.has(term)) present.set(field, (present.get(field) ?? new Set()).add(term))
  })
  return query.flatMap(({ word, terms }) =>
    [...present].flatMap(([field, found]): Match[] => {
      const best = [...terms].find(([term]) => found.has(term))
      return best === undefined ? [] : [{ term: word, matched: best[0], field, how: best[1] }]
    }),
  )
}

export function explanationText({ terms, matches, text, vector }: Explanation): string {
  const found = matches.map(({ term, matched, field, how }) =>
    matched === term ? `${term} in ${field}` : `${term} as ${matched} (${how}) in ${field}`,
  )
  const missing = terms.filter((term) => !matches.some((match) => match.term === term))
  return [
    text && `text rank ${text.rank}, score ${text.score.toFixed(2)}`,
    vector && `vector rank ${vector.rank}, similarity ${vector.similarity.toFixed(2)}`,
    found.length > 0 && `matched ${found.join(', ')}`,
    missing.length > 0 && `no match for ${missing.join(', ')}`,
  ]
    .filter(Boolean)
    .join('; ')
}
