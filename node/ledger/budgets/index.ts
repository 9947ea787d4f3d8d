import type { Tasks } from '../../tasks/index.ts'
import { debtOf } from '../debt.ts'
import { Budgets } from './budgets.ts'
import { budgetOperations } from './operations.ts'
import { pruneSpending } from './spending.ts'

export { budgetOperations }

export async function addBudgets(tasks: Tasks): Promise<void> {
  const { core } = tasks
  const budgets = new Budgets(tasks)
  await budgets.table.load(core.store)
  tasks.purse = budgets
  tasks.onEnd.push(async (work, ended) => {
    const { task } = ended
    if (task.role === 'worker' || task.reserved === undefined) return
    // While it is unknown whether the task ran, its receipt may still turn up.
    if (['none', 'disputed'].includes(await debtOf(ended))) budgets.release(work, task)
  })
  core.api.add(budgetOperations, budgets)
  core.documents.watches.push((did) => budgets.table.get(did) !== undefined)
  core.retention.add((cutoffMs) => pruneSpending(core, cutoffMs))
}
