// What A2A adds to a task's record, and the keys beside it.
import { hashText } from '../../../did/digest.ts'
import { quote, type Refusal } from '../../../did/refusal.ts'
import { ERRORS, type State, type Version } from '../../../protocol/a2a/objects.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import type { TaskState } from '../../../protocol/task.ts'
import { sortable } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import { type Bridge, type TaskRecord, taskKey, type WorkerTask } from '../../tasks/index.ts'
import type { Bridges } from '../bridges.ts'
import type { Visitor } from '../inward/door.ts'
import { isOwn } from '../inward/own-task.ts'

/** The name of every caller without a token. A task's id is then all that guards it. */
export const ANONYMOUS = 'anonymous'

export interface Push {
  id: string
  url: string
  token?: string | undefined
  authentication?: { scheme: string; credentials?: string | undefined } | undefined
  version: Version
}

export interface Conversation extends Bridge {
  contextId: string
  messageId: string
  /** The key by which a repeat of its first message finds it. */
  key: string
  /** Hashes of the ids of the latest answers, so that a repeated one is not taken for the next question's. */
  answers?: string[] | undefined
  pushes?: Push[] | undefined
  pushesAdded?: number | undefined
}

export type A2aTask = WorkerTask & { bridge: Conversation }

/** A request, once its caller is known. */
export interface Call {
  bridges: Bridges
  caller: Visitor
  version: Version
  /** Its name in 1.0. */
  method: string
  /** The offer that its URL names, if it does. */
  skill: string | undefined
}

export const isA2a = (task: TaskRecord): task is A2aTask =>
  task.role === 'worker' && task.bridge?.protocol === 'a2a'

export const STATES: Record<TaskState, State> = {
  queued: 'submitted',
  accepted: 'submitted',
  working: 'working',
  input_required: 'input_required',
  completed: 'completed',
  failed: 'failed',
  expired: 'failed',
  canceled: 'canceled',
  rejected: 'rejected',
}

export function a2aError(reason: keyof typeof ERRORS, message: string): Refusal {
  const code =
    reason === 'TASK_NOT_FOUND' ? 'not_found' : reason === 'TASK_NOT_CANCELABLE' ? 'conflict' : 'unsupported'
  return new WireRefusal(code, message, { rpc: [ERRORS[reason], reason] })
}

/** Read through `work` where it is to be changed. */
export async function requireOwn({ bridges, caller }: Call, id: string, work?: Work): Promise<A2aTask> {
  const task = await (work?.get<TaskRecord>(taskKey(id)) ?? bridges.tasks.open.read(id))
  if (isOwn(bridges, task, caller, 'a2a')) return task as A2aTask
  throw a2aError('TASK_NOT_FOUND', `there is no task ${quote(id)}`)
}

export const changedAt = ({ timeline, createdAt }: WorkerTask): number => timeline.at(-1)?.at ?? createdAt

/** What a list is filtered and sorted by. */
export type Row = [changedAt: number, state: State, contextId: string]

export const rowPrefix = (caller: string): string => `a2a-task/${hashText(caller)}/`
const rowKey = ({ peer, createdAt, id }: A2aTask): string => `${rowPrefix(peer)}${sortable(createdAt)}/${id}`

export function noteRow(work: Work, task: A2aTask): void {
  if (task.peer !== ANONYMOUS)
    work.put(rowKey(task), [changedAt(task), STATES[task.state], task.bridge.contextId] satisfies Row)
}

export function forget(work: Work, task: A2aTask): void {
  work.delete(rowKey(task))
  work.delete(task.bridge.key)
}
