import { Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { compare, type Difference, type HeadOf, type Line, MAX_RUNNING } from '../../protocol/ledger.ts'
import { FREE } from '../../protocol/price.ts'
import type { Core } from '../core/core.ts'
import { readJson } from '../core/store/store.ts'
import { isUrl } from '../identity/index.ts'
import type { TaskRecord } from '../tasks/index.ts'
import { type Entry, entryWith, lineOf, openEntries, sideOf } from './entries.ts'
import { heal } from './heal.ts'
import { type Ledger, rowsOf } from './ledger.ts'
import { draft, issue } from './papers/issue.ts'
import { clearShelf, linesOf, type Paper, placeIn, recentIndex, remove, TODO } from './papers/paper.ts'
import { resend } from './papers/queue.ts'

export type Statement = Paper<HeadOf<'LedgerStatement'>>

/** The open tasks that may yet be entered in this account. One that is addressed by URL may be anybody's. */
function inFlight({ core, tasks }: Ledger, peer: string): TaskRecord[] {
  return tasks.open
    .all()
    .filter((task) => task.price !== FREE && (isUrl(task.peer) || core.lineage.same(task.peer, peer)))
}

/** Lists every open entry of the account, on both of its sides. Call it in the account's turn. */
export async function issueStatement(ledger: Ledger, peer: string, by: string): Promise<Paper> {
  const { core, peers } = ledger
  if (core.lineage.same(peer, core.self.did))
    throw new Refusal('invalid_input', 'a node keeps no account with itself', { hint: 'Name a peer.' })
  peers.checkUnblocked(peer)
  core.intake.check()
  await resend(core, peer)
  await heal(ledger, peer)
  const now = core.clock.now()
  const running = new Map<string, number>()
  // A task that ends during the scan may be missed by it, and is then among these.
  const noteRunning = (): void => {
    for (const task of inFlight(ledger, peer))
      if (task.createdAt <= now) running.set(task.role === 'worker' ? task.wireId : task.id, task.createdAt)
  }
  async function* lines(): AsyncGenerator<Line> {
    noteRunning()
    for await (const entry of openEntries(core, peer)) yield lineOf(entry)
    noteRunning()
  }
  return draft(core, lines(), async (work, { shelf, paged, totals }) => {
    const oldestFirst = [...running].sort(([, one], [, other]) => one - other)
    const content = {
      type: 'LedgerStatement' as const,
      // It speaks for no time from which it cannot name all that was running.
      asOf: timestamp(oldestFirst[MAX_RUNNING]?.[1] ?? now),
      running: oldestFirst.slice(0, MAX_RUNNING).map(([id]) => id),
      ...paged,
      totals,
    }
    const paper = await issue(core, work, core.lineage.latest(peer), content, shelf)
    work.audit('ledger.stated', { paper: paper.id, peer, tasks: Number(paged.count), by })
    return paper
  })
}

async function* differences(ledger: Ledger, statement: Statement): AsyncGenerator<Difference> {
  const { core } = ledger
  const { peer, head } = statement
  const stanceOf = ({ price, state }: Pick<Entry, 'price' | 'state'>): Difference['held'] => ({
    price,
    state,
  })
  // Not through a work, which would hold every entry that it had read.
  const reader = { get: <T>(key: string) => readJson<T>(core.store, key) }
  const runningHere = new Set(inFlight(ledger, peer).map(({ requestDigest }) => requestDigest))
  const listed = new Set<string>()
  for await (const line of linesOf(core, statement)) {
    const { entry, task, payer } = line
    listed.add(entry)
    const held = await entryWith(core, reader, entry, peer, sideOf(payer, false))
    const reason = held === undefined && runningHere.has(entry) ? undefined : compare(line, held)
    if (reason !== undefined)
      yield {
        entry,
        task: held?.task ?? task,
        payer,
        reason,
        stated: stanceOf(line),
        held: held && stanceOf(held),
      }
  }
  const runningThere = new Set(head.running)
  const asOf = Date.parse(head.asOf)
  for await (const held of openEntries(core, peer)) {
    const { id, task, side, state, knownAt } = held
    if (listed.has(id) || runningThere.has(task) || knownAt >= asOf) continue
    const payer = side === 'payable' ? 'audience' : 'issuer'
    yield { entry: id, task, payer, reason: state === 'unknown' ? state : 'unlisted', held: stanceOf(held) }
  }
}

/** Answers a peer's statement with a verdict. */
export async function reconcile(ledger: Ledger, statement: Statement): Promise<void> {
  const { core } = ledger
  // A peer that sends one has a ledger now, whatever it refused before.
  await resend(core, statement.peer)
  await heal(ledger, statement.peer)
  await draft(core, differences(ledger, statement), async (work, { shelf, paged }) => {
    const content = { type: 'LedgerVerdict' as const, about: statement.id, ...paged }
    await issue(core, work, statement.head.issuer, content, shelf)
    work.delete(placeIn(TODO, statement))
  })
}

/** The lines for which this node is the payer, less those that the verdict names. */
export async function agreedDebts(
  core: Core,
  statement: Paper,
  verdict: Paper | undefined,
): Promise<(line: Line) => boolean> {
  const named = new Set<string>()
  if (verdict !== undefined)
    for await (const { entry } of linesOf<Difference>(core, verdict)) named.add(entry)
  return ({ entry, payer }) => sideOf(payer, statement.isOwn) === 'payable' && !named.has(entry)
}

/** A later statement lists all that is still open, so only the latest are kept, and those that a payment cites. */
export async function dropOldStatements(core: Core, { peer, isOwn }: Paper): Promise<void> {
  let left = core.settings.ledger.statements
  for await (const [, text] of rowsOf(core, recentIndex(isOwn), peer, { reverse: true })) {
    if (left-- > 0) continue
    const { id } = JSON.parse(text) as { id: string }
    for (const shelf of await core.transact((work) => remove(work, id))) await clearShelf(core, shelf)
  }
}
