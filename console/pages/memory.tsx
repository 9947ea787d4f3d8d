import type { VNode } from 'preact'
import { api, everyPage } from '../api.ts'
import { useLoad } from '../live.ts'
import { go, hrefOf, type Route } from '../route.ts'
import { Action } from '../ui/actions.tsx'
import { Choice } from '../ui/fields.tsx'
import { Card, Empty, Loaded, Page, Problem, Tabs } from '../ui/layout.tsx'
import { PagedTable } from '../ui/table.tsx'
import { counted, cut, Time, tailOf, Who } from '../ui/values.tsx'
import { Access } from './access.tsx'
import { Borrowed } from './borrowed.tsx'
import { Import } from './import.tsx'
import { RecordPage } from './record.tsx'
import { Records } from './records.tsx'

const TABS = { '': 'Records', access: 'Access', lineage: 'Lineage', import: 'Import', borrowed: 'Borrowed' }

function Lineage({ space }: { space: string }): VNode {
  const verify = async (): Promise<string> => {
    const { error, commits = 0 } = await api.state.verify({ space })
    if (error !== undefined) throw Object.assign(new Error(error.message), error)
    return `The lineage verifies: ${counted(commits, 'commit')}, and every record is as they say.`
  }
  return (
    <Card
      title="Commits"
      lead="Each is signed, and names the one before it."
      tools={<Action run={verify}>Verify the lineage</Action>}
    >
      <PagedTable
        list={(paging, options) => api.state.log({ ...paging, space }, options)}
        inputs={[space]}
        on={/^space\./}
        keyOf={({ seq }) => seq}
        empty="No commit yet."
        columns={{
          Commit: ({ seq, head }) => (
            <>
              {seq}{' '}
              <code class="quiet" title={head}>
                {tailOf(head)}
              </code>
            </>
          ),
          Changes: ({ operations }) =>
            cut(
              operations
                .slice(0, 10)
                .map(({ op, key }) => `${op} ${key ?? ''}`)
                .join(', '),
              160,
            ),
          By: ({ writer }) => <Who is={writer} />,
          Authority: ({ authority }) => (authority.includes(':') ? `grant ${tailOf(authority)}` : authority),
          'When #': ({ at }) => <Time at={at} />,
        }}
      />
    </Card>
  )
}

export function Memory({ parts: [, tab = ''], query }: Route): VNode {
  const spaces = useLoad(() => everyPage(api.spaces.list), [], { on: /^(space|copy|handoff)\./ })
  const names = spaces.value?.map(({ name }) => name) ?? []
  const { space = names.includes('default') ? 'default' : (names[0] ?? 'default'), key } = query
  if (tab === 'record' && key !== undefined) return <RecordPage key={space + key} space={space} name={key} />
  const found = spaces.value?.find(({ name }) => name === space)
  const choice = (
    <Choice
      label="Space"
      value={space}
      of={new Map([space, ...names].sort().map((name) => [name, name]))}
      onChange={(space) => go(['memory', tab], { space })}
    />
  )
  return (
    <Page
      title="Memory"
      lead={
        found &&
        found.role !== 'writer' && (
          <>
            A copy of a space that <Who is={found.writer} /> writes.
          </>
        )
      }
      tools={choice}
    >
      <Tabs
        label="Memory"
        of={Object.entries(TABS).map(([path, label]) => [
          label,
          hrefOf(['memory', path], { space }),
          path === tab,
        ])}
      />
      {found?.copy?.error && <Problem of={found.copy.error} />}
      <Loaded of={spaces}>
        {() => {
          if (tab === 'import') return <Import space={space} />
          if (tab === 'borrowed') return <Borrowed />
          if (found === undefined)
            return (
              <section class="card">
                <Empty>
                  Nothing is remembered here yet.{' '}
                  <a href={hrefOf(['memory', 'import'], { space })}>Import from another tool</a>, or run{' '}
                  <code>anp-node memory add "…"</code>.
                </Empty>
              </section>
            )
          if (tab === 'access') return <Access space={space} viewed={query.as} />
          return tab === 'lineage' ? <Lineage space={space} /> : <Records space={space} query={query.q} />
        }}
      </Loaded>
    </Page>
  )
}
