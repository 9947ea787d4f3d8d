import { z } from 'zod'
import type { Json } from '../../../did/json.ts'
import { AnyJson } from '../../../protocol/shape.ts'
import { StoredFile } from '../../attachments/index.ts'
import { TaskGrants } from '../sharing.ts'
import type { Tasks } from '../tasks.ts'
import type { Product } from '../worker/finish.ts'

export type Bytes = AsyncIterable<Uint8Array> | Iterable<Uint8Array>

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
  /** Each is whole and checked, at `GET /v1/tasks/{id}/files/{file}`. */
  files: z.array(StoredFile).optional(),
  /** Spaces of the caller's, which the attempt's token reads with `from`. */
  grants: TaskGrants.optional(),
  /** W3C Trace Context, if the task is part of a trace. */
  traceparent: z.string().optional(),
  tracestate: z.string().optional(),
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
  signal: () => AbortSignal
  /** Stores a file that goes back with the output. */
  attach(name: string, bytes: Bytes, mediaType?: string): Promise<void>
}

export type Outcome =
  /** Without `files`, those that were attached go back. */
  | ({ kind: 'output' } & Product)
  /** The handler's own failure, which is not retried. The requester reads the message. */
  | { kind: 'failed'; message: string }
  /** It may have done some of its work. */
  | { kind: 'cut_off'; reason: string }
  /** It has certainly done nothing. */
  | { kind: 'not_started'; reason: string; retryAfterMs?: number | undefined }
  /** The agent has the task, and will end it through the local API. */
  | { kind: 'handed_over' }

/** A file that came with a task. It is whole and has matched its digest, and its name is safe in a path. */
export interface InputFile extends StoredFile {
  stream(): AsyncGenerator<Uint8Array>
  /** All of it, in memory. */
  bytes(): Promise<Buffer>
}

export interface TaskContext extends Pick<Assignment, 'traceparent' | 'tracestate'> {
  id: string
  caller: string
  attempt: number
  deadline: string
  /** Spaces of the caller's, to read with `from` until the task ends. */
  grants: z.output<typeof TaskGrants>
  /** Aborts on cancel, timeout, deadline and shutdown. */
  readonly signal: AbortSignal
  files: InputFile[]
  /** Stores a file that goes back with the output. A string is written as UTF-8. */
  attach(
    name: string,
    bytes: string | Uint8Array | AsyncIterable<Uint8Array>,
    mediaType?: string,
  ): Promise<void>
  progress(message: string): Promise<void>
  /** Asks the requester, and resolves to its answer. */
  ask(question: string): Promise<Json>
}

/** What it returns is the output, and `undefined` is `null`. */
export type FunctionHandler<Input = Json> = (input: Input, task: TaskContext) => unknown

export { TaskFailure } from '../../../client/worker.ts'

/** Ends an attempt that could not reach the service behind its offer, or lost it. */
export class CutOff extends Error {
  override name = 'CutOff'
  readonly mayHaveRun: boolean
  /** Given where the service asked for a pause. */
  readonly retryAfterMs: number | undefined

  constructor(mayHaveRun: boolean, retryAfterMs?: number) {
    const unstarted = retryAfterMs === undefined ? 'the service cannot be reached' : 'the service is busy'
    super(mayHaveRun ? 'the connection to the service broke' : unstarted)
    this.mayHaveRun = mayHaveRun
    this.retryAfterMs = retryAfterMs
  }
}
