// Takes a task from a caller that runs no anp-node, under the rules and limits of any other.
import { digestOf } from '../../../did/digest.ts'
import type { Json } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { FREE } from '../../../protocol/price.ts'
import { type FileInput, STRANGERS } from '../../attachments/index.ts'
import type { Work } from '../../core/work.ts'
import { admit } from '../access.ts'
import type { Bridge } from '../bridge.ts'
import { toCargo } from '../files.ts'
import type { Offer } from '../offers.ts'
import { checkSchema, toPayload } from '../payload.ts'
import { charge, checkRoom, TASK_OVERHEAD_BYTES } from '../quota.ts'
import { advance, insert, partKey, type WorkerTask } from '../record.ts'
import type { Tasks } from '../tasks.ts'

export interface Caller {
  /** A proven DID, `token:<name>` or `anonymous`. */
  name: string
  known: boolean
}

export const accountOf = ({ name, known }: Caller): string => (known ? name : STRANGERS)

/** The offer, if this caller may use it now. It can show no credential and cite no terms. */
export async function admitBridged(tasks: Tasks, caller: Caller, capability: string): Promise<Offer> {
  const { offer } = await admit(tasks, capability, caller.name, undefined)
  if (offer.price !== FREE) {
    const message = `${offer.name} costs ${offer.price}, and is served only under signed terms, which this protocol cannot agree; hire it with anp-node`
    throw new Refusal('terms_required', message)
  }
  await checkRoom(tasks, 'worker', accountOf(caller))
  return offer
}

interface Order {
  id: string
  caller: Caller
  /** As `admitBridged` gave it, in this work. */
  offer: Offer
  input: Json
  files?: FileInput[]
  bridge: Bridge
}

export async function acceptBridged(tasks: Tasks, work: Work, order: Order): Promise<WorkerTask> {
  const { core, objects, attachments, runner } = tasks
  const { id, caller, offer, files = [], bridge } = order
  const { inputSchemaDigest, outputSchemaDigest } = offer.conditions
  const input = toPayload(order.input, 'input', core.settings.limits)
  checkSchema('input', input.value, offer.inputSchema, inputSchemaDigest)
  const task: WorkerTask = {
    id,
    role: 'worker',
    wireId: id,
    peer: caller.name,
    capability: offer.name,
    state: 'accepted',
    attempt: 0,
    seq: 0,
    createdAt: work.now,
    deadline: work.now + offer.deadlineMs,
    maxAttempts: offer.attempts,
    pushable: false,
    timeline: [],
    price: FREE,
    inputDigest: input.digest,
    requestDigest: digestOf([caller.name, id]),
    outputSchemaDigest: outputSchemaDigest ?? undefined,
    inputs: files.length === 0 ? undefined : toCargo(await attachments.claim(work, files), false),
    takesFiles: bridge.protocol === 'a2a',
    bridge,
    account: accountOf(caller),
    bytes: 0,
  }
  let bytes = TASK_OVERHEAD_BYTES + input.bytes
  if (outputSchemaDigest) bytes += objects.keep(work, task, outputSchemaDigest, offer.outputSchema as Json)
  charge(work, task, bytes)
  work.putText(partKey(id, 'input'), input.text)
  work.audit('task.accepted', { task: id, peer: task.peer, capability: offer.name, bridge: bridge.protocol })
  advance(work, task, 'accepted')
  runner.beginIfFree(work, task, offer)
  insert(work, task)
  return task
}
