import {
  addLine,
  countOf,
  type HeadOf,
  isOpen,
  isSamePrice,
  type Line,
  type Sums,
  totalsOf,
} from '../../protocol/ledger.ts'
import type { Core } from '../core/core.ts'
import type { Work } from '../core/work.ts'
import { change, type Entry, entryWith, type Side } from './entries.ts'
import { type Ledger, under } from './ledger.ts'
import { amend, type Paper, PENDING, paperKey, placeIn, readPaper, recentIndex } from './papers/paper.ts'
import { agreedDebts } from './statements.ts'
import { amountsOf, viewOf } from './views.ts'
import { tell } from './webhook.ts'

export interface Progress {
  page: number
  unmatched: number
  due: Sums
}

/** What a paper does to the ledger: something for each line of `over`, and something at the end. */
interface Effect {
  over?: Paper
  onLine?: (work: Work, line: Line, progress: Progress) => Promise<void>
  onEnd?: (work: Work, progress: Progress) => Promise<void>
}

export const DUE_PREFIX = 'due-'
export const dueKey = (statement: string): string => `ledger-due/${statement}`

/** The entry of a line, if this ledger has it as owed at that price. */
async function owedFor(
  core: Core,
  reader: Pick<Work, 'get'>,
  { entry: id, price }: Line,
  peer: string,
  side: Side,
): Promise<Entry | undefined> {
  const entry = await entryWith(core, reader, id, peer, side)
  return entry?.state === 'owed' && isSamePrice(entry.price, price) ? entry : undefined
}

async function announce(ledger: Ledger, work: Work, type: string, paper: Paper | undefined): Promise<void> {
  if (paper !== undefined) await tell(ledger, work, type, await viewOf(ledger, paper))
}

/** A task falls due once, however many statements list it, so that a payment system is never asked for it twice. */
async function ofVerdict(ledger: Ledger, verdict: Paper<HeadOf<'LedgerVerdict'>>): Promise<Effect> {
  const { core, peers } = ledger
  const statement = await readPaper(core, verdict.head.about)
  if (statement === undefined) return {}
  const { id, peer } = statement
  const isAgreedDebt = await agreedDebts(core, statement, verdict)
  return {
    over: statement,
    async onLine(work, line, { due }) {
      const entry = isAgreedDebt(line) ? await owedFor(core, work, line, peer, 'payable') : undefined
      if (entry === undefined || entry.due !== undefined) return
      change(work, entry, { due: id })
      addLine(due, { payer: 'issuer', price: entry.price, state: 'owed' })
    },
    async onEnd(work, { due }) {
      const outcome = countOf(verdict.head) === 0 ? 'agreed' : 'differs'
      await announce(ledger, work, `ledger.${outcome}`, await amend(work, id, { outcome }))
      const amounts = amountsOf(totalsOf(due))
      if (amounts.length === 0) return
      work.putText(dueKey(id), peer)
      const party = { peer: core.lineage.latest(peer), name: peers.nameOf(peer) }
      await tell(ledger, work, 'ledger.due', { id: DUE_PREFIX + id, statement: id, ...party, amounts })
    },
  }
}

/** Notes on a statement that a payment cites it, and with `keeps`, that newer ones must not push it out. */
async function cite(
  { lineage }: Core,
  work: Work,
  payment: Paper<HeadOf<'LedgerPayment'>>,
  keeps: boolean,
): Promise<void> {
  const statement = await work.get<Paper>(paperKey(payment.head.statement ?? ''))
  if (statement?.head.type !== 'LedgerStatement' || !lineage.same(statement.peer, payment.peer)) return
  if (keeps) work.delete(placeIn(recentIndex(statement.isOwn), statement))
  await amend(work, statement.id, { payment: payment.id })
}

function ofPayment(ledger: Ledger, payment: Paper<HeadOf<'LedgerPayment'>>): Effect {
  const { core } = ledger
  const { id, peer, isOwn, head } = payment
  return {
    over: payment,
    async onLine(work, line, progress) {
      const entry = await owedFor(core, work, line, peer, isOwn ? 'payable' : 'receivable')
      if (entry === undefined) progress.unmatched++
      else change(work, entry, { state: 'claimed', payment: id, reference: head.reference })
    },
    async onEnd(work, { unmatched }) {
      await cite(core, work, payment, isOwn)
      await announce(ledger, work, 'ledger.claimed', await amend(work, id, { unmatched }))
    },
  }
}

async function ofConfirmation(
  ledger: Ledger,
  { head, at }: Paper<HeadOf<'LedgerConfirmation'>>,
): Promise<Effect> {
  const { core } = ledger
  const { about: id, outcome } = head
  const payment = (await readPaper(core, id)) as Paper<HeadOf<'LedgerPayment'>>
  const { peer, isOwn } = payment
  return {
    over: payment,
    async onLine(work, line) {
      const entry = await entryWith(core, work, line.entry, peer, isOwn ? 'payable' : 'receivable')
      if (entry?.state !== 'claimed' || entry.payment !== id) return
      if (outcome === 'confirmed') change(work, entry, { state: 'settled', settledAt: at })
      else
        change(work, entry, {
          state: entry.isWaived ? 'waived' : 'owed',
          payment: undefined,
          reference: undefined,
        })
    },
    async onEnd(work) {
      if (!isOwn) work.tally(under(PENDING, peer), -1n)
      if (!isOwn && outcome === 'confirmed') await cite(core, work, payment, true)
      await announce(ledger, work, `ledger.${outcome}`, await amend(work, id, { outcome }))
    },
  }
}

function ofWaiver(ledger: Ledger, waiver: Paper<HeadOf<'LedgerWaiver'>>): Effect {
  const { peer, isOwn, head } = waiver
  return {
    async onEnd(work) {
      const entry = await entryWith(ledger.core, work, head.entry, peer, isOwn ? 'receivable' : 'payable')
      if (entry === undefined || !isOpen(entry.state)) return
      change(work, entry, {
        reason: head.reason,
        ...(entry.state === 'claimed' ? { isWaived: true } : { state: 'waived' }),
      })
      await announce(ledger, work, 'ledger.waived', waiver)
    },
  }
}

export async function effectOf(ledger: Ledger, paper: Paper): Promise<Effect> {
  const { head } = paper
  if (head.type === 'LedgerVerdict') return ofVerdict(ledger, { ...paper, head })
  if (head.type === 'LedgerPayment') return ofPayment(ledger, { ...paper, head })
  if (head.type === 'LedgerConfirmation') return ofConfirmation(ledger, { ...paper, head })
  return head.type === 'LedgerWaiver' ? ofWaiver(ledger, { ...paper, head }) : {}
}
