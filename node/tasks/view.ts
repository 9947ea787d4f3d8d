import { z } from 'zod'
import type { Json, JsonObject } from '../../did/json.ts'
import { quote, Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { isCredentialRule } from '../../protocol/credential-rule.ts'
import { WireRefusal } from '../../protocol/errors.ts'
import { AnyJson, AnyObject } from '../../protocol/shape.ts'
import { isFinal, TaskState } from '../../protocol/task.ts'
import { StoredFile } from '../attachments/index.ts'
import type { Principal } from '../core/api/operation.ts'
import { attributed } from '../core/limit-text.ts'
import { isUrl } from '../identity/index.ts'
import { Guarantee, lacksOf, Protocol } from './bridge.ts'
import { allOf, sizeOf } from './files.ts'
import { readValue } from './payload.ts'
import { partKey, type TaskRecord } from './record.ts'
import { ChoiceView, viewChoice } from './requester/choice.ts'
import { TaskGrants, viewGrants } from './sharing.ts'
import type { Tasks } from './tasks.ts'

const Problem = z.object({ code: z.string(), message: z.string(), hint: z.string().optional() })

export const Task = z.object({
  id: z.string(),
  role: z.enum(['requester', 'worker']),
  peer: z.string().describe("The other party's DID, or its URL until that has answered"),
  capability: z.string(),
  state: TaskState,
  attempt: z.number(),
  createdAt: z.string(),
  deadline: z.string().optional(),
  overdue: z
    .boolean()
    .optional()
    .describe('The deadline has passed, and only the worker can say how it ended'),
  waiting: Problem.optional().describe('Why the peer has not been reached'),
  cancelRequested: z.boolean().optional(),
  question: z.string().optional().describe('What the worker asks, until it is answered'),
  price: z.string().optional(),
  bridge: Protocol.optional().describe(
    'Given where the other party speaks plain ANP or A2A, and runs no anp-node',
  ),
  lacks: z.array(Guarantee).optional().describe('The guarantees that such a task does not have'),
  choice: ChoiceView.optional().describe('How the worker was picked, where it was found in a directory'),
  grants: TaskGrants.optional().describe('What the requester shares for as long as it runs'),
  input: AnyJson.optional().describe(
    'Given when one task is fetched. One that is larger than an envelope is given only without `wait`',
  ),
  files: z
    .array(StoredFile)
    .optional()
    .describe('The files that go with the input, kept until the task ends'),
  output: AnyJson.optional().describe('A list leaves out one that is larger than an envelope'),
  outputFiles: z.array(StoredFile).optional().describe('The files that came with the output'),
  outputFilesReleased: z.boolean().optional().describe('This node no longer keeps them'),
  transfer: z
    .object({ of: z.enum(['inputs', 'outputs']), bytes: z.number(), size: z.number() })
    .optional()
    .describe('How far the attachments have come, while they are on their way'),
  error: Problem.optional(),
  terms: AnyObject.optional(),
  receipt: AnyObject.optional(),
  timeline: z.array(z.object({ at: z.string(), state: TaskState, message: z.string().optional() })),
})
export type Task = z.output<typeof Task>

/** The question that still needs the requester's answer. */
export function openQuestion(task: TaskRecord): string | undefined {
  return task.role === 'requester' && task.answered === task.question?.id ? undefined : task.question?.text
}

/** How far the attachments that are on their way have come, and what holds them up. */
async function transferOf(
  { attachments }: Tasks,
  task: TaskRecord,
): Promise<Pick<Task, 'transfer' | 'waiting'> | undefined> {
  const of = task.role === 'requester' ? task.moving : task.awaits && 'inputs'
  if (of === undefined || task.state === 'queued') return undefined
  const files = allOf(task[of])
  const each = await Promise.all(files.map((file) => attachments.progress(file)))
  return {
    transfer: { of, bytes: each.reduce((sum, { bytes }) => sum + bytes, 0), size: sizeOf(files) },
    waiting: each.find(({ error }) => error !== undefined)?.error,
  }
}

/** A `brief` view leaves out an output that is larger than an envelope. */
export async function viewOf(tasks: Tasks, task: TaskRecord, brief = false): Promise<Task> {
  const { core, objects } = tasks
  const { id, role, peer, capability, state, attempt, deadline, price, error } = task
  const ended = isFinal(state)
  const key = partKey(id, 'result')
  const text = ended ? await core.store.get(key) : undefined
  const result =
    text === undefined ? undefined : core.decoder.decode<{ output?: Json; receipt: JsonObject }>(key, text)
  const outputs = state === 'completed' ? task.outputs : undefined
  const large = brief || outputs?.value === undefined ? undefined : await readValue(tasks, outputs.value)
  const outputFiles = outputs?.files.length ? outputs.files : undefined
  const moving =
    ended || (task.inputs ?? task.outputs) === undefined ? undefined : await transferOf(tasks, task)
  const isFetching = role === 'requester' && task.moving === 'outputs'
  return {
    id,
    role,
    peer,
    capability,
    state,
    attempt,
    createdAt: timestamp(task.createdAt),
    deadline: deadline === undefined ? undefined : timestamp(deadline),
    overdue: (!ended && !isFetching && deadline !== undefined && deadline < core.clock.now()) || undefined,
    waiting:
      ended && role === 'requester'
        ? undefined
        : (explain(tasks, core.outbox.trouble(id)) ?? moving?.waiting),
    cancelRequested: role === 'requester' && !ended ? task.cancelRequested : undefined,
    question: openQuestion(task),
    price,
    bridge: task.bridge?.protocol,
    lacks: task.bridge && lacksOf(role, task.bridge.protocol),
    choice: role === 'requester' ? viewChoice(task.choice) : undefined,
    grants: viewGrants(task),
    files: task.inputs?.files.length ? task.inputs.files : undefined,
    output: state === 'completed' && outputs?.value === undefined ? result?.output : large,
    outputFiles,
    outputFilesReleased: outputFiles && outputs?.released,
    transfer: moving?.transfer,
    error,
    terms: await objects.get<JsonObject>(task, task.termsDigest),
    receipt: result?.receipt,
    timeline: task.timeline.map((moment) => ({ ...moment, at: timestamp(moment.at) })),
  }
}

function explain({ core }: Tasks, trouble: Refusal | undefined): Task['waiting'] {
  if (trouble === undefined) return undefined
  const { code, message } = trouble
  if (code !== 'did_unresolvable' || !(trouble instanceof WireRefusal)) return attributed(trouble)
  return {
    code,
    message: `the peer cannot check who this node is: ${message}`,
    hint:
      core.settings.via === undefined
        ? 'Run "anp-node doctor". To call across machines, a node needs a public --url, --via HUB or --did-method key.'
        : 'Run "anp-node doctor". Peers get this node\'s document from its hub, which must be up and serving it.',
  }
}

export type Seen = Pick<TaskRecord, 'id' | 'role' | 'peer'> & { reach?: string[] | undefined }

/**
 * An agent sees the work that it was given, the tasks sent to peers within its token's reach, and those
 * sent under a credential rule that its token has.
 */
export function maySee({ peers }: Tasks, principal: Principal, task: Seen): boolean {
  if (principal.scope === 'attempt') return principal.taskId === task.id
  if (task.role === 'worker' || peers.reach(principal, task.peer)?.length !== 0) return true
  const own = principal.scope === 'agent' ? principal.peers.filter(isCredentialRule) : []
  const { reach = [], peer } = task
  // A worker whom a plain rule covers has proven nothing, and one known only by its URL may be such a worker.
  const isShared = (rule: string): boolean =>
    isCredentialRule(rule) ? own.includes(rule) : !isUrl(peer) && !peers.covers(rule, peer)
  return reach.some(isCredentialRule) && reach.every(isShared)
}

export async function requireVisible(tasks: Tasks, principal: Principal, id: string): Promise<TaskRecord> {
  if (principal.scope === 'attempt' && principal.taskId === undefined) {
    throw new Refusal('unauthorized', "this token's attempt has ended", { hint: 'Stop working on the task.' })
  }
  const task = await tasks.open.read(id)
  if (task !== undefined && maySee(tasks, principal, task)) return task
  throw new Refusal('not_found', `there is no task ${quote(id)}`, {
    hint: 'See "anp-node task list". One that has ended is kept only for limits.retention.',
  })
}
