// A task's events and a space's state, as streams of AG-UI events.
import { formatSize } from '../../config/units.ts'
import type { JsonObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import type { Commit } from '../../protocol/spaces/commit.ts'
import { isFinal } from '../../protocol/task.ts'
import type { ForeignRequest, ForeignRoute } from '../core/api/foreign.ts'
import { Bell } from '../core/bell.ts'
import { pages, readJson } from '../core/store/store.ts'
import {
  commitKey,
  existing,
  orderPrefix,
  readCurrent,
  readState,
  type Space,
  stateKey,
} from '../spaces/index.ts'
import { requireVisible, type Task, type TaskRecord, type Tasks, viewTask } from '../tasks/index.ts'
import { spaceOf } from './space.ts'

type Events = AsyncGenerator<object | undefined>

const QUIET_MS = 15_000
const MAX_SNAPSHOT_BYTES = 2 ** 24

/** A client that posts a run's input gets its own ids back. */
function runOf(
  { body: { threadId, runId } }: ForeignRequest,
  otherwise: string,
): { threadId: string; runId: string } {
  return {
    threadId: typeof threadId === 'string' ? threadId : otherwise,
    runId: typeof runId === 'string' ? runId : otherwise,
  }
}

const pointerTo = (name: string): string => `/${name.replaceAll('~', '~0').replaceAll('/', '~1')}`

/** A JSON Patch of the top level, where `add` also replaces. */
const changeOf = (name: string, value: unknown): object =>
  value === undefined ? { op: 'remove', path: pointerTo(name) } : { op: 'add', path: pointerTo(name), value }

function* message(messageId: string, text: string): Generator<object> {
  if (text === '') return
  yield { type: 'TEXT_MESSAGE_START', messageId, role: 'assistant' }
  yield { type: 'TEXT_MESSAGE_CONTENT', messageId, delta: text }
  yield { type: 'TEXT_MESSAGE_END', messageId }
}

async function* taskEvents(tasks: Tasks, request: ForeignRequest, first: TaskRecord): Events {
  const { id } = first
  const run = runOf(request, id)
  yield { type: 'RUN_STARTED', ...run }
  let [record, shown, questions] = [first, undefined as Task | undefined, 0]
  for (;;) {
    const task = await viewTask(tasks, record)
    const before = shown
    const names = Object.keys(task) as (keyof Task)[]
    const delta = names
      .filter((name) => JSON.stringify(task[name]) !== JSON.stringify(before?.[name]))
      .map((name) => changeOf(name, task[name]))
    yield before === undefined
      ? { type: 'STATE_SNAPSHOT', snapshot: task }
      : delta.length > 0
        ? { type: 'STATE_DELTA', delta }
        : undefined
    const told = new Set(before?.timeline.map((moment) => JSON.stringify(moment)))
    for (const moment of task.timeline)
      if (!told.has(JSON.stringify(moment))) yield { type: 'CUSTOM', name: 'task.progress', value: moment }
    if (task.question !== before?.question)
      yield* message(`${id}-question-${++questions}`, task.question ?? '')
    shown = task
    if (isFinal(task.state)) break
    const seen = record
    const next = await tasks.open.wait(id, (now) => now !== seen, QUIET_MS, request.signal)
    if (next === undefined || request.signal.aborted) return
    record = await requireVisible(tasks, request.principal, id)
  }
  const { state, output, error } = shown
  if (state !== 'completed')
    return yield { type: 'RUN_ERROR', message: error?.message ?? state, code: error?.code ?? state }
  yield* message(`${id}-output`, typeof output === 'string' ? output : JSON.stringify(output ?? null))
  yield { type: 'RUN_FINISHED', ...run, result: output ?? undefined }
}

async function entryOf({ core }: Tasks, space: Space, key: string): Promise<JsonObject | undefined> {
  const record = await readCurrent(core.store, space, key)
  return (
    record && {
      body: record.content.body,
      revision: record.revision,
      writer: record.writer,
      trust: record.trust,
    }
  )
}

async function snapshotOf(tasks: Tasks, space: Space, prefix: string): Promise<Map<string, JsonObject>> {
  const entries = new Map<string, JsonObject>()
  // As it is sent: the opening brace, and each member with its colon and the comma or brace after it.
  let bytes = 1
  for await (const page of pages(tasks.core.store, { prefix: orderPrefix(space) })) {
    for (const [, key] of page) {
      const entry = key.startsWith(prefix) ? await entryOf(tasks, space, key) : undefined
      if (entry === undefined) continue
      entries.set(key, entry)
      bytes += Buffer.byteLength(JSON.stringify(key)) + Buffer.byteLength(JSON.stringify(entry)) + 2
      if (bytes <= MAX_SNAPSHOT_BYTES) continue
      const said = `the state is larger than ${formatSize(MAX_SNAPSHOT_BYTES)}, which one event cannot carry`
      throw new Refusal('too_large', said, { hint: 'Narrow it with ?prefix=, such as task/.' })
    }
  }
  return entries
}

async function spaceEvents(tasks: Tasks, request: ForeignRequest): Promise<Events> {
  const { core, spaces } = tasks
  const { url, principal, signal } = request
  const space = existing(spaces, principal, spaceOf(request))
  const prefix = url.searchParams.get('prefix') ?? ''
  const headOf = async (): Promise<number> => (await readState(core.store, space))?.seq ?? -1
  // Read first, so that a commit which the snapshot half shows is sent again.
  let seq = await headOf()
  const entries = await snapshotOf(tasks, space, prefix)
  const shown = new Set(entries.keys())
  const run = runOf(request, space.name)

  async function* follow(): Events {
    const bell = new Bell(core)
    const unwatch = core.store.watch(stateKey(space), bell.ring)
    try {
      while (!signal.aborted) {
        await bell.until(async () => (await headOf()) !== seq, QUIET_MS, signal)
        // A copy closes when its grant ends.
        existing(spaces, principal, space.name)
        const head = await headOf()
        if (head === seq) yield undefined
        while (seq < head) {
          const commit = await readJson<Commit>(core.store, commitKey(space, ++seq))
          const keys =
            commit?.proposal.operations.flatMap((one) =>
              'key' in one && one.key.startsWith(prefix) ? one.key : [],
            ) ?? []
          const delta: object[] = []
          for (const key of keys) {
            const entry = await entryOf(tasks, space, key)
            if (entry === undefined ? shown.delete(key) : shown.add(key)) delta.push(changeOf(key, entry))
          }
          if (delta.length > 0) yield { type: 'STATE_DELTA', delta }
        }
        seq = head
      }
    } finally {
      unwatch()
    }
  }

  return (async function* (): Events {
    yield { type: 'RUN_STARTED', ...run }
    yield { type: 'STATE_SNAPSHOT', snapshot: Object.fromEntries(entries) }
    entries.clear()
    if (url.searchParams.get('follow') !== 'false') yield* follow()
    yield { type: 'RUN_FINISHED', ...run }
  })()
}

export function agUiRoutes(tasks: Tasks): ForeignRoute[] {
  const ofTask = async (request: ForeignRequest): Promise<Events> =>
    taskEvents(tasks, request, await requireVisible(tasks, request.principal, request.params.id as string))
  // AG-UI's clients post. A get is for anything else.
  return ['GET', 'POST'].flatMap((method) => {
    const how = method === 'GET' ? '' : 'ByPost'
    return [
      {
        name: `agUi.task${how}`,
        route: `${method} /v1/ag-ui/tasks/{id}`,
        summary: "AG-UI: a task's events, to its end",
        isRead: true,
        handle: ofTask,
      },
      {
        name: `agUi.state${how}`,
        route: `${method} /v1/ag-ui/state`,
        summary: "AG-UI: a space's records, and then each change. It takes space, prefix and follow=false",
        isRead: true,
        handle: (request: ForeignRequest) => spaceEvents(tasks, request),
      },
    ]
  })
}
