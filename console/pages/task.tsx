import type { VNode } from 'preact'
import { api, download, send, type Task } from '../api.ts'
import { useLoad } from '../live.ts'
import { hrefOf } from '../route.ts'
import { Action, Form } from '../ui/actions.tsx'
import { Checks, Field } from '../ui/fields.tsx'
import { Card, Facts, Loaded, Page, Problem } from '../ui/layout.tsx'
import { readJson } from '../ui/schema-form.tsx'
import { Badge, counted, priceOf, Time, Value, Who } from '../ui/values.tsx'
import { Timeline } from './timeline.tsx'

const OPEN_STATES = ['queued', 'accepted', 'working', 'input_required']
// Why a task waits changes with no event.
const POLL_MS = 3000

export function Answer({ task: { id, question } }: { task: Task }): VNode {
  return (
    <>
      <Value of={question} label="The question" />
      <Form
        label="Send the answer"
        run={async ({ data }) => {
          const text = (data.get('answer') as string).replaceAll('\r\n', '\n')
          await api.tasks.answer({ id, answer: data.has('as') ? readJson(text, 'the answer') : text })
          return 'The answer is on its way.'
        }}
      >
        <Field label="Your answer">
          <textarea name="answer" rows={3} required />
        </Field>
        <Checks label="Send it as" name="as" of={['JSON']} checked={[]} />
      </Form>
    </>
  )
}

function Files({ id, files = [], isKept }: { id: string; files: Task['files']; isKept: boolean }): VNode {
  const fetchFile = async (file: string): Promise<Blob> =>
    (await send(`/v1/tasks/${encodeURIComponent(id)}/files/${file}`)).blob()
  return (
    <>
      {files.map((file) => (
        <p key={file.id} class="row">
          <span>
            <bdi>{file.name}</bdi> <span class="quiet">{counted(file.size, 'byte')}</span>
          </span>
          {isKept && (
            <Action run={async () => download(file.name, await fetchFile(file.id))}>Download</Action>
          )}
        </p>
      ))}
    </>
  )
}

function Shown({ task }: { task: Task }): VNode {
  const { id, role, state, error, waiting, transfer } = task
  const isOpen = OPEN_STATES.includes(state)
  const tools = (
    <>
      {isOpen && (
        <Action
          kind="danger"
          confirm={['Cancel this task?', 'Its handler is told to stop. What it has done by then stays done.']}
          run={() => api.tasks.cancel({ id }).then(() => 'The cancellation is on its way.')}
        >
          Cancel task
        </Action>
      )}
      {task.receipt && (
        <Action
          run={async () =>
            download(
              `evidence-${id}.json`,
              await (await send(`/v1/tasks/${encodeURIComponent(id)}/evidence`)).blob(),
            )
          }
        >
          Download evidence
        </Action>
      )}
    </>
  )
  return (
    <Page
      back={['Tasks', hrefOf(['tasks'])]}
      title={
        <>
          <bdi>{task.capability}</bdi> <Badge is={state} />
        </>
      }
      lead={
        <>
          {role === 'requester' ? 'Sent to ' : 'Received from '}
          <Who is={task.peer} />
        </>
      }
      tools={tools}
    >
      {waiting && <Problem tone="warn" of={{ ...waiting, message: `It waits: ${waiting.message}` }} />}
      {task.overdue && (
        <Problem
          tone="warn"
          of={{ message: 'Its deadline has passed, and only its worker can say how it ended.' }}
        />
      )}
      {task.cancelRequested && (
        <Problem
          tone="warn"
          of={{ message: 'Its worker has been asked to cancel it, and has yet to answer.' }}
        />
      )}
      {state === 'accepted' && !transfer && (
        <Problem
          tone="warn"
          of={{
            message:
              role === 'worker'
                ? 'No handler has it yet.'
                : 'Its worker has it, and no handler there has begun.',
            hint: 'Its offer is at its concurrency, its webhook is down, or no worker claims it. The doctor there checks handlers.',
          }}
        />
      )}
      {error && <Problem of={{ ...error, message: `${error.message} (${error.code})` }} />}
      {task.question !== undefined && role === 'requester' && (
        <Card title="The worker asks">
          <Answer key={task.question} task={task} />
        </Card>
      )}
      <div class="columns">
        <Card title="Timeline">
          <Timeline task={task} />
        </Card>
        <div class="stack">
          <Card title="Details">
            <Facts
              of={{
                Id: <code>{id}</code>,
                Price: task.price && priceOf(task.price),
                Created: <Time at={task.createdAt} />,
                Deadline: task.deadline && <Time at={task.deadline} />,
                Attempts: task.attempt,
                Shares: task.grants
                  ?.map(({ space, actions }) => `${space} (${actions.join(', ')})`)
                  .join('; '),
                Bridge:
                  task.bridge &&
                  `${task.bridge.toUpperCase()}, so it has no ${task.lacks?.join(', ').replace('_', ' ')}`,
                'Why this worker': task.choice?.why,
                Transfer:
                  transfer &&
                  `${transfer.of}: ${transfer.bytes.toLocaleString('en')} of ${counted(transfer.size, 'byte')}`,
                Asks: role === 'worker' && task.question,
              }}
            />
          </Card>
          {(task.input !== undefined || task.files) && (
            <Card title="Input">
              {task.input !== undefined && <Value of={task.input} label="Input" />}
              <Files id={id} files={task.files} isKept={isOpen} />
            </Card>
          )}
          {state === 'completed' && (
            <Card title="Output">
              <Value of={task.output} label="Output" />
              <Files id={id} files={task.outputFiles} isKept={!task.outputFilesReleased} />
            </Card>
          )}
        </div>
      </div>
    </Page>
  )
}

export function TaskPage({ id }: { id: string }): VNode {
  const loading = useLoad((signal) => api.tasks.get({ id }, { signal }), [id], {
    on: /^task\./,
    everyMs: POLL_MS,
  })
  if (loading.value !== undefined) return <Shown task={loading.value} />
  return (
    <Page back={['Tasks', hrefOf(['tasks'])]} title="Task">
      <Loaded of={loading}>{() => null}</Loaded>
    </Page>
  )
}
