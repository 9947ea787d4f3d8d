import { z } from 'zod'
import type { Json } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { AnyJson, Name } from '../../../protocol/shape.ts'
import { MAX_QUESTION_LENGTH, TaskState } from '../../../protocol/task.ts'
import { type Asker, count, defineOperation, listOf, Wait } from '../../core/api/operation.ts'
import { FileInputs } from '../files.ts'
import { Assignment } from '../handlers/handler.ts'
import { taskKey, type WorkerTask } from '../record.ts'
import type { Tasks } from '../tasks.ts'
import { Task, viewOf } from '../view.ts'
import { completion, type Ending, failure, finish } from '../worker/finish.ts'
import {
  ask,
  assignmentOf,
  awaitAnswer,
  heartbeat,
  type Leased,
  leaseEnd,
  noteProgress,
  readLeased,
  taskIdOf,
} from '../worker/leases.ts'

const Lease = z.string().min(1).max(300)
const Message = z.string().min(1).max(100_000)

const Standing = z.object({
  state: TaskState,
  leaseExpiresAt: z.string(),
  answer: AnyJson.optional().describe("The answer to this attempt's last question, once it has come"),
})

function standing(task: Leased, answer?: Json): z.output<typeof Standing> {
  return { state: task.state, leaseExpiresAt: leaseEnd(task), answer }
}

/** An attempt's token is good for its own lease only. */
function own(lease: string, { principal }: Asker): string {
  if (principal.scope !== 'attempt' || principal.lease === lease) return lease
  throw new Refusal('forbidden', 'this token belongs to another attempt')
}

async function end(
  tasks: Tasks,
  lease: string,
  how: (task: Leased) => Promise<Ending> | Ending,
): Promise<Task> {
  // Made before the write, which may be run again, since it can store a large output.
  const held = tasks.open.get(taskIdOf(lease)) as WorkerTask | undefined
  const ending = held?.lease?.id === lease ? await how(held as Leased) : undefined
  const ended = await tasks.core.transact(async (work) => {
    const known = await work.get<WorkerTask>(taskKey(taskIdOf(lease)))
    if (known?.endedUnder === lease) return known
    const task = await readLeased(work, lease)
    task.endedUnder = lease
    await finish(tasks, work, task, ending ?? (await how(task)))
    return task
  })
  return viewOf(tasks, ended, true)
}

export const workOperations = {
  'work.claim': defineOperation({
    route: 'POST /v1/work/claim',
    summary: 'Take the next tasks of pull offers, each with a lease',
    scope: 'agent',
    input: z.strictObject({
      capabilities: z.array(Name).min(1).optional().describe('Without it, every pull offer'),
      limit: count(100).prefault(1),
      wait: Wait,
    }),
    output: listOf(Assignment),
    async handle({ capabilities, limit, wait = 0 }, { principal, signal }, tasks: Tasks) {
      const pulled = tasks.offers
        .all()
        .flatMap(({ name, handler }) => (handler.type === 'pull' ? [name] : []))
      const unknown = capabilities?.find((name) => !pulled.includes(name))
      if (unknown !== undefined || pulled.length === 0) {
        throw new Refusal(
          'not_found',
          `there is no pull offer${unknown === undefined ? '' : ` named ${unknown}`}`,
          {
            hint: `Add one with "anp-node offer add ${unknown ?? 'NAME'} --pull --allow WHO".`,
          },
        )
      }
      const claimed = await tasks.runner.claim(principal.name, capabilities ?? pulled, limit, wait, signal)
      return { items: await Promise.all(claimed.map((task) => assignmentOf(tasks, task))) }
    },
  }),

  'work.heartbeat': defineOperation({
    route: 'POST /v1/work/{lease}/heartbeat',
    summary: 'Keep a lease alive. While a question is open, wait for its answer',
    scope: 'attempt',
    input: z.strictObject({ lease: Lease, wait: Wait }),
    output: Standing,
    async handle({ lease, wait }, asker, tasks: Tasks) {
      await heartbeat(tasks, own(lease, asker))
      const { task, answer } = await awaitAnswer(tasks, lease, wait, asker.signal)
      return standing(task, answer)
    },
  }),

  'work.progress': defineOperation({
    route: 'POST /v1/work/{lease}/progress',
    summary: 'Tell the requester how it goes. This is a heartbeat too',
    scope: 'attempt',
    input: z.strictObject({ lease: Lease, message: Message }),
    output: Standing,
    handle: async ({ lease, message }, asker, tasks: Tasks) =>
      standing(await noteProgress(tasks, own(lease, asker), message)),
  }),

  'work.ask': defineOperation({
    route: 'POST /v1/work/{lease}/ask',
    summary: 'Ask the requester a question. If the answer has not come in time, wait on with heartbeat',
    scope: 'attempt',
    input: z.strictObject({ lease: Lease, question: z.string().min(1).max(MAX_QUESTION_LENGTH), wait: Wait }),
    output: Standing,
    async handle({ lease, question, wait }, asker, tasks: Tasks) {
      await ask(tasks, own(lease, asker), question)
      const { task, answer } = await awaitAnswer(tasks, lease, wait, asker.signal)
      return standing(task, answer)
    },
  }),

  'work.complete': defineOperation({
    route: 'POST /v1/work/{lease}/complete',
    summary: 'End the task with its output. An output that breaks the schema is refused, and the lease stays',
    scope: 'attempt',
    input: z.strictObject({
      lease: Lease,
      output: AnyJson,
      files: FileInputs.optional().describe('Uploads of this token, which go back with the output'),
    }),
    output: Task,
    carriesValue: true,
    handle: ({ lease, output, files }, asker, tasks: Tasks) =>
      end(tasks, own(lease, asker), (task) =>
        completion(tasks, task, { value: output, files, by: asker.principal }),
      ),
  }),

  'work.fail': defineOperation({
    route: 'POST /v1/work/{lease}/fail',
    summary: 'End the task as failed, with a message for the requester. It is not retried',
    scope: 'attempt',
    input: z.strictObject({ lease: Lease, message: Message.default('the agent could not do the task') }),
    output: Task,
    handle: ({ lease, message }, asker, tasks: Tasks) =>
      end(tasks, own(lease, asker), () => failure('handler_failed', message)),
  }),
}
