import { FREE } from '../../protocol/price.ts'
import type { ReceiptSubject } from '../../protocol/receipt.ts'
import type { Ended } from '../tasks/index.ts'

/**
 * What a finished task means for the requester's money, as this side sees it.
 * - `owed`: the receipt says that it completed.
 * - `disputed`: so it does, but the requester found the result to be other than what was agreed.
 * - `unknown`: the submit may have arrived, and no receipt came.
 */
export type Debt = 'none' | 'owed' | 'disputed' | 'unknown'

// A result that the requester gave up, or had no room for, was still made as agreed.
const FAULTS_OF_REQUESTER = ['canceled', 'too_large']

export async function debtOf(ended: Ended): Promise<Debt> {
  const { task } = ended
  if ((task.price ?? FREE) === FREE) return 'none'
  if (task.state === 'completed') return 'owed'
  if (task.role === 'worker' || !task.sent) return 'none'
  const subject = (await ended.readReceipt())?.credentialSubject as ReceiptSubject | undefined
  if (subject === undefined) return task.state === 'failed' ? 'unknown' : 'none'
  if (subject.state !== 'completed') return 'none'
  return FAULTS_OF_REQUESTER.includes(task.error?.code ?? '') ? 'owed' : 'disputed'
}
