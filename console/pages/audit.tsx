import type { VNode } from 'preact'
import { type AuditEntry, api } from '../api.ts'
import { go, hrefOf, type Route } from '../route.ts'
import { Action, Form } from '../ui/actions.tsx'
import { TextField } from '../ui/fields.tsx'
import { Page } from '../ui/layout.tsx'
import { PagedTable } from '../ui/table.tsx'
import { counted, cut, lineOf, Time, tailOf, textOf, Who } from '../ui/values.tsx'

const MAX_KEYS = 5

/** The space and the records that an entry names. */
export function RecordsRead({ entry: { space, key, records } }: { entry: AuditEntry }): VNode {
  const keys = Array.isArray(records)
    ? records.map((one: { key?: unknown }) => textOf(one.key ?? one))
    : key
      ? [textOf(key)]
      : []
  const count = typeof records === 'number' ? records : Array.isArray(records) ? records.length : undefined
  return (
    <>
      {count === undefined ? '' : `${counted(count, 'record')} of `}
      <bdi>{textOf(space)}</bdi>
      {keys.length > 0 && (
        <p class="hint mono">{keys.slice(0, MAX_KEYS).join(', ') + (keys.length > MAX_KEYS ? ', …' : '')}</p>
      )}
    </>
  )
}

function Fact({ text }: { text: string }): VNode {
  if (/^did:\S+$/.test(text)) return <Who is={text} />
  return /^(sha-256:|urn:uuid:|~?[0-9a-f-]{32})\S*$/.test(text) ? (
    <code>{tailOf(text)}</code>
  ) : (
    <bdi>{cut(text, 60)}</bdi>
  )
}

function Details({ seq: _seq, at: _at, type: _type, peer: _peer, task, ...facts }: AuditEntry): VNode {
  return (
    <>
      {typeof task === 'string' && (
        <span class="fact">
          <span class="quiet">task </span>
          <a class="mono" href={hrefOf(['tasks', task])}>
            {tailOf(task)}
          </a>
        </span>
      )}
      {Object.entries(facts).map(([name, value]) => (
        <span key={name} class="fact" title={cut(textOf(value), 2000)}>
          <span class="quiet">{name} </span>
          <Fact text={lineOf(value)} />
        </span>
      ))}
    </>
  )
}

async function verify(): Promise<string> {
  const { error, entries, lateEntries } = await api.audit.verify()
  if (error !== undefined) throw new Error(error.message)
  return `The log verifies: ${entries.toLocaleString('en')} entries${lateEntries > 0 ? `, of which ${lateEntries} were sealed late` : ''}.`
}

export function Audit({ query: { type, peer, space } }: Route): VNode {
  const didOf = async (given: string | undefined): Promise<string | undefined> =>
    (await api.peers.list({ limit: 1000 })).items.find(({ name }) => name === given)?.did ?? given
  return (
    <Page
      title="Audit log"
      lead="Newest first. It holds names and ids, never contents."
      tools={<Action run={verify}>Verify the log</Action>}
    >
      <section class="card">
        <Form
          isInline
          label="Filter"
          run={({ text }) => go(['audit'], { type: text('type'), space: text('space'), peer: text('peer') })}
        >
          <TextField
            label="Type begins with"
            name="type"
            value={type}
            choices={[
              'task.',
              'memory.',
              'grant.',
              'review.',
              'credential.',
              'request.refused',
              'token.',
              'key.',
            ]}
          />
          <TextField label="Space" name="space" value={space} />
          <TextField label="Peer's name or DID" name="peer" value={peer} isWide />
        </Form>
        <PagedTable
          list={async (paging, options) =>
            api.audit.list({ ...paging, type, space, peer: peer && (await didOf(peer)) }, options)
          }
          inputs={[type, peer, space]}
          everyMs={5000}
          keyOf={({ seq }) => seq}
          empty="No entry matches."
          columns={{
            When: ({ at }) => <Time at={at} isExact />,
            Type: (entry) => <strong class="whole-word">{entry.type}</strong>,
            Peer: (entry) => typeof entry.peer === 'string' && <Who is={entry.peer} />,
            Facts: Details,
          }}
        />
      </section>
    </Page>
  )
}
