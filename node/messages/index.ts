import type { Attachments } from '../attachments/index.ts'
import type { Identity } from '../identity/index.ts'
import type { Trust } from '../trust/index.ts'
import { addCourier } from './courier.ts'
import type { Messages } from './messages.ts'
import { Mover } from './mover.ts'
import { downloadRoute, messagesOperations } from './operations.ts'
import { prune } from './prune.ts'
import { receive } from './receive.ts'
import { maySee } from './view.ts'

export { messagesOperations }

/** Registers the feature. No file moves until it is started. */
export async function addMessages(
  { core, peers }: Identity,
  trust: Trust,
  attachments: Attachments,
): Promise<{ start(): void }> {
  const messages: Messages = { core, peers, trust, attachments, serial: 0 }
  addCourier(messages)
  core.gate.add(receive, messages)
  core.api.add(messagesOperations, messages)
  core.api.addBytes('messages.download', downloadRoute(messages))
  core.api.eventFilters.push(
    (principal, { type, peer }) =>
      !type.startsWith('message.') || maySee(messages, principal, peer as string),
  )
  core.retention.add((cutoffMs) => prune(messages, cutoffMs))
  return new Mover(messages)
}
