import { digestOf } from '../../../did/digest.ts'
import { type DidDocument, UnlistedKey } from '../../../did/document.ts'
import type { Json, JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import { FREE } from '../../../protocol/price.ts'
import {
  attachedOutputDigest,
  type ReceiptFacts,
  type ReceiptSubject,
  verifyReceipt,
} from '../../../protocol/receipt.ts'
import { readShape } from '../../../protocol/shape.ts'
import { isFinal, type TaskError, TaskStatus } from '../../../protocol/task.ts'
import type { Letter } from '../../core/outbox/outbox.ts'
import type { Work } from '../../core/work.ts'
import { allOf, HOLDER_PREFIX, letGo, toCargo } from '../files.ts'
import { checkSchema, maxValueBytes, tooLarge } from '../payload.ts'
import { charge } from '../quota.ts'
import {
  advance,
  type LocalError,
  noteWorkerDocument,
  partKey,
  type RequesterTask,
  readOpen,
  save,
} from '../record.ts'
import type { Tasks } from '../tasks.ts'
import { conclude, letterFor } from './letters.ts'

/** Stores the worker's answer to a letter, and settles the letter in the same write. */
export async function takeAnswer(tasks: Tasks, letter: Letter, result: Json): Promise<void> {
  const { transact, outbox } = tasks.core
  const status = readShape(TaskStatus, result, `the answer of ${letter.peer}`, 'internal')
  if (status.task_id !== letter.stream)
    throw new Refusal('internal', `${letter.peer} answered about another task`)
  await transact(async (work) => {
    await outbox.settle(work, letter)
    const task = await readOpen<RequesterTask>(work, letter.stream)
    if (task !== undefined) await applyStatus(tasks, work, task, status)
  })
}

/** Brings an open task up to the worker's word. A status that is late or repeated changes nothing. */
export async function applyStatus(
  tasks: Tasks,
  work: Work,
  task: RequesterTask,
  status: TaskStatus,
): Promise<void> {
  const seq = Number(status.seq)
  const ends = isFinal(status.state)
  const heard = task.seq
  if ((seq <= heard && task.state !== 'queued') || task.moving === 'outputs') return
  if (task.state === 'queued') tasks.core.outbox.withdraw(work, letterFor(task, 'submit'))
  const fault = ends ? await takeResult(tasks, work, task, status) : undefined
  task.seq = Math.max(seq, 1)
  task.attempt = Number(status.attempt)
  // A worker cannot put off the deadline that it was given.
  if (status.deadline !== undefined)
    task.deadline = Math.min(task.deadline ?? Number.POSITIVE_INFINITY, Date.parse(status.deadline))

  const news = (status.timeline ?? []).filter((moment) => Number(moment.seq) > heard)
  for (const { state, message, at } of news)
    if (!isFinal(state)) advance(work, task, state, message, Date.parse(at))
  if (fault === undefined && task.outputs !== undefined) return beginFetch(tasks, work, task)
  if (ends)
    return conclude(tasks, work, task, fault ? 'failed' : status.state, fault ?? withHint(status.error))
  if (task.state !== status.state) advance(work, task, status.state)
  task.question = status.state === 'input_required' ? status.question : undefined
  save(work, task)
}

/** A worker's hints do not travel. */
function withHint(error: TaskError | undefined): LocalError | undefined {
  if (error?.code !== 'too_large') return error
  return {
    ...error,
    hint: "That limit is the worker's, not this node's. Ask for less, or ask its operator to make room or raise it.",
  }
}

/** The worker has completed the task. Here it is not completed until its attachments have come. */
async function beginFetch(tasks: Tasks, work: Work, task: RequesterTask): Promise<void> {
  // A cancel came too late to stop the worker, so that stands. Another would stop the fetch.
  if (task.cancelRequested) tasks.core.outbox.withdraw(work, letterFor(task, 'cancel'))
  task.cancelRequested = undefined
  task.gaveUp = undefined
  task.moving = 'outputs'
  await letGo(tasks, work, task.inputs)
  advance(work, task, 'working', 'the worker has completed it, and its result is being fetched')
  save(work, task)
}

/** Makes room for the attachments that a verified receipt lists. */
async function expectOutputs(
  tasks: Tasks,
  work: Work,
  task: RequesterTask,
  { outputAttachments: manifests = [], outputAttachment: outputId }: ReceiptSubject,
): Promise<void> {
  if (manifests.length === 0) return
  const { core, attachments } = tasks
  const { limits } = core.settings
  const { id, peer, account } = task
  // First, or the outputs could wait for room that only their own arrival makes.
  await letGo(tasks, work, task.inputs)
  try {
    if (outputId !== undefined && Number(manifests.at(-1)?.size) > maxValueBytes(limits))
      throw tooLarge('output', limits)
    // The worker keeps them for as long as the task, so a laptop that is shut for days loses nothing.
    const from = { peer, messageId: id, account, holder: HOLDER_PREFIX + id, waitMs: limits.retention }
    task.outputs = toCargo(await attachments.expect(work, manifests, from), outputId !== undefined)
  } catch (error) {
    // If the refusal may pass, this work is dropped with its letter.
    core.outbox.post(work, letterFor(task, 'release'))
    throw error
  }
}

/** Checks and stores the receipt and output of a final status. Returns why they cannot be believed, if so. */
async function takeResult(
  tasks: Tasks,
  work: Work,
  task: RequesterTask,
  status: TaskStatus,
): Promise<LocalError | undefined> {
  const { core, objects } = tasks
  const { receipt, output, state } = status
  if (receipt === undefined) {
    // Only a task that the worker never accepted ends without a receipt.
    if (task.state === 'queued' && (state === 'canceled' || state === 'rejected')) return undefined
    return {
      code: 'bad_signature',
      message: `the worker says that the task is ${state}, but gave no receipt`,
    }
  }
  // The receipt names this node as it was when the task was sent.
  const hasMoved = task.documents !== undefined && task.documents.requester !== core.self.document.digest
  const asThen = hasMoved ? await objects.get<JsonObject>(task, task.documents?.requester) : undefined
  const facts = {
    id: (asThen?.id as string | undefined) ?? core.self.did,
    taskId: task.id,
    capability: task.capability,
    state,
    errorCode: status.error?.code,
    price: task.price ?? FREE,
    requestDigest: task.requestDigest as string,
    termsDigest: task.termsDigest,
    inputDigest: task.inputDigest,
    attachments: allOf(task.inputs).map(({ digest }) => digest),
    grants: task.grants?.map(digestOf),
  }
  try {
    const outputDigest = output === undefined ? attachedOutputDigest(receipt) : digestOf(output)
    const { worker, subject } = await checkReceipt(tasks, task.peer, receipt, { ...facts, outputDigest })
    // Kept even if the output then breaks its schema: the receipt is the proof that it did.
    const result = work.putWarm(partKey(task.id, 'result'), { output, receipt })
    noteWorkerDocument(task, worker.digest)
    charge(work, task, Buffer.byteLength(result) + objects.keep(work, task, worker.digest, worker.json))
    const digest = task.outputSchemaDigest
    if (output !== undefined) checkSchema('output', output, await objects.get(task, digest), digest)
    await expectOutputs(tasks, work, task, subject)
    return undefined
  } catch (error) {
    if (!(error instanceof Refusal) || error.retryable) throw error
    const { code, message, hint } = error
    const but = code === 'too_large' ? 'but on this node' : 'but'
    return { code, message: `the worker says that the task is ${state}, ${but} ${message}`, hint }
  }
}

/** Returns the document under which the receipt holds. The worker may have changed its key or DID on the way. */
async function checkReceipt(
  { core }: Tasks,
  peer: string,
  receipt: JsonObject,
  facts: ReceiptFacts,
): Promise<{ worker: DidDocument; subject: ReceiptSubject }> {
  const { documents, lineage } = core
  if (receipt.issuer !== lineage.latest(peer)) {
    documents.expire(lineage.latest(peer))
    await documents.follow(peer)
  }
  const worker = lineage.latest(peer)
  try {
    return await documents.check(worker, (document) => ({
      worker: document,
      subject: verifyReceipt(receipt, document, facts),
    }))
  } catch (error) {
    const isEarlier =
      typeof receipt.issuer === 'string' && receipt.issuer !== worker && lineage.same(receipt.issuer, worker)
    if (!(error instanceof UnlistedKey || isEarlier)) throw error
    // Asked again, the worker signs with its present key.
    throw new WireRefusal('bad_signature', (error as Error).message, { retryable: true })
  }
}
