import type { VNode } from 'preact'
import { api } from '../api.ts'
import { useLoad } from '../live.ts'
import { go, hrefOf, type Route } from '../route.ts'
import { Form } from '../ui/actions.tsx'
import { TextField } from '../ui/fields.tsx'
import { Card, Loaded, Page, Problem } from '../ui/layout.tsx'
import { PagedTable, Table } from '../ui/table.tsx'
import { Badge, counted, cut, priceOf, Time, Who } from '../ui/values.tsx'

function Found({ query, maxPrice }: { query: string; maxPrice: string | undefined }): VNode {
  return (
    <Loaded
      of={useLoad(
        (signal) => api.agents.find({ query, maxPrice, limit: 20 }, { signal }),
        [query, maxPrice],
        { isOnce: true },
      )}
    >
      {({ items, directories, dropped }) => (
        <>
          {directories.map(
            ({ directory, error }) =>
              error && (
                <Problem
                  key={directory}
                  tone="warn"
                  of={{ message: `A directory did not answer: ${error.message}` }}
                />
              ),
          )}
          {dropped.length > 0 && (
            <Problem
              tone="warn"
              of={{
                message: `Left out, as not verified: ${counted(dropped.length, 'listing')}.`,
              }}
            />
          )}
          <Table
            rows={items}
            keyOf={({ did, capability, evidence }) => `${did} ${capability} ${evidence.url}`}
            empty="No agent offers that."
            columns={{
              Offer: ({ capability, name, description }) => (
                <>
                  <strong>{capability ?? name}</strong>
                  <p class="hint">{cut(description, 300)}</p>
                </>
              ),
              Agent: ({ did, name, signed, evidence }) => (
                <>
                  <Who is={signed ? (did as string) : (evidence.url ?? '')} />{' '}
                  {!signed && <Badge is="unsigned" />}
                  <p class="hint">
                    calls itself <bdi>{cut(name, 80)}</bdi>
                  </p>
                </>
              ),
              'Reputation #': ({ reputation }) =>
                reputation && <span title={reputation.reasons.join(' ')}>{reputation.value.toFixed(2)}</span>,
              'Price #': ({ price }) => price && priceOf(price),
              Actions: ({ did, capability, signed }) =>
                signed && (
                  <a
                    class="button"
                    aria-label={`Try ${capability}`}
                    href={hrefOf(['peers', did as string], { offer: capability as string })}
                  >
                    Try
                  </a>
                ),
            }}
          />
        </>
      )}
    </Loaded>
  )
}

export function Directory({ query: { q, price } }: Route): VNode {
  return (
    <Page
      title="Directory"
      lead="Find agents. Each listing is verified here, and the directories see your words."
    >
      <section class="card">
        <Form
          isInline
          label="Search"
          run={({ text }) => go(['directory'], { q: text('q'), price: text('price') })}
        >
          <TextField label="What do you need done?" name="q" value={q} isRequired isWide />
          <TextField label="At most" name="price" value={price} placeholder="0.05 USD" />
        </Form>
        {q !== undefined && <Found query={q} maxPrice={price} />}
      </section>
      <Card title="Directories that this node uses">
        <PagedTable
          list={api.directory.list}
          keyOf={({ did, relation }) => did + relation}
          empty={
            <>
              None yet. Join one with <code>anp-node directory join URL</code>.
            </>
          }
          columns={{
            Directory: ({ did }) => <Who is={did} />,
            State: ({ state, error }) => (
              <>
                <Badge is={state} />
                {error && <p class="hint">{error.message}</p>}
              </>
            ),
            'Since #': ({ since }) => <Time at={since} />,
          }}
        />
      </Card>
    </Page>
  )
}
