import type { Choices, Entry, WordSearch, WordsFound } from '../store.ts'
import type { Queries } from './database.ts'

/** Words come cut and folded already, so a query is cast, and no dictionary of the server's sees it. */
function toQuery(choices: Choices): string {
  const quoted = (word: string): string => `'${word.replace(/['\\]/g, '$&$&')}'`
  const lexeme = (word: string): string =>
    word.endsWith('*') ? `${quoted(word.slice(0, -1))}:*` : quoted(word)
  return `(${choices.map((words) => words.map(lexeme).join(' & ')).join(' | ')})`
}

// PostgreSQL's own ranks know nothing of how rare a word is, so that is worked out from the matches.
const SEARCH = `
  with total as (select count(*) as n from entries where words @@ $1::tsquery),
  hits as materialized (
    select at, key from unnest($2::tsquery[]) with ordinality as q(query, at),
      lateral (select key from entries where words @@ (query && $1::tsquery) offset 0) found),
  counts as (select at, count(*) as n from hits group by at),
  best as (
    select key from hits join counts using (at), total
    group by key order by sum(ln(1 + total.n::float / counts.n)) desc, key limit $3)
  select null as key, null::bytea, 0::bigint, n, 0::bigint from total
  union all
  select null, null, at, count(*), count(*) - count(best.key) from hits left join best using (key) group by at
  union all
  select key, (select value from entries e where e.key = best.key), null, null, null from best`

export async function search(database: Queries, { among, wanted, limit }: WordSearch): Promise<WordsFound> {
  const values = [among.map(toQuery).join(' & '), wanted.map(toQuery), limit]
  const rows = await database.query<[string | null, Buffer, string, string, string]>(SEARCH, values, 'search')
  const found: WordsFound = { entries: [], total: 0, counts: wanted.map(() => [0, 0]) }
  for (const [key, value, at, all, beyond] of rows) {
    if (key !== null) found.entries.push([key, value.toString()] satisfies Entry)
    else if (at === '0') found.total = Number(all)
    else found.counts[Number(at) - 1] = [Number(all), Number(beyond)]
  }
  return found
}
