import type { Context } from './context.ts'

export async function callBudgets(_context: Context) {}
