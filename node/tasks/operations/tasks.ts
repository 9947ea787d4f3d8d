import { z } from 'zod'
import { TypedPrice } from '../../../protocol/price.ts'
import { AnyJson, Name } from '../../../protocol/shape.ts'
import { isFinal, TaskState } from '../../../protocol/task.ts'
import {
  type Asker,
  defineOperation,
  Flag,
  listOf,
  Paging,
  PositiveDuration,
  Wait,
} from '../../core/api/operation.ts'
import { pages } from '../../core/store/store.ts'
import { Peer, Who } from '../../identity/index.ts'
import { FileInputs } from '../files.ts'
import { hasInput, readInput } from '../payload.ts'
import { idInOrderKey } from '../prune.ts'
import { ORDER_PREFIX, orderKey, type TaskRecord } from '../record.ts'
import { delegate, type Target } from '../requester/delegate.ts'
import { Shares } from '../sharing.ts'
import type { Tasks } from '../tasks.ts'
import { maySee, openQuestion, requireVisible, Task, viewOf } from '../view.ts'

export const Id = z.string().min(1).max(200)

// A page ends early rather than grow past this, or look through more tasks than this for a rare match.
const MAX_PAGE_BYTES = 16 * 2 ** 20
const MAX_SCANNED = 20_000

/** A wait also ends for a question, since the task would otherwise wait for the one who waits for it. */
const needsAnswer = (task: TaskRecord): boolean =>
  task.role === 'requester' && openQuestion(task) !== undefined

const Until = z
  .enum(['question', 'final'])
  .default('question')
  .describe('Whether a question from the worker ends the wait, or only a final state')

/** All of a new task but its worker. */
export const Order = z.strictObject({
  input: AnyJson,
  files: FileInputs.optional().describe('Uploads of this token, which go with the input'),
  maxPrice: TypedPrice.optional().describe('Needed for a priced offer, such as "0.05 USD"'),
  deadline: PositiveDuration.optional().describe('From now, such as 10m. The terms may give less'),
  require: z
    .array(Who)
    .max(8)
    .optional()
    .describe('Rules that the worker must meet, all of them, before any input leaves'),
  share: Shares.optional().describe(
    'Spaces that the worker may use until the task ends. A name alone grants read',
  ),
  key: z.string().min(1).max(1000).optional().describe('Repeating it returns the same task'),
  traceparent: z.string().optional().describe('W3C Trace Context, which the headers of these names give too'),
  tracestate: z.string().optional(),
  wait: Wait,
})

export async function createTask(
  tasks: Tasks,
  target: Target,
  order: z.output<typeof Order>,
  { principal, signal }: Asker,
): Promise<Task> {
  const id = await delegate(tasks, target, order, principal)
  return viewOf(tasks, (await tasks.open.wait(id, needsAnswer, order.wait, signal)) as TaskRecord)
}

/** Pages of keys in the order of creation. The open tasks are in memory, however many have ended since. */
async function* newestFirst(
  { open, core }: Tasks,
  isOpen: boolean,
  before: string | undefined,
): AsyncGenerator<string[]> {
  if (isOpen)
    return yield open
      .all()
      .map(orderKey)
      .filter((key) => !before || key < before)
      .sort()
      .reverse()
  for await (const page of pages(core.store, { prefix: ORDER_PREFIX, reverse: true, before }))
    yield page.map(([key]) => key)
}

export const taskOperations = {
  'tasks.create': defineOperation({
    route: 'POST /v1/tasks',
    summary: 'Delegate a task. It is stored before this answers, even while the peer is down',
    scope: 'agent',
    input: z.strictObject({
      peer: Peer,
      capability: Name,
      bridge: z
        .boolean()
        .optional()
        .describe(
          'Whether it goes by plain ANP or A2A. By default it does if the peer is the URL of such an agent',
        ),
      ...Order.shape,
    }),
    output: Task,
    carriesValue: true,
    handle: (request, asker, tasks: Tasks) => createTask(tasks, request, request, asker),
  }),

  'tasks.get': defineOperation({
    route: 'GET /v1/tasks/{id}',
    summary: 'One task, once it is final or asks a question, or when the time is up',
    scope: 'attempt',
    input: z.strictObject({ id: Id, wait: Wait, until: Until }),
    output: Task,
    async handle({ id, wait, until }, { principal, signal }, tasks: Tasks) {
      const known = await requireVisible(tasks, principal, id)
      const isEnough = until === 'question' ? needsAnswer : () => false
      const task = isFinal(known.state)
        ? known
        : ((await tasks.open.wait(id, isEnough, wait, signal)) ?? known)
      // Whoever follows a task asks again and again.
      const showsInput = hasInput(task) && (wait === undefined || task.inputs?.value === undefined)
      return { ...(await viewOf(tasks, task)), input: showsInput ? await readInput(tasks, task) : undefined }
    },
  }),

  'tasks.list': defineOperation({
    route: 'GET /v1/tasks',
    summary: 'List tasks, newest first',
    scope: 'agent',
    input: z.strictObject({
      ...Paging,
      role: z.enum(['requester', 'worker']).optional(),
      state: TaskState.optional(),
      capability: Name.optional(),
      peer: z.string().optional().describe('A DID, with those that it had before'),
      containing: z.string().optional().describe('A part of the id or of the capability'),
      open: Flag.describe('Only those that have not ended'),
      brief: Flag.describe('Leaves out outputs, terms and receipts'),
    }),
    output: listOf(Task),
    async handle({ limit, cursor, peer, containing, open, brief, ...wanted }, { principal }, tasks: Tasks) {
      const items: Task[] = []
      const filters = Object.entries(wanted).filter(([, value]) => value !== undefined)
      const isOpen = open || (wanted.state !== undefined && !isFinal(wanted.state))
      let bytes = 0
      let scanned = 0
      let next: string | undefined
      for await (const page of newestFirst(tasks, isOpen, cursor && ORDER_PREFIX + cursor)) {
        for (const key of page) {
          if (items.length >= limit || bytes > MAX_PAGE_BYTES || scanned++ >= MAX_SCANNED)
            return { items, next }
          next = key.slice(ORDER_PREFIX.length)
          const task = await tasks.open.read(idInOrderKey(key))
          if (task === undefined || !maySee(tasks, principal, task) || (open && isFinal(task.state))) continue
          if (filters.some(([name, value]) => task[name as keyof typeof wanted] !== value)) continue
          if (peer !== undefined && !tasks.core.lineage.same(task.peer, peer)) continue
          if (containing && !task.id.includes(containing) && !task.capability.includes(containing)) continue
          const view = await viewOf(tasks, task, true)
          items.push(brief ? { ...view, output: undefined, terms: undefined, receipt: undefined } : view)
          bytes += task.bytes
        }
      }
      return { items }
    },
  }),
}
