import { timestamp } from '../../../did/time.ts'
import { signReceipt } from '../../../protocol/receipt.ts'
import type { TaskError } from '../../../protocol/task.ts'
import type { Work } from '../../core/work.ts'
import { checkSchema, type Payload, toPayload } from '../payload.ts'
import { charge } from '../quota.ts'
import { advance, partKey, shorten, type WorkerTask } from '../record.ts'
import type { Tasks } from '../tasks.ts'

export type Ending =
  { state: 'completed'; output: Payload } | { state: 'failed' | 'canceled' | 'expired'; error: TaskError }

const MAX_ERROR_LENGTH = 1000

export function failure(code: string, message: string): Ending {
  return { state: 'failed', error: { code, message: shorten(message, MAX_ERROR_LENGTH) } }
}

export function cancellation(by: 'requester' | 'worker'): Ending {
  return { state: 'canceled', error: { code: 'canceled', message: `the ${by} canceled the task` } }
}

/** Refuses an output that cannot travel, or that breaks the schema which was agreed for this task. */
export async function completion(
  { core, objects }: Tasks,
  task: WorkerTask,
  value: unknown,
): Promise<Ending> {
  const output = toPayload(value, 'output', core.settings.limits)
  checkSchema(
    'output',
    output.value,
    await objects.get(task, task.outputSchemaDigest),
    task.outputSchemaDigest,
  )
  return { state: 'completed', output }
}

/** Ends an open task. Its state, output and signed receipt are one write. */
export async function finish(tasks: Tasks, work: Work, task: WorkerTask, ending: Ending): Promise<void> {
  const { self, log } = tasks.core
  const output = ending.state === 'completed' ? ending.output : undefined
  task.error = ending.state === 'completed' ? undefined : ending.error
  task.lease = undefined
  advance(work, task, ending.state)
  const subject = {
    id: task.peer,
    taskId: task.wireId,
    capability: task.capability,
    state: ending.state,
    errorCode: task.error?.code,
    attempt: String(task.attempt),
    acceptedAt: timestamp(task.createdAt),
    startedAt: task.startedAt === undefined ? undefined : timestamp(task.startedAt),
    finishedAt: timestamp(work.now),
    price: task.price,
    requestDigest: task.requestDigest,
    termsDigest: task.termsDigest,
    inputDigest: task.inputDigest,
    outputDigest: output?.digest,
    attachmentDigests: [],
    grants: [],
  }
  const receipt = JSON.stringify(await signReceipt(self.did, subject, self.signer, work.now))
  work.putText(
    partKey(task.id, 'result'),
    `{${output ? `"output":${output.text},` : ''}"receipt":${receipt}}`,
  )
  if (task.documents !== undefined) task.documents.worker = self.document.digest
  charge(
    work,
    task,
    (output?.bytes ?? 0) + tasks.objects.keep(work, task, self.document.digest, self.document.json),
  )
  tasks.reporter.report(work, task)
  const { id, peer, capability, state, attempt, error } = task
  const level = state === 'completed' ? 'debug' : 'info'
  work.onEnd(
    (done) =>
      done && log[level]('task.finished', { task: id, peer, capability, state, attempt, code: error?.code }),
  )
}

/** Handles an attempt that was cut off. Only an offer that said it is safe to repeat runs again. */
export async function interrupt(tasks: Tasks, work: Work, task: WorkerTask, why: string): Promise<void> {
  if (task.attempt >= task.maxAttempts) {
    const rest =
      task.maxAttempts === 1 ? 'it runs at most once' : `that was the last of ${task.maxAttempts} attempts`
    return finish(tasks, work, task, failure('interrupted', `the handler was cut off (${why}), and ${rest}`))
  }
  task.lease = undefined
  advance(work, task, 'accepted', `attempt ${task.attempt} was cut off (${why}), and will be repeated`)
  tasks.reporter.report(work, task)
}
