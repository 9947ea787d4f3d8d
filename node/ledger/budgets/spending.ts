import { hashText } from '../../../did/digest.ts'
import { readPrice } from '../../../protocol/price.ts'
import { ANYONE } from '../../../protocol/rules.ts'
import type { Core } from '../../core/core.ts'
import { pages, sortable } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import type { RequesterTask } from '../../tasks/index.ts'
import { endOf, PERIODS, type Period } from './period.ts'

const PREFIX = 'spending/'

export type Reservation = NonNullable<RequesterTask['reserved']>

/** The tally of what is spent or set aside in one period and currency, with one DID or with `anyone`. */
export function spendingKey(period: Period, atMs: number, currency: string | undefined, who: string): string {
  return `${PREFIX}${sortable(endOf(period, atMs))}/${period}/${hashText(`${currency} ${who}`)}`
}

/**
 * Every period is tallied whether or not it has a budget, so a new budget knows what has been spent already,
 * and setting one races with no task.
 */
export function tallySpending(work: Work, { price, worker, at }: Reservation, sign: 1n | -1n): void {
  const { units, currency } = readPrice(price)
  for (const period of PERIODS)
    for (const who of [worker, ANYONE]) work.tally(spendingKey(period, at, currency, who), sign * units)
}

export async function pruneSpending({ store, transact }: Core, cutoffMs: number): Promise<void> {
  for await (const page of pages(store, { prefix: PREFIX, before: PREFIX + sortable(cutoffMs) }))
    await transact((work) => {
      for (const [key] of page) work.delete(key)
    })
}
