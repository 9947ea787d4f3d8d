import { z } from 'zod'
import type { Json } from '../../../did/json.ts'
import { AnyJson } from '../../../protocol/shape.ts'
import { TaskGrants } from '../sharing.ts'
import type { Tasks } from '../tasks.ts'

/** A task as its handler gets it. */
export const Assignment = z.object({
  /** The same on every attempt, so a handler can use it to do its work only once. */
  id: z.string(),
  lease: z.string(),
  leaseExpiresAt: z.string(),
  capability: z.string(),
  caller: z.string(),
  attempt: z.number(),
  deadline: z.string(),
  input: AnyJson,
  /** Spaces of the caller's, which the attempt's token reads with `from`. */
  grants: TaskGrants.optional(),
})
export type Assignment = z.output<typeof Assignment>

export interface Run {
  tasks: Tasks
  assignment: Assignment
  /** The attempt's token for the local API. */
  token: string
  /** Whether the task has an output schema. */
  wantsJson: boolean
  /** Aborts on cancel, timeout, deadline and shutdown. */
  signal(): AbortSignal
}

export type Outcome =
  | { kind: 'output'; value: unknown }
  /** The handler's own failure, which is not retried. The requester reads the message. */
  | { kind: 'failed'; message: string }
  /** It may have done some of its work. */
  | { kind: 'cut_off'; reason: string }
  /** It has certainly done nothing. */
  | { kind: 'not_started'; reason: string }
  /** The agent has the task, and will end it through the local API. */
  | { kind: 'handed_over' }

export interface TaskContext {
  id: string
  caller: string
  attempt: number
  deadline: string
  /** Spaces of the caller's, to read with `from` until the task ends. */
  grants: z.output<typeof TaskGrants>
  /** Aborts on cancel, timeout, deadline and shutdown. */
  readonly signal: AbortSignal
  progress(message: string): Promise<void>
  /** Asks the requester, and resolves to its answer. */
  ask(question: string): Promise<Json>
}

/** What it returns is the output, and `undefined` is `null`. */
export type FunctionHandler<Input = Json> = (input: Input, task: TaskContext) => unknown

/** Fails a task with a message for the requester. Any other error's text stays in the worker's log. */
export class TaskFailure extends Error {
  override name = 'TaskFailure'
}
