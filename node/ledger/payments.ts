import { hashText } from '../../did/digest.ts'
import { quote, Refusal } from '../../did/refusal.ts'
import { addLine, type HeadOf, type Line, type Sums, type Total, totalsOf } from '../../protocol/ledger.ts'
import type { Core } from '../core/core.ts'
import { readJson } from '../core/store/store.ts'
import { DUE_PREFIX, dueKey } from './effects.ts'
import { type Entry, entryKey, entryWith, lineOf, openEntries, requireEntry } from './entries.ts'
import { draft, issue } from './papers/issue.ts'
import { linesOf, type Paper, readPaper } from './papers/paper.ts'
import { agreedDebts } from './statements.ts'

export type Payment = Paper<HeadOf<'LedgerPayment'>>

/** What an id stands for when it is settled. */
export interface Target {
  /** The same however it was named. */
  name: string
  peer: string
  statement?: string | undefined
  /** In the order of their ids, and as they stand when this is called. */
  entries(): AsyncIterable<Entry>
}

/** What a payment of a target would cover, and what it would leave out since that is paid already. */
export interface Choice {
  totals: Total[]
  skipped: number
  /** The first that is left out, for whatever reason. */
  example?: Entry | undefined
}

export async function targetOf(core: Core, id: string): Promise<Target> {
  const { store } = core
  const reader = { get: <T>(key: string) => readJson<T>(store, key) }
  const statement = id.replace(DUE_PREFIX, '')
  const peer = id.startsWith(DUE_PREFIX) ? await store.get(dueKey(statement)) : undefined
  if (peer !== undefined) {
    const entries = async function* (): AsyncGenerator<Entry> {
      for await (const entry of openEntries(core, peer)) if (entry.due === statement) yield entry
    }
    return { name: id, peer, statement, entries }
  }
  const paper = await readPaper(core, id)
  if (paper?.head.type === 'LedgerStatement') {
    const entries = async function* (): AsyncGenerator<Entry> {
      const answer = (await readPaper(core, id))?.answer
      const isAgreedDebt = await agreedDebts(
        core,
        paper,
        answer === undefined ? undefined : await readPaper(core, answer),
      )
      for await (const line of linesOf(core, paper)) {
        const entry = isAgreedDebt(line) && (await entryWith(core, reader, line.entry, paper.peer, 'payable'))
        if (entry) yield entry
      }
    }
    return { name: id, peer: paper.peer, statement: id, entries }
  }
  if (paper !== undefined)
    throw new Refusal('invalid_input', `${id} is not a statement or a task`, {
      hint: 'See "anp-node ledger list".',
    })
  const found = await requireEntry(
    core,
    id,
    'Give the id of a statement, or of a priced task that has completed. To settle with a peer, first run "anp-node ledger statement PEER".',
  )
  const entries = async function* (): AsyncGenerator<Entry> {
    if (found.side === 'payable') yield (await reader.get<Entry>(entryKey(found.id))) as Entry
  }
  return { name: found.id, peer: found.peer, entries }
}

async function* choose(target: Target, choice: Choice): AsyncGenerator<Line> {
  const sums: Sums = {}
  for await (const entry of target.entries()) {
    if (entry.state === 'owed') {
      addLine(sums, lineOf(entry))
      yield lineOf(entry)
      continue
    }
    if (entry.payment !== undefined && choice.skipped++ === 0) choice.example = entry
    choice.example ??= entry
  }
  choice.totals = totalsOf(sums)
}

function nothingToPay(id: string, { example }: Choice): Refusal {
  if (example === undefined && id.startsWith(DUE_PREFIX)) {
    return new Refusal(
      'conflict',
      `all that fell due under ${id} has been settled, waived or disputed since`,
      {
        hint: 'Do not pay it. Nothing was recorded.',
      },
    )
  }
  if (example === undefined) {
    return new Refusal('conflict', `this node owes nothing under ${id}`, {
      hint: 'Only the payer settles, and the payee then runs "anp-node ledger confirm". "anp-node ledger show PEER" gives the balance.',
    })
  }
  const { task, state, payment, reference = '' } = example
  if (payment === undefined) {
    return new Refusal('conflict', `nothing is to be paid under ${id}: task ${task} is ${state}`, {
      hint:
        state === 'disputed' ? `To pay it after all, first run "anp-node ledger accept ${task}".` : undefined,
    })
  }
  const how = state === 'settled' ? 'confirmed' : 'not yet confirmed'
  return new Refusal(
    'conflict',
    `${id} is paid already, by payment ${payment} with the reference ${quote(reference)} (${how})`,
    {
      hint: 'Do not pay it again. Nothing was recorded.',
    },
  )
}

export async function preview(target: Target, id: string): Promise<Choice> {
  const choice: Choice = { totals: [], skipped: 0 }
  for await (const _line of choose(target, choice));
  if (choice.totals.length === 0) throw nothingToPay(id, choice)
  return choice
}

/** Says, signed, that what is owed under the target is paid. Call it in the account's turn. */
export async function settle(
  core: Core,
  target: Target,
  { id, reference, by }: { id: string; reference: string; by: string },
): Promise<{ id: string; skipped: number; isRepeat: boolean }> {
  const key = `ledger-settle/${hashText(JSON.stringify([target.name, reference]))}`
  const before = await readJson<{ id: string; skipped: number }>(core.store, key)
  if (before !== undefined) return { ...before, isRepeat: true }
  const { peer, statement } = target
  const choice: Choice = { totals: [], skipped: 0 }
  return draft(core, choose(target, choice), async (work, { shelf, paged, totals }) => {
    if (totals.length === 0) throw nothingToPay(id, choice)
    const content = { type: 'LedgerPayment' as const, reference, statement, ...paged, totals }
    const payment = await issue(core, work, core.lineage.latest(peer), content, shelf)
    const made = { id: payment.id, skipped: choice.skipped }
    work.put(key, made)
    work.audit('ledger.paid', { paper: payment.id, peer, reference, by })
    return { ...made, isRepeat: false }
  })
}

/** The payment with this id, or the latest of a statement or a task. */
export async function requirePayment(core: Core, id: string): Promise<Payment> {
  const paper = await readPaper(core, id)
  if (paper?.head.type === 'LedgerPayment') return paper as Payment
  const { payment } = paper ?? (await requireEntry(core, id))
  if (payment !== undefined) return (await readPaper(core, payment)) as Payment
  throw new Refusal('not_found', `no payment has been claimed for ${id}`, {
    hint: 'The payer runs "anp-node ledger settle" first. "anp-node ledger list" shows what has come.',
  })
}

interface Answer {
  outcome: 'confirmed' | 'rejected'
  reason?: string | undefined
  anyway?: boolean | undefined
  by: string
}

/** Answers a peer's payment, once. Call it in the account's turn. */
export async function answerPayment(
  core: Core,
  id: string,
  { outcome, reason, anyway, by }: Answer,
): Promise<void> {
  const { isOwn, peer, head, unmatched = 0, outcome: before } = (await readPaper(core, id)) as Payment
  if (isOwn)
    throw new Refusal('forbidden', `payment ${id} is this node's own`, {
      hint: 'Only its payee can answer it.',
    })
  if (before === outcome) return
  if (before !== undefined) throw new Refusal('conflict', `payment ${id} has been ${before}, which is final`)
  if (outcome === 'confirmed' && unmatched > 0 && !anyway) {
    const message = `payment ${id} lists ${unmatched} of ${head.count} tasks that this ledger does not have as owed at that price`
    throw new Refusal('conflict', message, {
      hint: 'They may be paid twice, or too little. Reject it, or add --anyway to confirm it and settle only the rest here.',
    })
  }
  await core.transact(async (work) => {
    await issue(core, work, head.issuer, { type: 'LedgerConfirmation', about: id, outcome, reason })
    work.audit('ledger.answered', { paper: id, peer, outcome, by })
  })
}
