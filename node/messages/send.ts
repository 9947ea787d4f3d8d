import { formatSize } from '../../config/units.ts'
import { digestOf, hashText } from '../../did/digest.ts'
import { canonicalize, type JsonObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { MANIFEST_TYPE } from '../../protocol/attachment.ts'
import { type Content, readContent, writeBody } from '../../protocol/direct.ts'
import { ENVELOPE_RESERVE_BYTES, ENVELOPE_RESERVE_DEPTH } from '../../protocol/task.ts'
import type { FileInput } from '../attachments/index.ts'
import type { Principal } from '../core/api/operation.ts'
import { sortable } from '../core/store/store.ts'
import { timeOrderedId } from '../core/world.ts'
import { KIND } from './courier.ts'
import type { Messages } from './messages.ts'
import { checkRoom, insert, type MessageRecord, messageKey } from './record.ts'
import { requireVisible } from './view.ts'

export interface Draft {
  peer: string
  text?: string | undefined
  json?: JsonObject | undefined
  files?: FileInput[] | undefined
  conversation?: string | undefined
  /** This node's id of the message that it answers. */
  replyTo?: string | undefined
  key?: string | undefined
}

/** What an idempotency key was first used for. */
interface KeyUse {
  id: string
  meaning: string
}

/** Stores a message for the outbox to deliver. */
export async function send(messages: Messages, draft: Draft, by: Principal): Promise<MessageRecord> {
  const { core, peers, attachments } = messages
  const { text, json, files: inputs = [] } = draft
  const contentType =
    inputs.length > 0 ? MANIFEST_TYPE : json === undefined ? 'text/plain' : 'application/json'
  const peer = await peers.resolve(draft.peer, by)
  peers.checkUnblocked(peer)
  const content: Content = { contentType, text, json, ...(await threadOf(messages, draft, peer, by)) }
  const plain = toBody(messages, content)
  const key = draft.key === undefined ? undefined : `message-key/${hashText(`${by.name} ${draft.key}`)}`
  const id = timeOrderedId(core.random, core.clock.now())
  // One stream to a peer, so that its messages arrive in the order of their sending.
  const place = {
    stream: `message-${hashText(core.lineage.first(peer)).slice(0, 20)}`,
    order: `${sortable(core.clock.now())}-${sortable(++messages.serial)}-${id}`,
  }

  return core.transact(async (work) => {
    const use = key === undefined ? undefined : await work.get<KeyUse>(key)
    const earlier = use && (await work.get<MessageRecord>(messageKey(use.id)))
    // A repeat may name the first one's uploads, which are gone once they have been delivered.
    const isSame = earlier?.files.map(({ id }) => id).join() === inputs.map(({ id }) => id).join()
    const files =
      inputs.length === 0 ? [] : isSame ? earlier.files : await attachments.claim(work, inputs, by)
    const meaning = digestOf([plain, files.map(({ digest }, at) => [inputs[at]?.name, digest])])
    if (earlier !== undefined) {
      if (use?.meaning !== meaning || !core.lineage.same(earlier.peer, peer)) throw keyReused()
      // A repeat's own uploads are of no more use.
      if (inputs.length > 0 && !isSame) await attachments.release(work, files)
      else work.discard()
      return earlier
    }
    await checkRoom(messages, { direction: 'out', account: peer }, true)
    const manifests = files.length > 0 && (await attachments.share(work, files, { peer, messageId: id }))
    if (key !== undefined) work.put(key, { id, meaning } satisfies KeyUse)
    work.audit('message.sent', { message: id, peer, contentType, files: files.length, by: by.name })
    core.outbox.post(work, { kind: KIND, peer, ...place })
    return insert(work, {
      id,
      direction: 'out',
      peer,
      messageId: id,
      state: 'queued',
      createdAtMs: work.now,
      contentType,
      body: manifests ? toBody(messages, { ...content, manifests }) : plain,
      files,
      place,
      key,
      account: peer,
    })
  })
}

/** A copy, since an embedding program could change its own value later. */
function toBody({ core }: Messages, content: Content): JsonObject {
  const { depth, envelope } = core.settings.limits
  const text = canonicalize(writeBody(content), depth - ENVELOPE_RESERVE_DEPTH)
  if (Buffer.byteLength(text) + ENVELOPE_RESERVE_BYTES <= envelope) return JSON.parse(text) as JsonObject
  throw new Refusal('too_large', `the message does not fit in ${formatSize(envelope)} (limits.envelope)`, {
    hint: 'Send it as a file, with --file.',
  })
}

/** A reply stays in the conversation of what it answers. */
async function threadOf(
  messages: Messages,
  { conversation, replyTo }: Draft,
  peer: string,
  by: Principal,
): Promise<Pick<Content, 'conversation' | 'replyTo'>> {
  if (replyTo === undefined) return { conversation }
  const first = await requireVisible(messages, by, replyTo)
  if (!messages.core.lineage.same(first.peer, peer)) {
    throw new Refusal('invalid_input', `message ${first.id} was exchanged with ${first.peer}, not ${peer}`, {
      hint: 'Send the reply to that peer.',
    })
  }
  return {
    conversation: conversation ?? readContent(first.contentType, first.body).conversation,
    replyTo: first.messageId,
  }
}

function keyReused(): Refusal {
  return new Refusal('idempotency_conflict', 'this key was used for a message with another peer or content', {
    hint: 'Use a new key for a new message.',
  })
}
