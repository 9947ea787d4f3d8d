import { hashText } from '../../did/digest.ts'
import type { Core } from '../core/core.ts'
import type { Entry as Row } from '../core/store/store.ts'
import type { Peers } from '../identity/index.ts'
import type { Tasks } from '../tasks/index.ts'

export interface Ledger {
  core: Core
  peers: Peers
  tasks: Tasks
  /** The latest turn at each account that is in use: see `inTurn`. */
  turns: Map<string, Promise<unknown>>
  /** The peers whose papers could not be applied just now, and will be tried again. */
  waiting: Set<string>
}

const PAGE = 500

/** An index keeps the DID that its row was made with, so a succession rewrites nothing. */
export const under = (index: string, did: string): string => `${index}${hashText(did)}/`

interface Span {
  after?: string | undefined
  before?: string | undefined
  reverse?: boolean
}

/** Some ranges as one, a page at a time. Keys and bounds leave out the prefixes. */
export async function* merged(
  { store }: Core,
  prefixes: string[],
  span: Span = {},
  limit: number = PAGE,
): AsyncGenerator<Row[]> {
  const next = { ...span }
  const { reverse = false } = span
  for (;;) {
    const rows: Row[] = []
    for (const prefix of prefixes) {
      const [after, before] = [next.after && prefix + next.after, next.before && prefix + next.before]
      for (const [key, value] of await store.scan({ prefix, after, before, reverse, limit }))
        rows.push([key.slice(prefix.length), value])
    }
    if (prefixes.length > 1) rows.sort(([one], [other]) => (one < other === reverse ? 1 : -1)).splice(limit)
    const last = rows.at(-1)
    if (last === undefined) return
    yield rows
    if (rows.length < limit) return
    next[reverse ? 'before' : 'after'] = last[0]
  }
}

/** The prefixes of an index for every DID that a party has had. */
export const allUnder = ({ lineage }: Core, index: string, did: string): string[] =>
  lineage.namesOf(did).map((name) => under(index, name))

/** A party's rows in an index, one by one. */
export async function* rowsOf(core: Core, index: string, did: string, span?: Span): AsyncGenerator<Row> {
  for await (const page of merged(core, allUnder(core, index, did), span)) yield* page
}
