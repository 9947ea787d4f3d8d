import { z } from 'zod'
import { quote, Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { CONTENT_TYPES, readContent } from '../../protocol/direct.ts'
import { AnyObject } from '../../protocol/shape.ts'
import { StoredFile } from '../attachments/index.ts'
import type { Principal } from '../core/api/operation.ts'
import { attributed } from '../core/limit-text.ts'
import { readJson } from '../core/store/store.ts'
import type { Messages } from './messages.ts'
import { isPending, type MessageRecord, messageKey, STATES } from './record.ts'

const Problem = z.object({ code: z.string(), message: z.string(), hint: z.string().optional() })

const FileView = StoredFile.extend({
  bytes: z.number().describe('How much of it is known to have travelled'),
})

export const Message = z.object({
  id: z.string(),
  direction: z.enum(['in', 'out']),
  peer: z.string(),
  peerName: z.string().optional().describe('The name under which the peer is saved'),
  state: z.enum(STATES),
  createdAt: z.string().describe('When this node stored it'),
  messageId: z.string().describe("The sender's id for it"),
  contentType: z.enum(CONTENT_TYPES),
  text: z.string().optional().describe('With files, their caption'),
  json: AnyObject.optional(),
  files: z.array(FileView),
  conversation: z.string().optional(),
  replyTo: z.string().optional().describe('The messageId of what it answers'),
  annotations: AnyObject.optional(),
  error: Problem.optional(),
  trouble: Problem.optional().describe('What holds it up, or its files'),
})
export type Message = z.output<typeof Message>

function whyQueued({ core: { outbox } }: Messages, { place }: MessageRecord): Message['trouble'] {
  const trouble = place && outbox.trouble(place.stream)
  if (place === undefined || trouble === undefined) return undefined
  if (!outbox.isBehind(place)) return attributed(trouble)
  return {
    code: 'unavailable',
    message: 'it waits for an earlier message to this peer, which is held up',
    hint: '"anp-node message list --sent" shows that one, and "anp-node message remove ID" lets the rest pass.',
  }
}

export async function viewOf(messages: Messages, record: MessageRecord): Promise<Message> {
  const { peers, attachments } = messages
  const { id, direction, peer, state, messageId, error } = record
  const { manifests: _manifests, ...content } = readContent(record.contentType, record.body)
  const isWhole = state === 'received' || (state === 'delivered' && record.isReleased)
  const moves = isWhole ? [] : await Promise.all(record.files.map((file) => attachments.progress(file)))
  const trouble =
    state === 'queued'
      ? whyQueued(messages, record)
      : moves.find((move) => isPending(record) && move.error !== undefined)?.error
  return {
    id,
    direction,
    peer,
    peerName: peers.nameOf(peer),
    state,
    createdAt: timestamp(record.createdAtMs),
    messageId,
    ...content,
    files: record.files.map((file, at) => ({ ...file, bytes: moves[at]?.bytes ?? file.size })),
    error,
    trouble,
  }
}

/** A token reads what was exchanged with the peers that it may write to. */
export const maySee = ({ peers }: Messages, principal: Principal, peer: string): boolean =>
  peers.reach(principal, peer)?.length !== 0

export async function requireVisible(
  messages: Messages,
  principal: Principal,
  id: string,
): Promise<MessageRecord> {
  const message = await readJson<MessageRecord>(messages.core.store, messageKey(id))
  if (message !== undefined && maySee(messages, principal, message.peer)) return message
  throw new Refusal('not_found', `there is no message ${quote(id)}`, { hint: 'See "anp-node message list".' })
}
