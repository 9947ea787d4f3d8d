import type { Context } from './context.ts'

export async function callCrawl(_context: Context) {}
