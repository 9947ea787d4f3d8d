import type { Context } from './context.ts'

export async function callHiring(_context: Context) {}
