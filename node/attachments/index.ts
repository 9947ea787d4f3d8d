import type { Identity } from '../identity/index.ts'
import type { Trust } from '../trust/index.ts'
import type { Attachments } from './attachments.ts'

export * from './attachments.ts'

export const attachmentsOperations = {}

export async function addAttachments(_identity: Identity, _trust: Trust): Promise<Attachments> {
  return { start() {}, onSettled: [] } as unknown as Attachments
}
