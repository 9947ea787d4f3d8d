import type { Context } from './context.ts'

export async function callReputation(_context: Context) {}
