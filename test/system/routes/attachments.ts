import type { Context } from './context.ts'

export async function callAttachments(_context: Context) {}
