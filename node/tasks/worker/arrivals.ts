// An accepted task waits here until its attachments have come and been checked.
import type { Json } from '../../../did/json.ts'
import { codeOf, messageOf, Refusal } from '../../../did/refusal.ts'
import type { SubmitBody } from '../../../protocol/task.ts'
import type { FileFailure } from '../../attachments/index.ts'
import type { Work } from '../../core/work.ts'
import { allOf, HOLDER_PREFIX, toCargo } from '../files.ts'
import type { Offer } from '../offers.ts'
import { checkPeerValue, maxValueBytes, tooLarge } from '../payload.ts'
import { charge } from '../quota.ts'
import { readOpen, save, type TaskRecord, type WorkerTask } from '../record.ts'
import type { Tasks } from '../tasks.ts'
import { failure, finish } from './finish.ts'

/** Makes room for the attachments of a submit that has been admitted. Nothing else lets a caller send bytes. */
export async function expectInputs(
  { core, attachments, objects }: Tasks,
  work: Work,
  task: WorkerTask,
  { attachments: manifests = [], input, input_attachment: inputId }: SubmitBody,
  { inputSchema, conditions: { inputSchemaDigest } }: Offer,
): Promise<void> {
  const { limits } = core.settings
  if (inputId !== undefined) {
    if (input !== null) throw new Refusal('invalid_input', 'beside input_attachment, input must be null')
    if (Number(manifests.at(-1)?.size) > maxValueBytes(limits)) throw tooLarge('input', limits)
    task.inputSchemaDigest = inputSchemaDigest ?? undefined
    if (inputSchemaDigest)
      charge(work, task, objects.keep(work, task, inputSchemaDigest, inputSchema as Json))
  }
  const { id, peer, wireId: messageId, account } = task
  const files = await attachments.expect(work, manifests, {
    peer,
    messageId,
    account,
    holder: HOLDER_PREFIX + id,
  })
  task.inputs = toCargo(files, inputId !== undefined)
  task.awaits = 'files'
}

/** Runs in the write that settles one attachment, so a crash cannot come between the last file and its task. */
export async function noteArrival(
  tasks: Tasks,
  work: Work,
  holder: string,
  fault: FileFailure | undefined,
): Promise<void> {
  if (!holder.startsWith(HOLDER_PREFIX)) return
  const task = await readOpen<TaskRecord>(work, holder.slice(HOLDER_PREFIX.length))
  if (task?.role !== 'worker' || task.awaits !== 'files' || task.unsigned) return
  if (fault !== undefined)
    return finish(tasks, work, task, failure(fault.code, `a file did not arrive: ${fault.message}`))
  if (!(await tasks.attachments.areHere(allOf(task.inputs), work))) return
  task.awaits = task.inputs?.value === undefined ? undefined : 'check'
  save(work, task)
}

/** Checks an input that came as an attachment, as a submit's own is checked. */
export async function checkInput(tasks: Tasks, work: Work, task: WorkerTask): Promise<void> {
  const { id, inputs, inputSchemaDigest } = task
  try {
    if (inputs?.value) await checkPeerValue(tasks, task, 'input', inputs.value, inputSchemaDigest)
  } catch (error) {
    if (codeOf(error) === 'unavailable') throw error
    if (error instanceof Refusal && !error.retryable)
      return finish(tasks, work, task, failure('invalid_input', error.message))
    tasks.core.log.error('task.unreadable', { task: id, reason: messageOf(error) })
    return finish(
      tasks,
      work,
      task,
      failure('handler_failed', "the input could not be read; the worker's log says why"),
    )
  }
  task.awaits = undefined
  save(work, task)
}
