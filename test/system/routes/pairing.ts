import type { Context } from './context.ts'

export async function callPairing(_context: Context) {}
