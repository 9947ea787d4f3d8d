import type { JsonObject } from '../../did/json.ts'
import type { Work } from '../core/work.ts'
import { partKey, type RequesterTask, type TaskRecord } from './record.ts'
import type { Tasks } from './tasks.ts'

/** A task that has just reached its final state, on either side. */
export interface Ended {
  task: TaskRecord
  /** The worker's signed receipt. On the requester's side it has been verified. */
  readReceipt(): Promise<JsonObject | undefined>
}

/** Runs in the write that ends a task, so once for each task whatever crashes. It must not refuse. */
export type EndHook = (work: Work, ended: Ended) => Promise<void> | void

export type Purchase = Pick<RequesterTask, 'peer' | 'capability' | 'price' | 'maxPrice' | 'reserved'>

/** What the feature that keeps budgets decides. */
export interface Purse {
  /** Whether a budget agrees to this price in place of the task's own maximum. */
  covers(worker: string, price: string): Promise<boolean>
  /** Refuses what `reserve` would refuse just now, and sets nothing aside. */
  check(task: Purchase): Promise<void>
  /** Sets the task's price aside, in the write that lets its submit leave. It refuses what a budget cannot bear. */
  reserve(work: Work, task: Purchase): Promise<void>
  /** Gives back what `reserve` set aside, if it did. */
  release(work: Work, task: Purchase): void
}

export const NO_PURSE: Purse = {
  covers: async () => false,
  check: async () => {},
  reserve: async () => {},
  release: () => {},
}

export async function announceEnd({ onEnd }: Tasks, work: Work, task: TaskRecord): Promise<void> {
  let receipt: Promise<JsonObject | undefined> | undefined
  const readReceipt = (): Promise<JsonObject | undefined> =>
    (receipt ??= work.get<{ receipt: JsonObject }>(partKey(task.id, 'result')).then((one) => one?.receipt))
  const ended = { task, readReceipt }
  for (const hook of onEnd) {
    const running = hook(work, ended)
    if (running !== undefined) await running
  }
}
