// Search in a store that has full-text search of its own. That proposes revisions, and they are ranked as any others.
import type { Core } from '../../core/core.ts'
import type { Choices, Shared, WordsFound } from '../../core/store/store.ts'
import { type Revision, readHead } from '../records.ts'
import { isRevisionKey, type Space } from '../space.ts'
import { countTerms } from './fields.ts'
import { Indexer } from './indexer.ts'
import { type QueryWord, queryWords } from './query-words.ts'
import { type Hit, type Query, Ranking } from './rank.ts'
import { marksOf, marksWanted } from './sieve.ts'
import { canBeStart, canBeTypo } from './vocabulary.ts'
import { stemOf } from './words.ts'

const FIRST_LENGTH = 200
const GROWTH = 5
const MAX_LENGTH = 25_000
// PostgreSQL takes a megabyte of words for one row.
const MAX_WORD_BYTES = 900_000
// A word's neighbours grow with its length, and a long one is seldom a word.
const MAX_TYPO_LENGTH = 24
const LETTERS = Array.from('abcdefghijklmnopqrstuvwxyz')

// No word has these signs.
const spaceMark = (sid: string): string => `@${sid}`
const stemMark = (stem: string): string => `=${stem}`

let stemming: Promise<(word: string) => string> | undefined
const loadStemmer = (): Promise<(word: string) => string> =>
  (stemming ??= import('stemmer').then(
    ({ stemmer }) =>
      (word) =>
        stemOf(word, stemmer),
  ))

/** What the store indexes a value under. Stores keep these, so a change to them needs a new format. */
export function storedWordsOf(key: string, text: string): Promise<string[]> | undefined {
  if (!key.startsWith('record-content/') || !isRevisionKey(key)) return undefined
  return wordsOfRevision(key.split('/')[1] as string, JSON.parse(text) as Revision)
}

async function wordsOfRevision(sid: string, revision: Revision): Promise<string[]> {
  if (revision.content === undefined) return []
  const stem = await loadStemmer()
  const words = new Set([spaceMark(sid), ...marksOf(revision)])
  let bytes = 0
  for (const term of (await countTerms(revision.key, revision.content)).keys()) {
    if ((bytes += 2 * Buffer.byteLength(term) + 9) > MAX_WORD_BYTES) break
    words.add(term)
    if (stem(term) !== term) words.add(stemMark(stem(term)))
  }
  return [...words]
}

/** The words that are one edit away. */
function neighboursOf(word: string): string[] {
  const characters = Array.from(word)
  const letters = [...new Set([...LETTERS, ...characters])]
  const near = new Set<string>()
  for (let at = 0; at <= characters.length; at++) {
    const [head, [first = '', second = '', ...rest]] = [
      characters.slice(0, at).join(''),
      characters.slice(at),
    ]
    const tail = rest.join('')
    near.add(head + second + tail).add(head + second + first + tail)
    for (const letter of letters)
      near.add(head + letter + second + tail).add(head + letter + first + second + tail)
  }
  return [...near]
}

function formsOf({ word, wholes, isLiteral }: QueryWord, stem: string): string[] {
  return isLiteral ? [word] : [word, ...wholes, stem, stemMark(stem)]
}

const anyOf = (words: string[]): Choices => words.map((word) => [word])

export async function findShortlisted(
  core: Core,
  shared: Shared,
  space: Space,
  query: Query,
): Promise<Hit[]> {
  const words = queryWords(query.text)
  if (words.length === 0) return []
  const stem = await loadStemmer()
  const among = [[[spaceMark(space.sid)]], ...marksWanted(query.filter)]
  const forms = words.map((one) => anyOf(formsOf(one, stem(one.word))))
  const starts = words.flatMap(({ word, isLiteral }) =>
    !isLiteral && canBeStart(word) ? [anyOf([`${word}*`])] : [],
  )
  let typos: Choices[] | undefined
  for (let limit = FIRST_LENGTH; ; ) {
    const found = await shared.search({ among, wanted: [...forms, ...starts, ...(typos ?? [])], limit })
    const hits = await rank(core, space, query, found)
    const isWhole = found.entries.length < limit
    // An old revision may be all that has the word, so a search that finds nothing tries typos of every word.
    const doubtful = words.filter(
      ({ word, isLiteral }, at) =>
        !isLiteral &&
        canBeTypo(word) &&
        word.length <= MAX_TYPO_LENGTH &&
        (found.counts[at]?.[0] === 0 || hits.length === 0),
    )
    if (typos === undefined && doubtful.length > 0)
      typos = doubtful.map(({ word }) => anyOf(neighboursOf(word)))
    else if (isWhole || hits.length >= query.limit || limit >= MAX_LENGTH) return hits
    else limit *= GROWTH
  }
}

async function rank(
  core: Core,
  space: Space,
  query: Query,
  { entries, total, counts }: WordsFound,
): Promise<Hit[]> {
  const keys = new Set(entries.map(([, text]) => (JSON.parse(text) as Revision).key))
  const heads = await Promise.all([...keys].map((key) => readHead(core.store, space, key)))
  const indexer = new Indexer(core, space)
  if (query.asOfMs !== undefined) indexer.includeHistory()
  const catalogue = await indexer.of(
    heads.filter((head) => head !== undefined),
    new Map(entries),
  )
  const beyond = { total: total - entries.length, counts: counts.map(([, count]) => count) }
  return new Ranking(core.store, space, catalogue, { ...query, beyond }, core.clock.now()).hits()
}
