import type { Identity } from '../identity/index.ts'
import type { Tasks } from '../tasks/index.ts'
import { addBudgets, budgetOperations } from './budgets/index.ts'

export const ledgerOperations = { ...budgetOperations }

export async function addLedger(_identity: Identity, tasks: Tasks): Promise<{ start(): void }> {
  await addBudgets(tasks)
  return { start() {} }
}
