import type { VNode } from 'preact'
import { api } from '../api.ts'
import { useLoad } from '../live.ts'
import { go, hrefOf, type Route } from '../route.ts'
import { Action, Form } from '../ui/actions.tsx'
import { TextField } from '../ui/fields.tsx'
import { Card, Empty, Facts, Loaded, Page, Problem } from '../ui/layout.tsx'
import { PagedTable } from '../ui/table.tsx'
import { Badge, Time, Who } from '../ui/values.tsx'
import { RequestPage } from './request.tsx'
import { ReviewPage } from './review.tsx'
import { Answer } from './task.tsx'
import { loadWaiting, WAITING, type Waiting } from './waiting.ts'

/** Each decision leads back to the list, and never on to another item that could take a second click. */
export interface Deciding {
  id: string
  done: (said: string) => string
}

function QuestionPage({ id }: Deciding): VNode {
  return (
    <Loaded of={useLoad(() => api.tasks.get({ id }), [id], { on: /^task\./ })}>
      {(task) => (
        <Card
          title={
            <>
              <Who is={task.peer} /> asks, about <a href={hrefOf(['tasks', id])}>{task.capability}</a>
            </>
          }
        >
          {task.question === undefined ? (
            <Empty>It has been answered.</Empty>
          ) : (
            <Answer key={task.question} task={task} />
          )}
        </Card>
      )}
    </Loaded>
  )
}

function PaymentPage({ id, done }: Deciding): VNode {
  return (
    <Loaded of={useLoad(() => api.ledger.paper({ id }), [id])}>
      {({ peer, totals, tasks, reference, at, unmatched }) => (
        <Card
          title={
            <>
              <Who is={peer} /> says that it has paid
            </>
          }
          lead="Look for the money under its reference before you confirm."
        >
          <Facts
            of={{
              Amount: totals.map(({ amount, currency }) => `${amount} ${currency}`).join(', '),
              Tasks: tasks,
              Reference: reference,
              Sent: <Time at={at} />,
            }}
          />
          {!!unmatched && (
            <Problem
              tone="warn"
              of={{ message: `This ledger does not have ${unmatched} of its tasks as owed at that price.` }}
            />
          )}
          <div class="tools">
            <Action
              kind="primary"
              confirm={['Has the money arrived?', 'Its tasks are then settled on both sides, for good.']}
              run={() => api.ledger.confirm({ id }).then(() => done('The payment is confirmed.'))}
            >
              Confirm
            </Action>
          </div>
          <Form
            isInline
            label="Reject"
            kind="danger"
            run={({ text }) =>
              api.ledger
                .reject({ id, reason: text('reason') ?? '' })
                .then(() => done('The payment is rejected.'))
            }
          >
            <TextField label="Or say why not" name="reason" isRequired isWide />
          </Form>
        </Card>
      )}
    </Loaded>
  )
}

const KINDS = new Map<string, [title: string, Detail: (props: Deciding) => VNode]>([
  ['request', ['Memory request', RequestPage]],
  ['review', ['Review', ReviewPage]],
  ['question', ['Question', QuestionPage]],
  ['payment', ['Payment', PaymentPage]],
])

async function listWaiting({
  limit,
  cursor = '0',
}: {
  limit: number
  cursor?: string
}): Promise<{ items: Waiting[]; next?: string }> {
  const [all, end] = [await loadWaiting(), Number(cursor) + limit]
  return { items: all.slice(Number(cursor), end), next: all.length > end ? String(end) : undefined }
}

export function Inbox({ parts: [, kind = '', id] }: Route): VNode {
  const [title, Detail] = KINDS.get(kind) ?? []
  const done = (said: string): string => (go(['inbox']), said)
  if (Detail !== undefined && id !== undefined)
    return (
      <Page back={['Inbox', hrefOf(['inbox'])]} title={title}>
        <Detail key={id} id={id} done={done} />
      </Page>
    )
  return (
    <Page title="Inbox" lead="All that waits on a person, oldest first.">
      <section class="card">
        <PagedTable
          list={listWaiting}
          {...WAITING}
          keyOf={(one) => one.id}
          empty="Nothing waits. Requests for memory, quarantined writes, contradictions, and new roles and skills come here."
          columns={{
            What: (one) => (
              <a href={hrefOf(['inbox', one.kind, one.id])}>
                <strong>{one.label}</strong> <bdi class="quiet">{one.title}</bdi>{' '}
                {one.isRisky && <Badge is="risk signal" tone="bad" />}
              </a>
            ),
            From: ({ from }) => <Who is={from} />,
            'Since #': ({ at }) => <Time at={at} />,
          }}
        />
      </section>
    </Page>
  )
}
