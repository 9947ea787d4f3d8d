import { Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { FREE, formatUnits, readPrice } from '../../../protocol/price.ts'
import { ANYONE } from '../../../protocol/rules.ts'
import { Table } from '../../core/store/table.ts'
import { Work } from '../../core/work.ts'
import { overPrice, type Purse, type Tasks } from '../../tasks/index.ts'
import { endOf, type Period } from './period.ts'
import { type Reservation, spendingKey, tallySpending } from './spending.ts'

export interface Budget {
  /** A DID, or `anyone`. */
  peer: string
  /** That of nothing holds for every currency. */
  amount: string
  per: Period
  /** With `anyone`: the amount is for each peer, and not for all together. */
  each?: true | undefined
}

export const isShared = ({ peer, each }: Budget): boolean => peer === ANYONE && each === undefined

const holdsFor = ({ amount }: Budget, price: string): boolean =>
  amount === FREE || readPrice(amount).currency === readPrice(price).currency

export const amountOf = (units: bigint, currency: string | undefined): string =>
  currency === undefined ? FREE : `${formatUnits(units)} ${currency}`

type Purchase = Parameters<Purse['check']>[0]

/** The operator's limits on spending. A task must fit every one that covers its worker. */
export class Budgets implements Purse {
  /** By `peer`. */
  readonly table = new Table<Budget[]>('budget/')
  readonly tasks: Tasks

  constructor(tasks: Tasks) {
    this.tasks = tasks
  }

  async covers(worker: string, price: string): Promise<boolean> {
    return this.#namesFor(worker).some((name) => this.table.get(name)?.some((one) => holdsFor(one, price)))
  }

  async check(task: Purchase): Promise<void> {
    const { store, clock } = this.tasks.core
    if (task.price !== FREE) await this.reserve(new Work(store, clock.now()), { ...task })
  }

  async reserve(work: Work, task: Purchase): Promise<void> {
    const { price = FREE, peer: worker, capability, maxPrice } = task
    this.release(work, task)
    if (price === FREE) return
    const all: Budget[] = []
    // Read through the work, so that a budget which is lowered meanwhile holds at once.
    for (const name of this.#namesFor(worker))
      all.push(...((await work.get<Budget[]>(this.table.keyOf(name))) ?? []))
    const budgets = all.filter((one) => holdsFor(one, price))
    if (budgets.length === 0 && all.length > 0) throw inOtherCurrency(task)
    if (budgets.length === 0 && maxPrice === undefined) throw overPrice(capability, price, undefined)
    const reservation = { price, worker, at: work.now }
    const bounds = new Map<string, bigint>()
    for (const budget of budgets) {
      const [key, most] = await this.#bound(work, budget, reservation, capability)
      if (most <= (bounds.get(key) ?? most)) bounds.set(key, most)
    }
    tallySpending(work, reservation, 1n)
    // Other tasks passed the same check at the same time. The store lets in only as many as fit.
    for (const [key, most] of bounds) work.tally(key, 0n, most)
    task.reserved = reservation
  }

  release(work: Work, task: Purchase): void {
    if (task.reserved === undefined) return
    tallySpending(work, task.reserved, -1n)
    task.reserved = undefined
  }

  /** Removes some of a party's budgets, under whichever of its DIDs they were set, and returns them. */
  async drop(work: Work, peer: string, isMeant: (budget: Budget) => boolean): Promise<Budget[]> {
    const dropped: Budget[] = []
    for (const name of this.tasks.core.lineage.namesOf(peer)) {
      const key = this.table.keyOf(name)
      const all = (await work.get<Budget[]>(key)) ?? []
      dropped.push(...all.filter(isMeant))
      const kept = all.filter((one) => !isMeant(one))
      if (kept.length === 0) work.delete(key)
      else work.put(key, kept)
    }
    return dropped
  }

  #namesFor(worker: string): string[] {
    return [...this.tasks.core.lineage.namesOf(worker), ANYONE]
  }

  /** Refuses what does not fit. Returns the tally that the budget bounds, and the most that it may reach. */
  async #bound(
    work: Work,
    budget: Budget,
    { price, worker, at }: Reservation,
    capability: string,
  ): Promise<[key: string, most: bigint]> {
    const { units, currency } = readPrice(price)
    const keyOf = (who: string): string => spendingKey(budget.per, at, currency, who)
    const key = keyOf(isShared(budget) ? ANYONE : worker)
    let most = readPrice(budget.amount).units
    // A new DID is no new purse.
    for (const name of isShared(budget) ? [] : this.tasks.core.lineage.namesOf(worker))
      if (name !== worker) most -= BigInt((await work.getText(keyOf(name))) ?? 0)
    const left = most - (await work.peekTally(key))
    if (units <= left) return [key, most]
    const whose = isShared(budget) ? 'all peers together' : budget.each ? 'each peer' : worker
    const rest = amountOf(left < 0n ? 0n : left, currency)
    throw new Refusal(
      'budget_exceeded',
      `${capability} costs ${price}, and ${rest} is left of the budget of ${budget.amount} a ${budget.per} for ${whose}`,
      {
        hint: `Nothing was sent. The next ${budget.per} begins at ${timestamp(endOf(budget.per, at))}, or the operator can raise it with "anp-node budget set".`,
      },
    )
  }
}

/** Currencies are never converted, so another one would otherwise be a way round the budget. */
function inOtherCurrency({ capability, price = FREE, peer }: Purchase): Refusal {
  const { currency } = readPrice(price)
  return new Refusal(
    'budget_exceeded',
    `${capability} costs ${price}, and no budget for ${peer} is in ${currency}`,
    {
      hint: `Nothing was sent. The operator can add one: anp-node budget set ${peer} "AMOUNT ${currency}" --per PERIOD`,
    },
  )
}
