import { z } from 'zod'
import { quote, Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { FREE, readPrice, TypedPrice } from '../../../protocol/price.ts'
import { ANYONE } from '../../../protocol/rules.ts'
import { defineOperation, listOf, Paging, type Principal, pageOf } from '../../core/api/operation.ts'
import { readTally } from '../../core/store/store.ts'
import { Peer } from '../../identity/index.ts'
import { amountOf, type Budget, type Budgets, isShared } from './budgets.ts'
import { endOf, PERIODS } from './period.ts'
import { spendingKey } from './spending.ts'

const Per = z.enum(PERIODS, { error: `must be one of ${PERIODS.join(', ')}` })
const Whose = Peer.describe('A peer, or anyone')

const BudgetView = z.object({
  peer: z.string().describe('A DID, or anyone'),
  name: z.string().optional().describe('Under which the peer is saved'),
  each: z.boolean().describe('With anyone: the amount is for each peer, and not for all together'),
  amount: z.string(),
  per: Per,
  spent: z.string().optional().describe('In this period. A budget for each peer gives it only for one peer'),
  reserved: z.string().optional().describe('For tasks that are under way'),
  left: z.string().optional(),
  renewsAt: z.string(),
})
type BudgetView = z.output<typeof BudgetView>

/** A new budget takes the place of one with the same name. */
const nameOf = ({ amount, per, each }: Budget): string =>
  `${readPrice(amount).currency ?? ''} ${per} ${each ?? ''}`

async function viewOf({ tasks }: Budgets, budget: Budget, forPeer?: string): Promise<BudgetView> {
  const { core, peers, open } = tasks
  const { amount, per } = budget
  const now = core.clock.now()
  const endMs = endOf(per, now)
  const peer = core.lineage.latest(budget.peer)
  const view = {
    peer,
    name: peers.nameOf(peer),
    each: budget.each ?? false,
    amount,
    per,
    renewsAt: timestamp(endMs),
  }
  const whose = budget.each ? forPeer : peer
  if (whose === undefined) return view
  const { units, currency } = readPrice(amount)
  const names = core.lineage.namesOf(whose)
  let used = 0n
  for (const name of names) used += await readTally(core.store, spendingKey(per, now, currency, name))
  let reserved = 0n
  for (const task of open.all()) {
    if (task.role === 'worker' || task.reserved === undefined) continue
    const { price, worker, at } = task.reserved
    const held = readPrice(price)
    if (
      held.currency === currency &&
      endOf(per, at) === endMs &&
      (isShared(budget) || names.includes(worker))
    )
      reserved += held.units
  }
  // A task may have been sent between the two readings.
  if (reserved > used) used = reserved
  return {
    ...view,
    spent: amountOf(used - reserved, currency),
    reserved: amountOf(reserved, currency),
    left: amountOf(used < units ? units - used : 0n, currency),
  }
}

async function readWhose({ tasks }: Budgets, who: string, principal: Principal): Promise<string> {
  if (who === ANYONE) return who
  if (/^(domain|credential):/.test(who)) {
    throw new Refusal(
      'invalid_input',
      `${quote(who)} names a group, and a budget is for one peer or for anyone`,
      {
        hint: 'Give a DID, a URL or a saved name; or "anyone", with --each for a limit on every peer.',
      },
    )
  }
  return tasks.peers.identify(who, principal)
}

export const budgetOperations = {
  'budgets.set': defineOperation({
    route: 'POST /v1/budgets',
    summary:
      'Limit what tasks for a peer, or for anyone, may cost in a period. Within it they need no maxPrice',
    scope: 'admin',
    input: z.strictObject({
      peer: Whose,
      amount: TypedPrice.describe('Such as "5 USD". 0 forbids spending in any currency'),
      per: Per.default('month').describe('By the calendar, in UTC'),
      each: z.boolean().optional().describe('With anyone: for each peer, and not for all together'),
    }),
    output: BudgetView,
    async handle({ peer: who, amount, per, each }, { principal }, budgets: Budgets) {
      if (each && who !== ANYONE) {
        throw new Refusal('invalid_input', 'only a budget for anyone can be for each peer', {
          hint: 'Leave out --each, or write "anyone" for the peer.',
        })
      }
      const budget: Budget = {
        peer: await readWhose(budgets, who, principal),
        amount,
        per,
        each: each || undefined,
      }
      // A budget of nothing is replaced too, or it would go on refusing what this one allows.
      const isReplaced = (one: Budget): boolean =>
        [nameOf(budget), nameOf({ ...budget, amount: FREE })].includes(nameOf(one))
      await budgets.tasks.core.transact(async (work) => {
        await budgets.drop(work, budget.peer, isReplaced)
        const key = budgets.table.keyOf(budget.peer)
        work.put(key, [...((await work.get<Budget[]>(key)) ?? []), budget])
        work.audit('budget.set', { ...budget, by: principal.name })
      })
      return viewOf(budgets, budget)
    },
  }),

  'budgets.list': defineOperation({
    route: 'GET /v1/budgets',
    summary: 'Budgets, with what is spent, reserved and left of each in this period',
    scope: 'agent',
    input: z.strictObject({ ...Paging, peer: Whose.optional().describe('Only those that cover this peer') }),
    output: listOf(BudgetView),
    async handle({ peer: who, ...paging }, { principal }, budgets: Budgets) {
      const { peers } = budgets.tasks
      const peer = who === undefined ? undefined : await readWhose(budgets, who, principal)
      const one = peer === ANYONE ? undefined : peer
      if (one !== undefined) peers.authorize(principal, one)
      const isWanted = (budget: Budget): boolean =>
        budget.peer === ANYONE ||
        (peer === undefined
          ? peers.reach(principal, budget.peer)?.length !== 0
          : peers.covers(budget.peer, peer))
      const { items, next } = pageOf(
        budgets.table.all().flat().filter(isWanted),
        (budget) => `${budgets.table.keyOf(budget.peer)} ${nameOf(budget)}`,
        paging,
      )
      return { items: await Promise.all(items.map((budget) => viewOf(budgets, budget, one))), next }
    },
  }),

  'budgets.remove': defineOperation({
    route: 'POST /v1/budgets/remove',
    summary:
      "Remove a peer's budgets, or those for anyone. Tasks then need a maxPrice, and have no other limit",
    scope: 'admin',
    input: z.strictObject({
      peer: Whose,
      per: Per.optional().describe('Only those of this period'),
      currency: z.string().max(12).optional().describe('Only those in this currency'),
      each: z.boolean().optional().describe('Only those that are for each peer'),
    }),
    output: z.object({ items: z.array(BudgetView) }),
    async handle({ peer: who, per, currency, each }, { principal }, budgets: Budgets) {
      const peer = await readWhose(budgets, who, principal)
      const isMeant = (one: Budget): boolean =>
        (per ?? one.per) === one.per &&
        (!each || one.each === true) &&
        (currency === undefined || currency.toUpperCase() === readPrice(one.amount).currency)
      const gone = await budgets.tasks.core.transact(async (work) => {
        const dropped = await budgets.drop(work, peer, isMeant)
        for (const budget of dropped) work.audit('budget.removed', { ...budget, by: principal.name })
        return dropped
      })
      if (gone.length === 0)
        throw new Refusal('not_found', `there is no such budget for ${peer}`, {
          hint: 'See "anp-node budget show".',
        })
      return { items: await Promise.all(gone.map((budget) => viewOf(budgets, budget))) }
    },
  }),
}
