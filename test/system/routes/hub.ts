import type { Context } from './context.ts'

export async function callHub(_context: Context) {}
