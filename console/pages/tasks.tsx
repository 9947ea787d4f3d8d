import type { VNode } from 'preact'
import { useContext } from 'preact/hooks'
import { api, type Task } from '../api.ts'
import { go, hrefOf, type Route } from '../route.ts'
import { Form } from '../ui/actions.tsx'
import { Choice, TextField } from '../ui/fields.tsx'
import { Page } from '../ui/layout.tsx'
import { type Columns, PagedTable } from '../ui/table.tsx'
import { Badge, Names, priceOf, Time, tailOf, Who } from '../ui/values.tsx'
import { TaskPage } from './task.tsx'

const STATES: Record<Task['state'] | '' | 'open', string> = {
  '': 'Any',
  open: 'Not ended',
  queued: 'Queued',
  accepted: 'Accepted',
  working: 'Working',
  input_required: 'Input required',
  completed: 'Completed',
  failed: 'Failed',
  canceled: 'Canceled',
  rejected: 'Rejected',
  expired: 'Expired',
}
const ROLES = { '': 'Either', requester: 'Sent', worker: 'Received' }

const COLUMNS: Columns<Task> = {
  Task: ({ id, capability }) => (
    <a href={hrefOf(['tasks', id])}>
      <bdi>{capability}</bdi> <bdi class="mono quiet">{tailOf(id)}</bdi>
    </a>
  ),
  Peer: ({ role, peer }) => (
    <>
      <span class="quiet">{role === 'requester' ? 'to ' : 'from '}</span>
      <Who is={peer} />
    </>
  ),
  State: ({ state, error, waiting }) => (
    <>
      <Badge is={state} /> {error?.code !== state && <bdi class="quiet">{(error ?? waiting)?.code}</bdi>}
    </>
  ),
  'Price #': ({ price }) => price && priceOf(price),
  'Created #': ({ createdAt }) => <Time at={createdAt} />,
}

export function Tasks({ parts: [, id], query }: Route): VNode {
  const names = useContext(Names)
  if (id !== undefined) return <TaskPage key={id} id={id} />
  const { state, role, containing, peer } = query
  const set = (change: Route['query']): void => go(['tasks'], { ...query, ...change })
  const filter = {
    ...(state === 'open' ? { open: true } : { state: state as Task['state'] }),
    ...{ role: role as Task['role'], containing, peer, brief: true },
  }
  const peers = new Map([['', 'Any'], ...(peer ? [[peer, tailOf(peer)] as const] : []), ...names])
  return (
    <Page
      title="Tasks"
      tools={
        <a class="button" href={hrefOf(['peers'])}>
          Try a peer's offer
        </a>
      }
    >
      <section class="card">
        <Form
          isInline
          label="Filter"
          run={({ text }) => {
            const given = text('containing')?.replace('…', '')
            if (given !== undefined && /^[0-9a-f]{8}-[0-9a-f-]{27}$/.test(given)) go(['tasks', given])
            else set({ containing: given })
          }}
        >
          <Choice
            label="State"
            value={state}
            of={Object.entries(STATES)}
            onChange={(state) => set({ state })}
          />
          <Choice
            label="Direction"
            value={role}
            of={Object.entries(ROLES)}
            onChange={(role) => set({ role })}
          />
          <Choice label="Peer" value={peer} of={peers} onChange={(peer) => set({ peer })} />
          <TextField
            label="Part of an offer's name or a task's id"
            name="containing"
            value={containing}
            isWide
          />
        </Form>
        <PagedTable
          list={(paging, options) => api.tasks.list({ ...paging, ...filter }, options)}
          inputs={[filter]}
          on={/^task\./}
          columns={COLUMNS}
          keyOf={(task) => task.id}
          empty={
            Object.keys(query).length > 0 ? 'No task matches.' : 'No task yet. They appear here as they come.'
          }
        />
      </section>
    </Page>
  )
}
