import type { ReceiptSubject } from '../../protocol/receipt.ts'
import type { Core } from '../core/core.ts'
import type { Ended, RequesterTask } from '../tasks/index.ts'

export const OUTCOMES = ['completed', 'late', 'failed', 'invalid'] as const
export type Outcome = (typeof OUTCOMES)[number]

// A result that was made in time may wait for this node's next poll.
const GRACE_MS = 60_000

/**
 * What a finished task says of its worker, if anything. `upSinceMs` is when this node started: of a deadline that
 * passed before then, it cannot say whether the worker met it.
 */
export async function outcomeOf(core: Core, ended: Ended, upSinceMs: number): Promise<Outcome | undefined> {
  const task = ended.task as RequesterTask
  const { state, deadline = Number.POSITIVE_INFINITY, timeline } = task
  // The time that this node took to fetch the files is not the worker's.
  const heardAtMs = timeline.at(task.outputs === undefined ? -1 : -2)?.at ?? 0
  if (state === 'completed' && heardAtMs <= deadline + GRACE_MS) return 'completed'
  if (task.seq === 0 || state === 'rejected') return undefined

  const receipt = (await ended.readReceipt())?.credentialSubject as ReceiptSubject | undefined
  const code = task.error?.code
  if (receipt === undefined) {
    if (state !== 'failed') return undefined
    return code === 'bad_signature' ? 'invalid' : 'failed'
  }
  if (state === 'completed') {
    // The deadline is by the worker's clock, which is behind if it accepted the task before that was made.
    const behindMs = Math.min(task.createdAt - Date.parse(receipt.acceptedAt), core.settings.limits.proofAge)
    const wasListening = upSinceMs <= deadline && core.retention.clockIsSteady()
    const doneAtMs = wasListening ? heardAtMs - Math.max(behindMs, 0) : Date.parse(receipt.finishedAt)
    return doneAtMs > deadline + GRACE_MS ? 'late' : 'completed'
  }
  if (receipt.state === 'completed') {
    if (code === 'canceled' || code === 'too_large') return undefined
    return code === 'invalid_output' || code === 'digest_mismatch' ? 'invalid' : 'failed'
  }
  const lackedFiles = task.inputs !== undefined && task.attempt === 0
  const lackedAnswer = state === 'expired' && timeline.at(-2)?.state === 'input_required'
  if (lackedFiles || lackedAnswer || (state === 'canceled' && task.cancelRequested)) return undefined
  return state === 'expired' ? 'late' : 'failed'
}
