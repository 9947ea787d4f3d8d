import { digestOf } from '../../../did/digest.ts'
import type { Json } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { FREE } from '../../../protocol/price.ts'
import { SubmitBody, TASK_PROFILE } from '../../../protocol/task.ts'
import { valueDigestOf } from '../../../protocol/task-files.ts'
import { spanMs } from '../../../protocol/terms.ts'
import { STRANGERS } from '../../attachments/index.ts'
import { type Call, defineMethod } from '../../core/gate/method.ts'
import type { Work } from '../../core/work.ts'
import { take } from '../../spaces/index.ts'
import { factsOf } from '../../trust/index.ts'
import { admit } from '../access.ts'
import { checkSchema } from '../payload.ts'
import { charge, checkRoom, TASK_OVERHEAD_BYTES } from '../quota.ts'
import { advance, insert, partKey, type WorkerTask } from '../record.ts'
import { readGrants } from '../sharing.ts'
import type { Tasks } from '../tasks.ts'
import { traceOf } from '../trace.ts'
import { expectInputs } from '../worker/arrivals.ts'
import { aliasKey, findTask } from '../worker/find.ts'

/** The status of a task that was canceled before it arrived. There is nothing to give a receipt for. */
function barredStatus(wireId: string): string {
  const error = { code: 'canceled', message: 'the requester canceled the task before it arrived' }
  return JSON.stringify({ task_id: wireId, state: 'canceled', seq: '1', attempt: '0', error })
}

/** Methods store only the local id, or `null` for a barred task, and answer with how it stands now. */
export async function answerWithStatus(
  { input }: Call<{ task_id: string; wait_ms?: string | undefined }>,
  id: string | null,
  { reporter }: Tasks,
): Promise<string> {
  const status =
    id === null ? barredStatus(input.task_id) : await reporter.answer(id, Number(input.wait_ms ?? 0))
  if (status === undefined)
    throw new Refusal(
      'stale',
      'the task is older than what is kept (limits.retention), or was lost in a restore',
    )
  return status
}

export const submit = defineMethod({
  name: 'anpnode.task.submit',
  profile: TASK_PROFILE,
  input: SubmitBody,
  changesState: true,
  async handle(call, work, tasks: Tasks) {
    const { caller, input, meaning } = call
    // Before any rule: a requester whose right has lapsed must still learn what became of its task.
    const { task, isBarred, isLost, id } = await findTask(tasks.core, work, caller.did, input.task_id)
    if (task !== undefined && task.requestDigest !== meaning) {
      throw new Refusal('idempotency_conflict', `the task id ${input.task_id} was used for another request`)
    }
    if (task === undefined && !isBarred && !isLost) {
      await accept(tasks, work, call, id)
      return id
    }
    call.brief = true
    return isBarred ? null : id
  },
  answer: answerWithStatus,
})

async function accept(tasks: Tasks, work: Work, call: Call<SubmitBody>, id: string): Promise<void> {
  const { core, objects } = tasks
  const { caller, input: body, received } = call
  // First, since this refusal is recorded and settles a task that would wait on a status list for ever.
  const asked = body.deadline === undefined ? Number.POSITIVE_INFINITY : Date.parse(body.deadline)
  if (asked <= work.now) throw new Refusal('expired', 'the deadline had passed when the task arrived')
  const cited =
    body.terms_digest === undefined ? undefined : await tasks.terms.find(body.terms_digest, caller.did)
  // The credential that got the terms need not travel again, but it is checked again for every task.
  const { offer, proof } = await admit(tasks, body.capability, caller.did, body.credentials ?? cited?.shown)
  // It is the document that lists the key of any terms which are honoured below.
  const { document } = core.self
  const attachedInput = valueDigestOf(body.attachments, body.input_attachment)
  const grants = readGrants(tasks, body.grants, caller.did, body.task_id)
  if (body.terms_digest === undefined && offer.price !== FREE) {
    throw new Refusal(
      'terms_required',
      `${offer.name} costs ${offer.price}; call anp.negotiate and cite its terms`,
    )
  }
  const terms = body.terms_digest && tasks.terms.honour(cited?.terms, offer, work.now)
  const account = call.known || proof !== undefined ? caller.did : STRANGERS
  await checkRoom(tasks, 'worker', account)
  const { inputSchemaDigest, outputSchemaDigest, deadline } = offer.conditions
  if (attachedInput === undefined) checkSchema('input', body.input, offer.inputSchema, inputSchemaDigest)

  const task: WorkerTask = {
    id,
    role: 'worker',
    wireId: body.task_id,
    peer: caller.did,
    capability: offer.name,
    state: 'accepted',
    attempt: 0,
    seq: 0,
    createdAt: work.now,
    deadline: Math.min(asked, work.now + spanMs(deadline)),
    maxAttempts: offer.attempts,
    pushable: core.wire.reaches(caller),
    timeline: [],
    price: offer.price,
    inputDigest: attachedInput ?? digestOf(body.input),
    requestDigest: call.meaning,
    termsDigest: body.terms_digest,
    outputSchemaDigest: outputSchemaDigest ?? undefined,
    documents: { requester: caller.digest, worker: document.digest },
    grants,
    trace: traceOf(core, body),
    takesFiles: body.takes_attachments,
    account,
    bytes: 0,
  }
  if (body.attachments?.length) await expectInputs(tasks, work, task, body, offer)
  for (const grant of grants ?? [])
    await take(tasks.spaces, work, grant, { isKnown: account !== STRANGERS, task: id })
  let bytes = TASK_OVERHEAD_BYTES + Buffer.byteLength(received.text)
  bytes += objects.keep(work, task, caller.digest, caller.json)
  bytes += objects.keep(work, task, document.digest, document.json)
  if (terms) bytes += objects.keep(work, task, task.termsDigest as string, terms)
  if (outputSchemaDigest) bytes += objects.keep(work, task, outputSchemaDigest, offer.outputSchema as Json)
  charge(work, task, bytes)
  if (id !== task.wireId) work.put(aliasKey(task.peer, task.wireId), id)
  work.putWarm(partKey(id, 'request'), received.json, received.text)
  work.audit('task.accepted', {
    task: id,
    peer: caller.did,
    capability: offer.name,
    terms: task.termsDigest,
    ...factsOf(proof),
  })
  advance(work, task, 'accepted')
  tasks.reporter.hold(work, id)
  if (task.awaits === undefined) tasks.runner.beginIfFree(work, task, offer)
  insert(work, task)
}
