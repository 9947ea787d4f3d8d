import { digestCanonical, digestOf } from '../../../did/digest.ts'
import type { Json } from '../../../did/json.ts'
import { codeOf } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { signReceipt } from '../../../protocol/receipt.ts'
import type { TaskError } from '../../../protocol/task.ts'
import type { FileInput } from '../../attachments/index.ts'
import type { Principal } from '../../core/api/operation.ts'
import type { Work } from '../../core/work.ts'
import { backoffMs } from '../../core/world.ts'
import { allOf, inspect, letGo, sizeOf, toCargo } from '../files.ts'
import { announceEnd } from '../hooks.ts'
import { checkSchema, maxPayloadBytes, overEnvelope, type Payload, spill, toPayload } from '../payload.ts'
import { charge } from '../quota.ts'
import { advance, noteWorkerDocument, partKey, save, shorten, type WorkerTask } from '../record.ts'
import type { Tasks } from '../tasks.ts'

interface Completed {
  state: 'completed'
  output: Omit<Payload, 'value'>
  files?: FileInput[] | undefined
  /** The output as an upload, where it does not fit in an envelope. */
  spilled?: FileInput | undefined
  /** For the timeline. */
  note?: string | undefined
}

export type Ending = Completed | { state: 'failed' | 'canceled' | 'expired'; error: TaskError }

export const NO_FILES = "the handler's files are not sent, since the requester's node takes none"
const MAX_ERROR_LENGTH = 1000
const FIRST_SIGNING_RETRY_MS = 1000
const LONGEST_SIGNING_RETRY_MS = 15_000

export function failure(code: string, message: string): Ending {
  return { state: 'failed', error: { code, message: shorten(message, MAX_ERROR_LENGTH) } }
}

export function cancellation(by: 'requester' | 'worker'): Ending {
  return { state: 'canceled', error: { code: 'canceled', message: `the ${by} canceled the task` } }
}

/** What a handler gives back. Its `files` are uploads that nothing holds yet. */
export interface Product {
  value: unknown
  files?: FileInput[] | undefined
  /** Who must have uploaded them, where the agent did. */
  by?: Principal | undefined
}

/** Refuses an output that cannot travel, or that breaks the schema which was agreed for this task. */
export async function completion(
  tasks: Tasks,
  task: WorkerTask,
  { value, files = [], by }: Product,
): Promise<Ending> {
  const { core, objects } = tasks
  const { limits } = core.settings
  const output = toPayload(value, 'output', limits)
  checkSchema(
    'output',
    output.value,
    await objects.get<Json>(task, task.outputSchemaDigest),
    task.outputSchemaDigest,
  )
  if (!task.takesFiles) {
    if (output.bytes > maxPayloadBytes(limits)) throw overEnvelope('output', limits)
    if (files.length === 0) return { state: 'completed', output }
    if (task.bridge !== undefined && (value === null || value === ''))
      return failure(
        'unsupported',
        'its whole result is files, which plain ANP cannot carry; hire it with anp-node or by A2A',
      )
    core.log.warn('handler.files', { task: task.id, files: files.length, effect: NO_FILES })
    return { state: 'completed', output, note: NO_FILES }
  }
  const stored = await inspect(tasks, files, by)
  if (task.bridge !== undefined) {
    // Its caller fetches nothing, so all of it must fit in one answer.
    if (output.bytes + sizeOf(stored) > maxPayloadBytes(limits))
      throw overEnvelope('output with its files', limits)
    return { state: 'completed', output, files }
  }
  // The receipt repeats the digests of the inputs.
  const spilled = await spill(tasks, 'output', output, [...allOf(task.inputs), ...stored], task)
  return { state: 'completed', output, files, spilled }
}

/** Holds the attachments of an output, and lets the requester fetch them. */
async function keepOutputs(
  { attachments }: Tasks,
  work: Work,
  task: WorkerTask,
  { files = [], spilled }: Completed,
): Promise<void> {
  const uploads = spilled === undefined ? files : [...files, spilled]
  if (uploads.length === 0) return
  const held = await attachments.claim(work, uploads)
  if (task.bridge === undefined)
    await attachments.share(work, held, { peer: task.peer, messageId: task.wireId })
  task.outputs = toCargo(held, spilled !== undefined)
}

/**
 * Ends an open task. Its state, output and signed receipt are one write. While the signer is down the ending
 * is stored instead, and from then on it is the one that counts, whatever `given` says.
 */
export async function finish(tasks: Tasks, work: Work, task: WorkerTask, given?: Ending): Promise<void> {
  const { self, log } = tasks.core
  const ending = task.unsigned === undefined ? (given as Ending) : await readUnsigned(work, task)
  const finishedAt = task.unsigned?.at ?? work.now
  const output = ending.state === 'completed' ? ending.output : undefined
  const error = ending.state === 'completed' ? undefined : ending.error
  if (ending.state === 'completed') await keepOutputs(tasks, work, task, ending)
  await letGo(tasks, work, task.inputs)
  await tasks.attachments.discard(work, task.lease?.uploads ?? [])
  const outputs = allOf(task.outputs)
  const manifests = outputs.map((file) => tasks.attachments.manifestOf(file))
  const inline = task.outputs?.value === undefined ? output : undefined
  const subject = {
    id: task.peer,
    taskId: task.wireId,
    capability: task.capability,
    state: ending.state,
    errorCode: error?.code,
    attempt: String(task.attempt),
    acceptedAt: timestamp(task.createdAt),
    startedAt: task.startedAt === undefined ? undefined : timestamp(task.startedAt),
    finishedAt: timestamp(finishedAt),
    price: task.price,
    requestDigest: task.requestDigest,
    termsDigest: task.termsDigest,
    inputDigest: task.inputDigest,
    outputDigest: output?.digest,
    attachmentDigests: [...allOf(task.inputs), ...outputs].map(({ digest }) => digest),
    outputAttachments: manifests.length === 0 ? undefined : manifests,
    outputAttachment: task.outputs?.value && manifests.at(-1)?.attachment_id,
    grants: task.grants?.map(digestOf) ?? [],
  }
  const { did, signer, document } = self
  task.lease = undefined
  const members = inline ? [`"output":${inline.text}`] : []
  try {
    // A receipt rests on a signed request, which a bridge does not bring.
    if (task.bridge === undefined)
      members.push(`"receipt":${JSON.stringify(await signReceipt(did, subject, signer, work.now))}`)
  } catch (fault) {
    if (codeOf(fault) !== 'unavailable') throw fault
    return keepUnsigned(tasks, work, task, ending)
  }
  if (task.unsigned !== undefined) work.delete(partKey(task.id, 'output'))
  task.unsigned = undefined
  task.error = error
  if (ending.state === 'completed' && ending.note) advance(work, task, task.state, ending.note)
  advance(work, task, ending.state)
  work.putText(partKey(task.id, 'result'), `{${members.join()}}`)
  noteWorkerDocument(task, document.digest)
  charge(work, task, (inline?.bytes ?? 0) + tasks.objects.keep(work, task, document.digest, document.json))
  await announceEnd(tasks, work, task)
  tasks.reporter.report(work, task)
  const { id, peer, capability, state, attempt } = task
  const level = state === 'completed' ? 'debug' : 'info'
  work.onEnd(
    (done) =>
      done && log[level]('task.finished', { task: id, peer, capability, state, attempt, code: error?.code }),
  )
}

function keepUnsigned({ core, reporter }: Tasks, work: Work, task: WorkerTask, ending: Ending): void {
  const tries = (task.unsigned?.tries ?? 0) + 1
  const retryAt = work.now + backoffMs(core.random, tries, FIRST_SIGNING_RETRY_MS, LONGEST_SIGNING_RETRY_MS)
  if (task.unsigned !== undefined) {
    task.unsigned = { ...task.unsigned, tries, retryAt }
    return save(work, task)
  }
  if (ending.state === 'completed' && ending.spilled === undefined)
    work.putText(partKey(task.id, 'output'), ending.output.text)
  task.unsigned = { failure: ending.state === 'completed' ? undefined : ending, at: work.now, tries, retryAt }
  const message = "its outcome is stored, and waits for the worker's signer to sign the receipt"
  advance(work, task, task.state === 'input_required' ? 'working' : task.state, message)
  reporter.report(work, task)
  work.onEnd((done) => done && core.log.warn('task.unsigned', { task: task.id }))
}

async function readUnsigned(work: Work, { id, unsigned, outputs }: WorkerTask): Promise<Ending> {
  if (unsigned?.failure !== undefined) return unsigned.failure
  if (outputs?.value !== undefined)
    return {
      state: 'completed',
      output: { text: '', digest: outputs.value.digest, bytes: outputs.value.size },
    }
  const text = (await work.getText(partKey(id, 'output'))) as string
  return {
    state: 'completed',
    output: { text, digest: digestCanonical(text), bytes: Buffer.byteLength(text) },
  }
}

/** Handles an attempt that was cut off. Only an offer that said it is safe to repeat runs again. */
export async function interrupt(tasks: Tasks, work: Work, task: WorkerTask, why: string): Promise<void> {
  if (task.attempt >= task.maxAttempts && task.foothold === undefined) {
    const rest =
      task.maxAttempts === 1 ? 'it runs at most once' : `that was the last of ${task.maxAttempts} attempts`
    return finish(tasks, work, task, failure('interrupted', `the handler was cut off (${why}), and ${rest}`))
  }
  await tasks.attachments.discard(work, task.lease?.uploads ?? [])
  task.lease = undefined
  const next = task.foothold === undefined ? 'repeated' : 'taken up again'
  advance(work, task, 'accepted', `attempt ${task.attempt} was cut off (${why}), and will be ${next}`)
  tasks.reporter.report(work, task)
}
