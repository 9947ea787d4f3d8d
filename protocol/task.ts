import { z } from 'zod'
import { Manifests, WireId } from './attachment.ts'
import { Shown } from './credential-rule.ts'
import { AnyJson, AnyObject, Decimal, Digest, Name, Time } from './shape.ts'

export const TASK_PROFILE = 'anpnode.task.v1'

export const TaskState = z.enum([
  'queued',
  'accepted',
  'working',
  'input_required',
  'completed',
  'failed',
  'canceled',
  'rejected',
  'expired',
])
export type TaskState = z.output<typeof TaskState>

const OPEN_STATES: ReadonlySet<TaskState> = new Set(['queued', 'accepted', 'working', 'input_required'])

export function isFinal(state: TaskState): boolean {
  return !OPEN_STATES.has(state)
}

export const MAX_MESSAGE_LENGTH = 500
export const MAX_QUESTION_LENGTH = 4000
/** How many of its latest timeline entries a worker sends with each status. */
export const MAX_ENTRIES_SENT = 16
/** Room that an envelope keeps beside an input or output, for the proof, receipt and timeline. */
export const ENVELOPE_RESERVE_BYTES = 16 * 1024
/** An input lies in request, params and body, and an output as deep. */
export const ENVELOPE_RESERVE_DEPTH = 3

export const TaskId = z
  .string()
  .regex(/^[A-Za-z0-9][\w.:-]{0,127}$/, 'must be 1 to 128 letters, digits and . _ : -')

export const TaskError = z.object({
  code: z.string().regex(/^[a-z_]{1,40}$/),
  message: z.string().max(2000),
})
export type TaskError = z.output<typeof TaskError>

export const Question = z.object({ id: Decimal, text: z.string().max(MAX_QUESTION_LENGTH) })
export type Question = z.output<typeof Question>

const WorkerState = TaskState.exclude(['queued'])

/** The worker's word on a task: the answer to every task method, and the body of an update. */
export const TaskStatus = z.object({
  task_id: TaskId,
  state: WorkerState,
  /** Rises with each change, so that a late or repeated status is known as one. */
  seq: Decimal,
  attempt: Decimal,
  deadline: Time.optional(),
  timeline: z
    .array(
      z.object({
        seq: Decimal,
        at: Time,
        state: WorkerState,
        message: z.string().max(MAX_MESSAGE_LENGTH).optional(),
      }),
    )
    .max(MAX_ENTRIES_SENT)
    .optional(),
  question: Question.optional(),
  output: AnyJson.optional(),
  receipt: AnyObject.optional(),
  error: TaskError.optional(),
})
export type TaskStatus = z.output<typeof TaskStatus>

export const SubmitBody = z.object({
  task_id: TaskId,
  capability: Name,
  input: AnyJson,
  terms_digest: Digest.optional(),
  deadline: Time.optional(),
  wait_ms: Decimal.optional(),
  attachments: Manifests.optional(),
  /** Names the attachment that holds the input, as canonical JSON. `input` is then `null`. */
  input_attachment: WireId.optional(),
  /** Whether the requester fetches what a receipt lists. Any other would take the task for done without it. */
  takes_attachments: z.boolean().optional(),
  credentials: Shown,
  grants: z.array(AnyJson).optional(),
  /** One that cannot be read is dropped, so any value passes here. */
  traceparent: AnyJson.optional(),
  tracestate: AnyJson.optional(),
})
export type SubmitBody = z.output<typeof SubmitBody>

export const TaskIdBody = z.object({ task_id: TaskId })

export const AnswerBody = z.object({ task_id: TaskId, question_id: Decimal, answer: AnyJson })
