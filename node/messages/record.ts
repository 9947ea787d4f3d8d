import { formatSize } from '../../config/units.ts'
import { hashText } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import type { ContentType } from '../../protocol/direct.ts'
import type { Auth, Meta } from '../../protocol/envelope.ts'
import { STRANGERS, type StoredFile } from '../attachments/index.ts'
import type { Work } from '../core/work.ts'
import type { Messages } from './messages.ts'

export const STATES = ['queued', 'sending', 'delivered', 'receiving', 'received', 'failed'] as const

export interface MessageRecord {
  /** This node's own, since two peers may choose the same `messageId`. */
  id: string
  direction: 'in' | 'out'
  peer: string
  messageId: string
  /** While files travel after their message, it is `sending` on one side and `receiving` on the other. */
  state: (typeof STATES)[number]
  createdAtMs: number
  contentType: ContentType
  body: JsonObject
  /** The rest of a peer's envelope, as it was signed. */
  signed?: { meta: Meta; auth: Auth | undefined }
  files: StoredFile[]
  /** Whether this node's hold on the files has ended. */
  isReleased?: true
  /** Whether the sender brings the files. Otherwise the receiver fetches them. */
  isPushed?: boolean
  /** Where its letter lies in the outbox. */
  place?: { stream: string; order: string }
  /** The store's key of its idempotency key. */
  key?: string | undefined
  error?: { code: string; message: string; hint?: string | undefined } | undefined
  account: string
  bytes: number
}

/** An entry of the log that gives messages their order. A reader that knows its last number misses none. */
export type Listed = Pick<MessageRecord, 'id' | 'direction' | 'peer' | 'createdAtMs'>

export const LOG = 'messages'
/** The messages whose files this node has to push or fetch. */
export const MOVING_PREFIX = 'message-moving/'
/** About what a message's indexes, result, event and audit entry take. */
const OVERHEAD_BYTES = 2000

export const messageKey = (id: string): string => `message/${id}`

export const isPending = ({ state }: Pick<MessageRecord, 'state'>): boolean =>
  state === 'queued' || state === 'sending' || state === 'receiving'

type Owner = Pick<MessageRecord, 'direction' | 'account'>

// Each direction has its own total, so that a full inbox does not stop the answers.
const totalKey = ({ direction }: Owner): string => `message-usage/${direction}/all`
const usageKey = ({ direction, account }: Owner): string => `message-usage/${direction}/${hashText(account)}`
const pendingKey = ({ direction, account }: Owner): string =>
  `message-pending/${direction}/${hashText(account)}`

/** Refuses a new message for which there is no room. The same request may pass later. */
export async function checkRoom({ core }: Messages, owner: Owner, willPend: boolean): Promise<void> {
  core.intake.check()
  const uses = [
    ['stored', totalKey(owner)],
    [owner.account === STRANGERS ? 'strangerStored' : 'peerStored', usageKey(owner)],
    ...(willPend ? [['pending', pendingKey(owner)] as const] : []),
  ] as const
  for (const [name, key] of uses) {
    const limit = core.settings.messages[name]
    if (Number((await core.store.get(key)) ?? 0) < limit) continue
    const what = name === 'pending' ? `${limit} unfinished messages` : `${formatSize(limit)} of messages`
    throw new Refusal('rate_limited', `the node already holds ${what} (messages.${name})`, {
      hint: 'Make room with "anp-node message remove", or raise the limit.',
      retryAfterMs: 30_000,
      waitsAlone: true,
    })
  }
}

export function insert(work: Work, fresh: Omit<MessageRecord, 'bytes'>): MessageRecord {
  const message = { ...fresh, bytes: OVERHEAD_BYTES + Buffer.byteLength(JSON.stringify(fresh)) }
  const { id, direction, peer, createdAtMs } = message
  work.put(messageKey(id), message)
  work.append(LOG, { id, direction, peer, createdAtMs } satisfies Listed)
  count(work, message, 1)
  markMoving(work, message)
  tell(work, message)
  return message
}

/** Changes the state of a message that `work` has read, and tells the agent. */
export function advance(work: Work, before: MessageRecord, change: Partial<MessageRecord>): void {
  const message = { ...before, ...change }
  work.put(messageKey(message.id), message)
  if (isPending(before) && !isPending(message)) work.add(pendingKey(message), -1)
  markMoving(work, message)
  tell(work, message)
}

/** Deletes a message that `work` has read, with its files and any letter that has not left. */
export async function erase(messages: Messages, work: Work, message: MessageRecord): Promise<void> {
  const { id, place, key, files, isReleased } = message
  work.delete(messageKey(id))
  work.delete(MOVING_PREFIX + id)
  if (key !== undefined) work.delete(key)
  if (place !== undefined) messages.core.outbox.withdraw(work, place)
  if (files.length > 0 && !isReleased) await messages.attachments.release(work, files)
  count(work, message, -1)
}

/** Ends a message of ours, whose files are then of no more use. */
export async function finish(
  { attachments }: Messages,
  work: Work,
  message: MessageRecord,
  error?: MessageRecord['error'],
): Promise<void> {
  const { id, peer, files } = message
  if (files.length > 0) await attachments.release(work, files)
  if (error !== undefined) work.audit('message.failed', { message: id, peer, code: error.code })
  advance(work, message, { state: error === undefined ? 'delivered' : 'failed', error, isReleased: true })
}

function count(work: Work, message: MessageRecord, sign: 1 | -1): void {
  work.add(totalKey(message), sign * message.bytes)
  work.add(usageKey(message), sign * message.bytes)
  if (isPending(message)) work.add(pendingKey(message), sign)
}

function markMoving(work: Work, { id, state, isPushed, files }: MessageRecord): void {
  if (state === 'sending' || (state === 'receiving' && !isPushed)) work.putText(MOVING_PREFIX + id, '1')
  else if (files.length > 0) work.delete(MOVING_PREFIX + id)
}

export function tell(work: Work, { id, direction, peer, state, error }: MessageRecord): void {
  work.event(`message.${state}`, { message: id, direction, peer, code: error?.code })
}
