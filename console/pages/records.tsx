import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import { api, type OutputOf } from '../api.ts'
import { go, hrefOf } from '../route.ts'
import { Form } from '../ui/actions.tsx'
import { TextField } from '../ui/fields.tsx'
import { type Columns, PagedTable } from '../ui/table.tsx'
import { Badge, cut, Time, textOf, Who } from '../ui/values.tsx'

type Found = OutputOf<'memory.list'>['items'][number] & Partial<OutputOf<'memory.search'>['items'][number]>

export const recordHref = (space: string, key: string): string => hrefOf(['memory', 'record'], { space, key })

const COLUMNS: Columns<Found> = {
  Record: ({ space, key, title, body, explain }) => (
    <>
      <a href={recordHref(space, key)}>
        <bdi>{cut(textOf(body, 0), 240).trim() || '(empty)'}</bdi>
      </a>
      <p class="hint">
        <bdi>{title}</bdi> <code>{key}</code>
      </p>
      {explain && <p class="why">{explain.summary}</p>}
    </>
  ),
  Writer: ({ writer, trust }) => (
    <>
      <Who is={writer} /> <Badge is={trust} />
    </>
  ),
  'Changed #': ({ updatedAt }) => <Time at={updatedAt} />,
}

function Search({
  query,
  onSearch,
}: {
  query: string | undefined
  onSearch: (query: string | undefined) => void
}): VNode {
  return (
    <Form isInline label="Search" run={({ text }) => onSearch(text('query'))}>
      <TextField label="Words to look for" name="query" value={query} isWide />
    </Form>
  )
}

export function Records({ space, query }: { space: string; query: string | undefined }): VNode {
  return (
    <section class="card">
      <Search query={query} onSearch={(q) => go(['memory', ''], { space, q })} />
      <PagedTable<Found>
        list={(paging, options) =>
          query === undefined
            ? api.memory.list({ ...paging, space }, options)
            : api.memory.search({ space, query, limit: paging.limit, explain: true }, options)
        }
        inputs={[space, query]}
        limit={25}
        on={/^space\./}
        columns={COLUMNS}
        keyOf={({ key }) => key}
        empty={query === undefined ? 'No record is in force.' : 'No record has any of these words.'}
      />
    </section>
  )
}

/** What a peer is shown under a grant or a request, by the code that answers it. */
export function PeerView({ of }: { of: { id: string } | { space: string } }): VNode {
  const [query, setQuery] = useState<string>()
  return (
    <>
      <Search query={query} onSearch={setQuery} />
      <PagedTable<Found>
        list={(paging, options) => api.grants.preview({ ...paging, ...of, query }, options)}
        inputs={[of, query]}
        limit={10}
        // To a peer, all of it is a peer's.
        columns={{ ...COLUMNS, Writer: ({ writer }) => <Who is={writer} /> }}
        keyOf={({ key }) => key}
        empty="It is shown no record."
      />
    </>
  )
}
