import type { OutputOf } from '../client/calls.ts'
import { fields, table } from './print.ts'

type Paper = OutputOf<'ledger.paper'>
type Difference = NonNullable<Paper['differences']>[number]

const SIDES = { payable: 'you pay', receivable: 'they pay' }
const REASONS = {
  missing_here: 'missing here',
  missing_there: 'missing there',
  price: 'other price',
  disputed: 'disputed',
  unknown: 'outcome unknown',
  settled: 'settled on one side',
  waived: 'waived on one side',
}

export const tasksText = (count: number): string => `${count} ${count === 1 ? 'task' : 'tasks'}`

export function balancesText(page: OutputOf<'ledger.balances'>): string {
  const headings = ['SIDE', 'CURRENCY', 'OWED', 'CLAIMED', 'DISPUTED', 'UNKNOWN', 'SETTLED', 'TASKS', 'PEER']
  return table(page, 'No priced task has completed.', headings, (one) => [
    SIDES[one.side],
    one.currency,
    one.owed,
    one.claimed,
    one.disputed,
    one.unknown,
    one.settled,
    one.tasks,
    one.name ?? one.peer,
  ])
}

export function entriesText(page: OutputOf<'ledger.entries'>): string {
  const headings = ['AT', 'TASK', 'SIDE', 'CAPABILITY', 'PRICE', 'STATE', 'REFERENCE']
  return table(page, 'There are no such entries.', headings, (one) => [
    one.at,
    one.task,
    SIDES[one.side],
    one.capability,
    `${one.amount} ${one.currency}`,
    one.state,
    one.reference,
  ])
}

export function entryText(entry: OutputOf<'ledger.accept'>): string {
  const {
    task,
    at,
    peer,
    name,
    side,
    capability,
    amount,
    currency,
    state,
    code,
    reason,
    payment,
    reference,
  } = entry
  const price = `${SIDES[side]} ${amount} ${currency}`
  return fields({ task, at, peer: name ?? peer, capability, price, state, code, reason, payment, reference })
}

export function papersText(page: OutputOf<'ledger.papers'>): string {
  const headings = ['ID', 'KIND', 'STATE', 'AT', 'TASKS', 'REFERENCE', 'PEER']
  return table(page, 'There are no statements or payments.', headings, (one) => [
    one.id,
    `${one.kind} ${one.direction}`,
    one.state,
    one.at,
    one.tasks,
    one.reference,
    one.name ?? one.peer,
  ])
}

function differencesText(items: Difference[]): string {
  const stance = (one: Difference['here']): string => (one === undefined ? '-' : `${one.price} ${one.state}`)
  return table({ items }, '', ['TASK', 'SIDE', 'DIFFERENCE', 'HERE', 'THERE'], (one) => [
    one.task,
    SIDES[one.side],
    REASONS[one.reason],
    stance(one.here),
    stance(one.there),
  ])
}

function nextStep({
  id,
  kind,
  direction,
  state,
  delivered,
  totals,
  differences = [],
  payment,
  error,
}: Paper): string | undefined {
  if (state === 'failed') return undefined
  if (error !== undefined) return 'It is stored here. "anp-node ledger sync PEER" tries again at once.'
  if (!delivered) return 'It is stored here, and reaches the peer once one node can dial the other.'
  if (kind === 'payment' && state === 'pending') {
    return direction === 'sent'
      ? 'It is pending until the payee confirms it.'
      : `Once the money is there: anp-node ledger confirm ${id}`
  }
  if (kind !== 'statement') return undefined
  if (state === 'pending') return `For the verdict: anp-node ledger show ${id}`
  const isOwing =
    payment === undefined && totals.some((one) => one.side === 'payable' && one.state === 'owed')
  // The totals are as they were signed. Some of those tasks may differ, or have been paid since.
  const steps = [
    differences.some(({ reason }) => reason === 'disputed') &&
      'A dispute ends when the payer runs "ledger accept TASK", or the payee "ledger waive TASK".',
    isOwing && `For the amount to pay: anp-node ledger settle ${id} --dry-run`,
    isOwing && `Once you have paid:    anp-node ledger settle ${id} --reference REF`,
  ]
  return steps.filter(Boolean).join('\n')
}

export function paperText(paper: Paper): string {
  const { id, kind, direction, peer, name, at, state, totals, differences = [], unmatched, error } = paper
  const { statement, payment, reference, task, reason } = paper
  return [
    fields({
      [kind]: id,
      [direction === 'sent' ? 'to' : 'from']: name ?? peer,
      at,
      state,
      total: totals.map(
        (one) =>
          `${SIDES[one.side]} ${one.amount} ${one.currency} for ${tasksText(one.tasks)}${one.state === 'owed' ? '' : `, ${one.state}`}`,
      ),
      reference,
      for: statement ?? task,
      'paid by': payment,
      unmatched: unmatched ? `${tasksText(unmatched)}, not owed here at that price` : undefined,
      reason,
      undelivered: error?.message,
    }),
    differences.length > 0 && differencesText(differences),
    nextStep(paper),
  ]
    .filter(Boolean)
    .join('\n\n')
}
