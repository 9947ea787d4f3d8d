// Plain reads. Each gives the version of the last commit that it saw, as one statement sees one state.
import type { Entry, Range } from '../store.ts'
import type { Write } from './batch.ts'
import type { Queries } from './database.ts'

type Row = [key: string | null, value: Buffer | null, version: string]

export interface Read<Value> {
  version: number
  value: Value
}

const VERSION = 'select null, null, version from head'

function toRead([first, ...rows]: Row[]): Read<Entry[]> {
  const value = rows.map(([key, bytes]): Entry => [key as string, bytes?.toString() ?? ''])
  return { version: Number(first?.[2]), value }
}

export async function readKeys(from: Queries, keys: string[]): Promise<Read<Map<string, string>>> {
  const text = `${VERSION} union all select key, value, 0 from entries where key = any($1)`
  const { version, value } = toRead(await from.query<Row>(text, [keys], 'get'))
  return { version, value: new Map(value) }
}

export async function readRange(from: Queries, range: Range, withValues = true): Promise<Read<Entry[]>> {
  const { prefix, after, before, reverse = false, limit } = range
  const end = `${prefix}\x7f`
  const isAfter = after !== undefined && after >= prefix
  const text = `${VERSION} union all (
    select key, ${withValues ? 'value' : 'null::bytea'}, 0 from entries where key ${isAfter ? '>' : '>='} $1 and key < $2
    order by key ${reverse ? 'desc' : 'asc'} limit $3)`
  // A cursor is a user's text, and PostgreSQL takes no NUL in one.
  const bounds = [isAfter ? after : prefix, before !== undefined && before < end ? before : end].map((one) =>
    one.replaceAll('\0', '\x01'),
  )
  const name = `scan ${isAfter} ${reverse} ${withValues}`
  return toRead(await from.query<Row>(text, [...bounds, Number.isFinite(limit) ? limit : null], name))
}

export interface News {
  version: number
  /** Whether the record of commits still reached back to the version asked for. */
  isWhole: boolean
  /** In the order in which each key was first written, with its last value. Only those under the prefixes have one. */
  writes: Write[]
}

const NEWS = `
  with news as (select version, keys from changes where version > $1)
  select null as key, null as value, version, (select count(*) from news), -1 as place from head
  union all
  select k, case when k ^@ any($2) then (select value from entries where key = k) end, 0, 0,
      min((version - $1) * 4294967296 + at)
    from news, unnest(keys) with ordinality as u(k, at) group by k
  order by place`

export async function readNews(from: Queries, since: number, prefixes: string[]): Promise<News> {
  const [first, ...rows] = await from.query<[...Row, count: string]>(NEWS, [since, prefixes], 'news')
  const version = Number(first?.[2])
  const writes = rows.map(([key, bytes]): Write => [key as string, bytes?.toString()])
  return { version, isWhole: Number(first?.[3]) === version - since, writes }
}
