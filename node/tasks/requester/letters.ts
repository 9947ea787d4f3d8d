import { Refusal } from '../../../did/refusal.ts'
import { Asks } from '../../../protocol/credential-rule.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import type { TaskError, TaskState } from '../../../protocol/task.ts'
import type { Letter } from '../../core/outbox/outbox.ts'
import type { Work } from '../../core/work.ts'
import { allOf, letGo } from '../files.ts'
import { announceEnd } from '../hooks.ts'
import { advance, type LocalError, type RequesterTask, readOpen, save, shorten } from '../record.ts'
import type { Tasks } from '../tasks.ts'

/** What a requester sends about a task, in the order in which it leaves. */
const ORDERS = { submit: '1', answer: '2', cancel: '3', get: '4', release: '5' }

export type LetterKind = keyof typeof ORDERS

export function letterFor(
  { id, peer, bridge }: RequesterTask,
  kind: LetterKind,
): Omit<Letter, 'createdAtMs'> {
  return {
    kind: `${bridge === undefined ? 'task' : 'bridge'}.${kind}`,
    peer,
    stream: id,
    order: ORDERS[kind],
  }
}

const MAX_ERROR_LENGTH = 1500

/** Ends a task on the requester's side, and drops what was still to be sent about it. */
export async function conclude(
  tasks: Tasks,
  work: Work,
  task: RequesterTask,
  state: TaskState,
  error?: LocalError,
  at?: number,
): Promise<void> {
  const { outbox } = tasks.core
  if (task.seq === 0) outbox.withdraw(work, letterFor(task, 'submit'))
  if (task.answered !== undefined) outbox.withdraw(work, letterFor(task, 'answer'))
  if (task.cancelRequested) outbox.withdraw(work, letterFor(task, 'cancel'))
  await letGo(tasks, work, task.inputs)
  if (task.moving === 'outputs') {
    if (task.outputs?.files.length !== 0) outbox.post(work, letterFor(task, 'release'))
    if (state !== 'completed') {
      await tasks.attachments.release(work, allOf(task.outputs))
      task.outputs = undefined
    }
  }
  task.moving = undefined
  task.error = error && {
    code: error.code,
    message: shorten((state === 'canceled' && task.gaveUp) || error.message, MAX_ERROR_LENGTH),
    hint: error.hint,
  }
  advance(work, task, state, undefined, at)
  await announceEnd(tasks, work, task)
  save(work, task)
}

/** What the operator can do about a refusal. A peer's own carries no hint. */
export function hintFor({ core }: Tasks, capability: string, refusal: Refusal): string | undefined {
  if (!(refusal instanceof WireRefusal)) return refusal.hint
  if (refusal.code === 'credential_required') {
    const type = Asks.safeParse(refusal.details?.required).data?.[0]?.type ?? 'TYPE'
    return `Have the issuer run: anp-node credential issue ${core.self.did} --type ${type} --out FILE, with any --claim that is named. Then run "anp-node credential add FILE" here.`
  }
  if (refusal.code === 'credential_revoked')
    return 'Ask its issuer, which can resume a suspended credential or issue a new one.'
  if (refusal.code === 'credential_invalid')
    return '"anp-node credential list" shows how this node\'s credentials stand.'
  if (refusal.code !== 'forbidden') return refusal.hint
  return `Its operator can admit this node: anp-node offer add ${capability} … --allow ${core.self.did}`
}

/** The cancel goes in place of the submit. If that never arrived, the worker bars its id. */
export function askToCancel({ core: { outbox } }: Tasks, work: Work, task: RequesterTask, why: string): void {
  outbox.withdraw(work, letterFor(task, 'submit'))
  outbox.withdraw(work, letterFor(task, 'answer'))
  outbox.post(work, letterFor(task, 'cancel'))
  task.cancelRequested = true
  advance(work, task, task.state, why)
  save(work, task)
}

export const CANCELED_UNSENT: TaskError = {
  code: 'canceled',
  message: 'the task was canceled before it was sent',
}

export const CANCELED_UNFETCHED: TaskError = {
  code: 'canceled',
  message: 'the worker had completed the task, which was canceled before its files came',
}

/** Called when the outbox gives up on the worker. */
export async function abandon(
  tasks: Tasks,
  work: Work,
  letter: Letter,
  { code, message, hint }: Refusal,
): Promise<void> {
  const task = await readOpen<RequesterTask>(work, letter.stream)
  if (task === undefined || task.moving === 'outputs') return
  const doubt = task.sent ? '; whether the task ran is not known' : ''
  await conclude(tasks, work, task, task.sent || code === 'gone' ? 'failed' : 'rejected', {
    code,
    message: message + doubt,
    hint: task.bridge && hint,
  })
}

/**
 * Once the worker may have the task, a refusal that is not its word on the task settles nothing: the
 * fault may be a key, a proxy or a limit, and be mended. So it is retried, unless the worker is gone.
 */
export function untilSettled(error: unknown): unknown {
  if (!(error instanceof Refusal) || error.retryable || error.code === 'gone') return error
  if (error instanceof WireRefusal && ['not_found', 'stale', 'idempotency_conflict'].includes(error.code))
    return error
  const hint =
    error.code === 'too_large' ? 'Raise limits.envelope on the node that has the lower one.' : error.hint
  return new WireRefusal(error.code, error.message, { retryable: true, hint })
}
