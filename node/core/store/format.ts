import { Refusal } from '../../../did/refusal.ts'
import type { Reader, Store } from './store.ts'

/** Takes a store from one format to the next. A crash makes it run again, so it must bear that. */
export type Migration = (store: Store) => Promise<void>

/** The first leads from format 1. Add one whenever an older node would misread what a newer one stores. */
export const MIGRATIONS: Migration[] = []

export const FORMAT_KEY = 'format'

/** What stands in place of a format where a store holds no node. Every version refuses to run on such a one. */
export const VACANCIES = {
  /** A home's own store, while the node's is a database. */
  elsewhere: 'postgres',
  moved: 'moved',
  incomplete: 'incomplete',
} as const

const REFUSALS: Record<string, [message: string, hint: string]> = {
  [VACANCIES.elsewhere]: [
    "this home's store is in PostgreSQL, and store.url does not name it",
    'Set store.url, or give --store. "anp-node store migrate level" brings the node back into the home.',
  ],
  [VACANCIES.moved]: ['the node has been moved out of this store', 'Set store.url to where it went.'],
  [VACANCIES.incomplete]: [
    'a migration or a restore into this store was cut off',
    'Run that command again. Where the data came from, it is unchanged.',
  ],
}

export const latestFormat = (migrations: Migration[] = MIGRATIONS): number => migrations.length + 1

export const isVacant = (format: string | undefined): boolean => format === undefined || format in REFUSALS

/** Refuses a format that this version cannot read, or bring up to its own. */
export function checkFormat(found: string, migrations: Migration[] = MIGRATIONS, what = 'store'): number {
  const latest = latestFormat(migrations)
  if (/^[1-9]\d*$/.test(found) && Number(found) <= latest) return Number(found)
  const [message, hint] = REFUSALS[found] ?? [
    `the ${what} has format ${found}, and this version reads up to ${latest}`,
    'Run the newer anp-node that wrote it. Its data was not changed.',
  ]
  throw new Refusal('unsupported', message, { hint })
}

/** A new store has none. */
export async function readFormat(store: Reader, migrations?: Migration[]): Promise<number | undefined> {
  const found = await store.get(FORMAT_KEY)
  return found === undefined ? undefined : checkFormat(found, migrations)
}

/** Marks a new store with the latest format, and brings an older one up to it. */
export async function settleFormat(store: Store, migrations: Migration[] = MIGRATIONS): Promise<void> {
  const latest = latestFormat(migrations)
  const found = await readFormat(store, migrations)
  if (found === undefined)
    await store.commit({ expect: [[FORMAT_KEY, undefined]], put: [[FORMAT_KEY, String(latest)]] })
  for (let format = found ?? latest; format < latest; format++) {
    await migrations[format - 1]?.(store)
    await store.commit({ put: [[FORMAT_KEY, String(format + 1)]] })
  }
}
