// A task whose worker was found, and not named, carries the workers that may take its place.
import { z } from 'zod'
import type { Json } from '../../../did/json.ts'
import type { Refusal } from '../../../did/refusal.ts'
import { attributed } from '../../core/limit-text.ts'
import type { Work } from '../../core/work.ts'
import { allOf } from '../files.ts'
import { readInput } from '../payload.ts'
import { charge } from '../quota.ts'
import { advance, partKey, type RequesterTask, save, shorten } from '../record.ts'
import { takeGrantsBack } from '../sharing.ts'
import type { Tasks } from '../tasks.ts'
import { letterFor } from './letters.ts'

const Offered = { did: z.string(), capability: z.string() }

const PassedOver = z.object({ ...Offered, code: z.string(), reason: z.string() })
export type PassedOver = z.output<typeof PassedOver>

export const ChoiceView = z.object({
  why: z.string().describe('Why this worker has the task'),
  next: z
    .array(z.object({ ...Offered, why: z.string() }))
    .describe('Those that gave terms too, in the order in which they would take its place'),
  passedOver: z.array(PassedOver).describe('Those that did not fit, or certainly did not accept'),
})

/** One who gave terms that fit. */
export interface Candidate {
  did: string
  capability: string
  why: string
  /** The rules of the token that asked, as they bear on this worker. */
  reach?: string[] | undefined
}

export interface Choice {
  why: string
  next: Candidate[]
  passedOver: PassedOver[]
}

const MAX_REASON_LENGTH = 300

export function passedOver(did: string, capability: string, refusal: Refusal): PassedOver {
  const { code, message } = attributed(refusal)
  return { did, capability, code, reason: shorten(message, MAX_REASON_LENGTH) }
}

export const viewChoice = (choice: Choice | undefined): z.output<typeof ChoiceView> | undefined =>
  choice && { ...choice, next: choice.next.map(({ reach: _reach, ...shown }) => shown) }

export const hasNext = ({ choice }: RequesterTask): boolean => choice !== undefined && choice.next.length > 0

/**
 * Gives the task to its next candidate, in the write that records that the present one certainly does not have it.
 * So a crash leaves the task with one of the two, and the one passed over keeps no way to its files or spaces.
 */
export async function passOver(
  tasks: Tasks,
  work: Work,
  task: RequesterTask,
  refusal: Refusal,
): Promise<void> {
  const { core, attachments } = tasks
  const { id, peer, capability, bytes } = task
  const choice = task.choice as Choice
  const next = choice.next.shift() as Candidate
  await takeGrantsBack(tasks, work, task)
  await attachments.unshare(work, allOf(task.inputs), { peer, messageId: id })
  if (task.inputs?.value === undefined) work.put(partKey(id, 'input'), (await readInput(tasks, task)) as Json)
  work.delete(partKey(id, 'request'))

  charge(work, task, -bytes)
  task.address = task.peer = task.account = next.did
  charge(work, task, bytes)
  task.capability = next.capability
  task.reach = next.reach
  task.price = task.termsDigest = task.outputSchemaDigest = task.requestDigest = task.documents = undefined
  task.round++

  const passed = passedOver(peer, capability, refusal)
  choice.why = next.why
  choice.passedOver.push(passed)
  work.audit('task.passed_over', { task: id, peer, capability, code: refusal.code, next: next.did })
  advance(work, task, 'queued', `${peer} is passed over for ${next.did}: ${passed.reason}`)
  save(work, task)
  core.outbox.post(work, { ...letterFor(task, 'submit'), revision: task.round })
}
