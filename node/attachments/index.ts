import type { Identity } from '../identity/index.ts'
import type { Trust } from '../trust/index.ts'

export interface Attachments {
  /** Begins its work in the background. */
  start(): void
}

export const attachmentsOperations = {}

export async function addAttachments(_identity: Identity, _trust: Trust): Promise<Attachments> {
  return { start() {} }
}
