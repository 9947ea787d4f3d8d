import type { ComponentChildren as Children, VNode } from 'preact'
import { useState } from 'preact/hooks'
import { type Freshness, useLoad } from '../live.ts'
import { Empty, Loaded } from './layout.tsx'

/** By heading. A heading that ends in ` #` is for numbers, and `Actions` is not shown. */
export type Columns<Row> = Record<string, (row: Row) => Children>

interface Shown<Row> {
  columns: Columns<Row>
  empty: Children
  /** Keeps the focus, and an open question, on its row while others come and go. */
  keyOf: (row: Row) => string | number
}

const classOf = (heading: string): string | undefined =>
  heading.endsWith(' #') ? 'number' : heading === 'Actions' ? 'actions' : undefined
const labelOf = (heading: string): string => heading.replace(/ #$/, '')

export function Table<Row>({ rows, columns, empty, keyOf }: Shown<Row> & { rows: Row[] }): VNode {
  if (rows.length === 0) return <Empty>{empty}</Empty>
  return (
    <table>
      <thead>
        <tr>
          {Object.keys(columns).map((heading) => (
            <th key={heading} scope="col" class={classOf(heading)}>
              <span>{labelOf(heading)}</span>
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={keyOf(row)}>
            {Object.entries(columns).map(([heading, cell]) => (
              <td key={heading} class={classOf(heading)} data-label={labelOf(heading)}>
                <div>{cell(row)}</div>
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  )
}

interface Paged<Row> extends Shown<Row>, Freshness {
  list: (
    paging: { limit: number; cursor?: string },
    options: { signal: AbortSignal },
  ) => Promise<{ items: Row[]; next?: string }>
  inputs?: unknown[]
  limit?: number
}

// A filter may find little in one request, so more are made, for about this long.
const SEARCH_MS = 1000

/** One page at a time, so the size of the whole list costs nothing. */
export function PagedTable<Row>({ list, inputs = [], limit = 50, on, everyMs, ...shown }: Paged<Row>): VNode {
  const key = JSON.stringify(inputs)
  const [place, setPlace] = useState({ key, cursors: [] as string[] })
  const cursors = place.key === key ? place.cursors : []
  const load = async (signal: AbortSignal): Promise<{ rows: Row[]; next: string | undefined }> => {
    const [rows, until] = [[] as Row[], performance.now() + SEARCH_MS]
    let next = cursors.at(-1)
    do {
      const page = await list({ limit: limit - rows.length, cursor: next }, { signal })
      rows.push(...page.items)
      next = page.next
    } while (next !== undefined && rows.length < limit && performance.now() < until)
    return { rows, next }
  }
  const page = useLoad(load, [key, cursors], { on, everyMs })
  const next = page.value?.next
  const turn = (to: string[]): void => setPlace({ key, cursors: to })
  return (
    <>
      <Loaded of={page}>
        {({ rows }) => (
          <Table
            {...shown}
            rows={rows}
            empty={next === undefined ? shown.empty : 'None so far. Next looks further back.'}
          />
        )}
      </Loaded>
      {(cursors.length > 0 || next !== undefined) && (
        <div class="pager">
          <button
            type="button"
            aria-disabled={cursors.length === 0}
            onClick={() => turn(cursors.slice(0, -1))}
          >
            Previous
          </button>
          <span>{`Page ${cursors.length + 1}`}</span>
          <button
            type="button"
            aria-disabled={next === undefined}
            onClick={() => next !== undefined && turn([...cursors, next])}
          >
            Next
          </button>
        </div>
      )}
    </>
  )
}
