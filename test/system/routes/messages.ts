import type { Context } from './context.ts'

export async function callMessages(_context: Context) {}
