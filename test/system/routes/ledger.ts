import type { Context } from './context.ts'

export async function callLedger(_context: Context) {}
