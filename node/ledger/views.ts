import { z } from 'zod'
import { timestamp } from '../../did/time.ts'
import { countOf, Difference, EntryState, OpenState, type Total } from '../../protocol/ledger.ts'
import { formatUnits, readPrice } from '../../protocol/price.ts'
import { readJson } from '../core/store/store.ts'
import { sumsOf } from './accounts.ts'
import { type Entry, entryKey, sideOf } from './entries.ts'
import type { Ledger } from './ledger.ts'
import { linesOn, type Paper, readPaper } from './papers/paper.ts'

const SHOWN_DIFFERENCES = 100
const KINDS = { LedgerStatement: 'statement', LedgerPayment: 'payment', LedgerWaiver: 'waiver' } as const

const Side = z.enum(['payable', 'receivable']).describe('payable: this node is the payer')
const Amount = z.string().describe('An exact decimal')
const Party = { peer: z.string(), name: z.string().optional().describe('The name under which it is saved') }

export const Balance = z.object({
  ...Party,
  side: Side,
  currency: z.string(),
  tasks: z.number(),
  owed: Amount,
  claimed: Amount.describe('Said to be paid, and not yet confirmed'),
  disputed: Amount,
  unknown: Amount,
  settled: Amount,
  waived: Amount,
})

export async function balancesOf({ core, peers }: Ledger, did: string): Promise<z.output<typeof Balance>[]> {
  const party = { peer: core.lineage.latest(did), name: peers.nameOf(did) }
  const none = {
    owed: '0.00',
    claimed: '0.00',
    disputed: '0.00',
    unknown: '0.00',
    settled: '0.00',
    waived: '0.00',
  }
  const rows = new Map<string, z.output<typeof Balance>>()
  for (const { side, currency, state, units, count } of await sumsOf(core, did)) {
    if (state === 'void') continue
    const row = rows.get(`${side} ${currency}`) ?? { ...party, side, currency, tasks: 0, ...none }
    row[state] = formatUnits(units)
    row.tasks += count
    rows.set(`${side} ${currency}`, row)
  }
  return [...rows].sort(([one], [other]) => (one < other ? -1 : 1)).map(([, row]) => row)
}

export const EntryView = z.object({
  id: z.string().describe("The digest of the task's request"),
  task: z.string(),
  at: z.string(),
  ...Party,
  side: Side,
  capability: z.string(),
  amount: Amount,
  currency: z.string(),
  state: EntryState,
  code: z.string().optional().describe('Why it was disputed or unknown'),
  reason: z.string().optional(),
  payment: z.string().optional(),
  reference: z.string().optional(),
  settledAt: z.string().optional(),
})

export function entryView({ core, peers }: Ledger, entry: Entry): z.output<typeof EntryView> {
  const { id, task, peer, side, capability, state, code, reason, payment, reference, settledAt } = entry
  const { units, currency = '' } = readPrice(entry.price)
  return {
    id,
    task,
    at: timestamp(entry.at),
    peer: core.lineage.latest(peer),
    name: peers.nameOf(peer),
    side,
    capability,
    amount: formatUnits(units),
    currency,
    state,
    code,
    reason,
    payment,
    reference,
    settledAt: settledAt === undefined ? undefined : timestamp(settledAt),
  }
}

export const Amounts = z.array(z.object({ currency: z.string(), amount: Amount, tasks: z.number() }))

export const amountsOf = (totals: Total[]): z.output<typeof Amounts> =>
  totals.map(({ currency, amount, count }) => ({ currency, amount, tasks: Number(count) }))

export const DifferenceView = z.object({
  entry: z.string(),
  task: z.string(),
  side: Side,
  reason: z.enum(['missing_here', 'missing_there', 'price', 'disputed', 'unknown', 'settled', 'waived']),
  here: Difference.shape.held,
  there: Difference.shape.held,
})

/** `isOwn` is that of the statement. */
export function differenceView(difference: Difference, isOwn: boolean): z.output<typeof DifferenceView> {
  const { entry, task, payer, reason, stated, held } = difference
  const isAbsent = reason === 'missing' || reason === 'unlisted'
  return {
    entry,
    task,
    side: sideOf(payer, isOwn),
    reason: isAbsent ? ((reason === 'missing') === isOwn ? 'missing_there' : 'missing_here') : reason,
    here: isOwn ? stated : held,
    there: isOwn ? held : stated,
  }
}

export const PaperView = z.object({
  id: z.string(),
  kind: z.enum(['statement', 'payment', 'waiver']),
  direction: z.enum(['sent', 'received']),
  ...Party,
  at: z.string(),
  state: z.enum(['pending', 'failed', 'agreed', 'differs', 'settled', 'rejected', 'waived']),
  delivered: z.boolean().describe("Whether the peer has it, or this node's answer to it"),
  tasks: z.number(),
  totals: z.array(Amounts.element.extend({ side: Side, state: OpenState })),
  differing: z.number().optional().describe('How many tasks the verdict names'),
  differences: z.array(DifferenceView).optional().describe(`The first ${SHOWN_DIFFERENCES} of them`),
  statement: z.string().optional(),
  payment: z.string().optional(),
  reference: z.string().optional(),
  task: z.string().optional().describe('The one that is waived'),
  reason: z.string().optional(),
  unmatched: z
    .number()
    .optional()
    .describe('Tasks of a payment that this ledger did not have as owed at that price'),
  error: z.object({ code: z.string(), message: z.string() }).optional().describe('Why it is not delivered'),
})
export type PaperView = z.output<typeof PaperView>

function stateOf({ head, outcome, error }: Paper): PaperView['state'] {
  if (head.type === 'LedgerWaiver') return 'waived'
  if (outcome !== undefined) return outcome === 'confirmed' ? 'settled' : outcome
  return head.type === 'LedgerStatement' && error !== undefined ? 'failed' : 'pending'
}

/** A statement, payment or waiver, with what its answer says. */
export async function viewOf({ core, peers }: Ledger, paper: Paper): Promise<PaperView> {
  const { id, head, peer, isOwn, payment, unmatched } = paper
  const answer = paper.answer === undefined ? undefined : await readPaper(core, paper.answer)
  const sent = isOwn ? paper : answer
  const view: PaperView = {
    id,
    kind: KINDS[head.type as keyof typeof KINDS],
    direction: isOwn ? 'sent' : 'received',
    peer: core.lineage.latest(peer),
    name: peers.nameOf(peer),
    at: timestamp(paper.at),
    state: stateOf(paper),
    delivered: sent === undefined || sent.isDelivered === true,
    tasks: countOf(head),
    totals: ('totals' in head ? head.totals : []).map(({ payer, currency, state, amount, count }) => ({
      side: sideOf(payer, isOwn),
      currency,
      state,
      amount,
      tasks: Number(count),
    })),
    payment,
    unmatched,
    error: sent?.error,
  }
  if (head.type === 'LedgerPayment')
    Object.assign(view, { statement: head.statement, reference: head.reference })
  if (head.type === 'LedgerWaiver') {
    const entry = await readJson<Entry>(core.store, entryKey(head.entry))
    Object.assign(view, { tasks: 1, task: entry?.task, reason: head.reason })
  }
  if (answer?.head.type === 'LedgerConfirmation') view.reason = answer.head.reason
  if (answer?.head.type === 'LedgerVerdict') {
    const first = (await linesOn<Difference>(core, answer, 0)).slice(0, SHOWN_DIFFERENCES)
    view.differing = countOf(answer.head)
    view.differences = first.map((one) => differenceView(one, isOwn))
  }
  return view
}
