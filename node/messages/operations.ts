import { z } from 'zod'
import type { JsonObject } from '../../did/json.ts'
import { quote, Refusal } from '../../did/refusal.ts'
import { MAX_FILES, WireId } from '../../protocol/attachment.ts'
import { AnyObject } from '../../protocol/shape.ts'
import { FileInput } from '../attachments/index.ts'
import type { ByteRoute } from '../core/api/bytes.ts'
import { type Asker, defineOperation, listOf, PagingByNumber, Wait } from '../core/api/operation.ts'
import { Bell } from '../core/bell.ts'
import { readJson } from '../core/store/store.ts'
import { Peer } from '../identity/index.ts'
import { list } from './list.ts'
import type { Messages } from './messages.ts'
import { erase, isPending, type MessageRecord, messageKey } from './record.ts'
import { send } from './send.ts'
import { Message, requireVisible, viewOf } from './view.ts'

const Id = z.string().regex(/^[0-9a-f-]{36}$/, 'must be the id of a message')
const Position = z.string().regex(/^\d{1,15}$/, 'must be the position of an earlier answer, or 0')

/** The message once it has come to an end, an attempt to send it has failed, or the time is up. */
async function settled(
  { core }: Messages,
  known: MessageRecord,
  waitMs: number | undefined,
  { signal }: Asker,
): Promise<MessageRecord> {
  if (waitMs === undefined || !isPending(known)) return known
  const key = messageKey(known.id)
  const bell = new Bell(core)
  let message: MessageRecord | undefined = known
  let hasFailed = false
  const unwatch = core.store.watch(key, bell.ring)
  const unlisten = core.outbox.onAttempt(known.place?.stream ?? '', (trouble) => {
    hasFailed = trouble !== undefined
    bell.ring()
  })
  const isDone = async (): Promise<boolean> => {
    message = await readJson<MessageRecord>(core.store, key)
    return message === undefined || !isPending(message) || (hasFailed && message.state === 'queued')
  }
  await bell.until(isDone, waitMs, signal).finally(unwatch).finally(unlisten)
  if (message !== undefined) return message
  throw new Refusal('not_found', `message ${known.id} has been removed`)
}

export const messagesOperations = {
  'messages.send': defineOperation({
    route: 'POST /v1/messages',
    summary: 'Send a peer text, a JSON object or files. It is stored first, and tried until the peer answers',
    scope: 'agent',
    input: z
      .strictObject({
        peer: Peer,
        text: z.string().min(1, 'must not be empty').optional().describe('With files, their caption'),
        json: AnyObject.optional(),
        files: z.array(FileInput).max(MAX_FILES).optional(),
        conversation: WireId.optional(),
        replyTo: Id.optional().describe('The id of the message that it answers'),
        key: z.string().min(1).max(256).optional().describe('A repeated key returns the same message'),
        wait: Wait,
      })
      .refine(
        ({ text, json, files = [] }) => (json === undefined) === (text !== undefined || files.length > 0),
        'must have text, files or both, or else json alone',
      ),
    output: Message,
    async handle({ wait, ...draft }, asker, messages: Messages) {
      const message = await send(messages, draft, asker.principal)
      return viewOf(messages, await settled(messages, message, wait, asker))
    },
  }),

  'messages.list': defineOperation({
    route: 'GET /v1/messages',
    summary: 'List the inbox, newest first. With after or wait, list what is new, oldest first',
    scope: 'agent',
    input: z.strictObject({
      direction: z.enum(['in', 'out', 'both']).default('in'),
      peer: Peer.optional(),
      after: Position.optional().describe('The position of an earlier answer; 0 is before the oldest'),
      wait: Wait,
      ...PagingByNumber,
    }),
    output: listOf(Message).extend({ position: z.string().describe('Give it as after, to miss nothing') }),
    handle: (query, asker, messages: Messages) => list(messages, query, asker),
  }),

  'messages.get': defineOperation({
    route: 'GET /v1/messages/{id}',
    summary: 'One message. It waits until that is delivered, or its files are here',
    scope: 'agent',
    input: z.strictObject({ id: Id, wait: Wait }),
    output: Message.extend({
      notification: AnyObject.optional().describe("ANP's direct.incoming, with the sender's proof unchanged"),
    }),
    async handle({ id, wait }, asker, messages: Messages) {
      const message = await settled(
        messages,
        await requireVisible(messages, asker.principal, id),
        wait,
        asker,
      )
      const { signed, body } = message
      const params = { ...signed, body }
      const notification = signed && ({ jsonrpc: '2.0', method: 'direct.incoming', params } as JsonObject)
      return { ...(await viewOf(messages, message)), notification }
    },
  }),

  'messages.remove': defineOperation({
    route: 'DELETE /v1/messages/{id}',
    summary: 'Remove a message and its files from this node. One that is queued is not tried again',
    scope: 'admin',
    input: z.strictObject({ id: Id }),
    output: Message,
    async handle({ id }, { principal }, messages: Messages) {
      const view = await viewOf(messages, await requireVisible(messages, principal, id))
      await messages.core.transact(async (work) => {
        const message = await work.get<MessageRecord>(messageKey(id))
        if (message === undefined) return
        await erase(messages, work, message)
        work.audit('message.removed', { message: id, peer: message.peer, by: principal.name })
      })
      return view
    },
  }),
}

const FileId = z.strictObject({ id: Id, file: z.string().describe('The id of one of its files') })

export function downloadRoute(messages: Messages): ByteRoute<typeof FileId> {
  return {
    route: 'GET /v1/messages/{id}/files/{file}',
    summary: 'The bytes of a file of a message, once they are here and match their digest',
    scope: 'agent',
    input: FileId,
    async send({ id, file: wanted }, principal) {
      const { files } = await requireVisible(messages, principal, id)
      const file = files.find((one) => one.id === wanted)
      if (file !== undefined) return messages.attachments.read(file)
      throw new Refusal('not_found', `message ${id} has no file ${quote(wanted)}`, {
        hint: 'See "anp-node message show".',
      })
    },
  }
}
