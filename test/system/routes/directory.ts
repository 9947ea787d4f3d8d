import type { Context } from './context.ts'

export async function callDirectory(_context: Context) {}
