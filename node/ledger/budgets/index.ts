import type { Tasks } from '../../tasks/index.ts'

export const budgetOperations = {}

export function addBudgets(_tasks: Tasks): void {}
