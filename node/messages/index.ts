import type { Attachments } from '../attachments/index.ts'
import type { Identity } from '../identity/index.ts'
import type { Trust } from '../trust/index.ts'

export interface Messages {
  /** Begins its work in the background. */
  start(): void
}

export const messagesOperations = {}

export async function addMessages(
  _identity: Identity,
  _trust: Trust,
  _attachments: Attachments,
): Promise<Messages> {
  return { start() {} }
}
