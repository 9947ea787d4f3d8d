import { z } from 'zod'
import { hashText } from '../../../did/digest.ts'
import type { JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { EntryState } from '../../../protocol/ledger.ts'
import { AnyObject } from '../../../protocol/shape.ts'
import { defineOperation, listOf, Paging } from '../../core/api/operation.ts'
import { readJson, sortable } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import { Peer } from '../../identity/index.ts'
import { accountName } from '../accounts.ts'
import { actOn } from '../apply.ts'
import {
  ACCOUNTS,
  BY_PEER,
  BY_TIME,
  change,
  documentKey,
  type Entry,
  entryKey,
  proofKey,
  requireEntry,
  type Side,
} from '../entries.ts'
import { allUnder, type Ledger, merged } from '../ledger.ts'
import { issue } from '../papers/issue.ts'
import { Balance, balancesOf, EntryView, entryView } from '../views.ts'
import { Id, Moment, TypedNote } from './inputs.ts'

// A filter that few entries meet must not hold a request for as long as the ledger is large.
const MAX_SCANNED = 10_000

interface Step {
  side: Side
  from: EntryState[]
  to: EntryState
  take: (work: Work, entry: Entry) => Promise<unknown> | Entry
}

/** Changes one entry on the operator's word. To say the same again does nothing. */
async function step(
  ledger: Ledger,
  name: string,
  { side, from, to, take }: Step,
): Promise<z.output<typeof EntryView>> {
  const { core } = ledger
  const { id, task, peer } = await requireEntry(core, name)
  await actOn(ledger, peer, () =>
    core.transact(async (work) => {
      const entry = (await work.get<Entry>(entryKey(id))) as Entry
      if (entry.side !== side) {
        throw new Refusal(
          'forbidden',
          `this node is the ${side === 'payable' ? 'payee' : 'payer'} of task ${task}`,
          {
            hint: 'The payer can dispute a task or accept it, and the payee can waive it.',
          },
        )
      }
      if (entry.state === to) return
      if (!from.includes(entry.state)) {
        throw new Refusal('conflict', `task ${task} is ${entry.state}, and not ${from.join(' or ')}`, {
          hint:
            entry.state === 'claimed' ? `Its payee must first answer payment ${entry.payment}.` : undefined,
        })
      }
      await take(work, entry)
    }),
  )
  return entryView(ledger, await requireEntry(core, id))
}

export const entryOperations = {
  'ledger.balances': defineOperation({
    route: 'GET /v1/ledger/balances',
    summary: 'What is owed and settled, by peer, side and currency. The limit counts peers',
    scope: 'admin',
    input: z.strictObject({ peer: Peer.optional(), ...Paging }),
    output: listOf(Balance),
    async handle({ peer, limit, cursor }, { principal }, ledger: Ledger) {
      const { core, peers } = ledger
      if (peer !== undefined)
        return { items: await balancesOf(ledger, await peers.resolveName(peer, principal)) }
      const rows = await core.store.scan({
        prefix: ACCOUNTS,
        after: cursor && ACCOUNTS + cursor,
        limit: limit + 1,
      })
      const dids = rows.slice(0, limit).map(([, did]) => did)
      const items: z.output<typeof Balance>[] = []
      for (const did of dids)
        if ((await accountName(core, did)) === did) items.push(...(await balancesOf(ledger, did)))
      return { items, next: rows.length > limit ? hashText(dids.at(-1) as string) : undefined }
    },
  }),

  'ledger.entries': defineOperation({
    route: 'GET /v1/ledger/entries',
    summary: 'List the entries, one for each priced task, newest first unless order is oldest',
    scope: 'admin',
    input: z.strictObject({
      peer: Peer.optional(),
      state: EntryState.optional(),
      since: Moment.optional().describe('From this date or time on'),
      until: Moment.optional().describe('Before this date or time'),
      order: z.enum(['newest', 'oldest']).default('newest'),
      ...Paging,
    }),
    output: listOf(EntryView),
    async handle({ peer, state, since, until, order, limit, cursor }, { principal }, ledger: Ledger) {
      const { core, peers } = ledger
      const reverse = order === 'newest'
      const [after, before] = [since, until].map((ms) => (ms === undefined ? undefined : sortable(ms)))
      const span = { after, before, reverse, ...(cursor && { [reverse ? 'before' : 'after']: cursor }) }
      const prefixes =
        peer === undefined ? [BY_TIME] : allUnder(core, BY_PEER, await peers.resolveName(peer, principal))
      const items: z.output<typeof EntryView>[] = []
      let scanned = 0
      let next: string | undefined
      for await (const page of merged(core, prefixes, span)) {
        for (const [key, id] of page) {
          if (items.length === limit || scanned++ === MAX_SCANNED) return { items, next }
          next = key
          const entry = (await readJson<Entry>(core.store, entryKey(id))) as Entry
          if (state === undefined || entry.state === state) items.push(entryView(ledger, entry))
        }
      }
      return { items }
    },
  }),

  'ledger.entry': defineOperation({
    route: 'GET /v1/ledger/entries/{id}',
    summary: "One entry, by its id or its task's, with the receipt and the document under which that holds",
    scope: 'admin',
    input: z.strictObject({ id: Id }),
    output: EntryView.extend({ receipt: AnyObject.optional(), document: AnyObject.optional() }),
    async handle({ id }, _asker, ledger: Ledger) {
      const { store } = ledger.core
      const entry = await requireEntry(ledger.core, id)
      const { receipt, document = '' } =
        (await readJson<{ receipt?: JsonObject; document?: string }>(store, proofKey(entry.id))) ?? {}
      return {
        ...entryView(ledger, entry),
        receipt,
        document: await readJson<JsonObject>(store, documentKey(document)),
      }
    },
  }),

  'ledger.dispute': defineOperation({
    route: 'POST /v1/ledger/entries/{id}/dispute',
    summary:
      'As the payer, hold a task back from payments. Statements name it until it is accepted or waived',
    scope: 'admin',
    input: z.strictObject({ id: Id, reason: TypedNote.optional() }),
    output: EntryView,
    handle: ({ id, reason }, { principal }, ledger: Ledger) =>
      step(ledger, id, {
        side: 'payable',
        from: ['owed'],
        to: 'disputed',
        take(work, entry) {
          work.audit('ledger.disputed', { task: entry.task, peer: entry.peer, by: principal.name })
          return change(work, entry, { state: 'disputed', code: 'operator', reason, due: undefined })
        },
      }),
  }),

  'ledger.accept': defineOperation({
    route: 'POST /v1/ledger/entries/{id}/accept',
    summary: 'As the payer, end a dispute by owing the price after all',
    scope: 'admin',
    input: z.strictObject({ id: Id }),
    output: EntryView,
    handle: ({ id }, { principal }, ledger: Ledger) =>
      step(ledger, id, {
        side: 'payable',
        from: ['disputed'],
        to: 'owed',
        take(work, entry) {
          work.audit('ledger.accepted', { task: entry.task, peer: entry.peer, by: principal.name })
          return change(work, entry, { state: 'owed', reason: undefined })
        },
      }),
  }),

  'ledger.waive': defineOperation({
    route: 'POST /v1/ledger/entries/{id}/waive',
    summary: "As the payee, give up a task's price for good, and tell the payer so",
    scope: 'admin',
    input: z.strictObject({ id: Id, reason: TypedNote.optional() }),
    output: EntryView,
    handle: ({ id, reason }, { principal }, ledger: Ledger) =>
      step(ledger, id, {
        side: 'receivable',
        from: ['owed'],
        to: 'waived',
        take(work, { id: entry, task, peer }) {
          const { core } = ledger
          work.audit('ledger.forgone', { task, peer, by: principal.name })
          return issue(core, work, core.lineage.latest(peer), { type: 'LedgerWaiver', entry, reason })
        },
      }),
  }),
}
