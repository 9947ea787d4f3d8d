import type { Context } from './context.ts'

export async function callTaskFiles(_context: Context) {}
