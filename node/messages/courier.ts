import type { Json } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import {
  Accepted,
  DIRECT_PROFILE,
  DIRECT_SEND,
  INVALID_PAYLOAD,
  POLICY_VIOLATION,
} from '../../protocol/direct.ts'
import { WireRefusal } from '../../protocol/errors.ts'
import { readShape } from '../../protocol/shape.ts'
import { attributed } from '../core/limit-text.ts'
import type { Letter } from '../core/outbox/outbox.ts'
import { readJson } from '../core/store/store.ts'
import type { Outgoing } from '../core/wire.ts'
import { randomHex } from '../core/world.ts'
import type { Messages } from './messages.ts'
import { advance, finish, type MessageRecord, messageKey } from './record.ts'

export const KIND = 'message'

const UUID_LENGTH = 36
const keyIn = ({ order }: Letter): string => messageKey(order.slice(-UUID_LENGTH))

export function addCourier(messages: Messages): void {
  const { core, peers } = messages
  core.outbox.addCourier(KIND, {
    async deliver(letter) {
      const sent = await readJson<MessageRecord>(core.store, keyIn(letter))
      if (sent === undefined) return core.transact((work) => core.outbox.settle(work, letter))
      peers.checkUnblocked(sent.peer)
      const answer = readShape(
        Accepted,
        await call(messages, sent).catch(retryReplay),
        "the peer's answer",
        'invalid_output',
      )
      if (answer.message_id !== sent.messageId) {
        throw new Refusal('invalid_output', `${sent.peer} acknowledged another message`)
      }
      await core.transact(async (work) => {
        await core.outbox.settle(work, letter)
        const message = await work.get<MessageRecord>(keyIn(letter))
        if (message?.state !== 'queued') return
        // A peer that fetches the files may do so for as long as the message is kept.
        advance(work, message, { state: answer.x_push && sent.files.length > 0 ? 'sending' : 'delivered' })
      })
    },
    async giveUp(work, letter, reason) {
      const message = await work.get<MessageRecord>(keyIn(letter))
      if (message?.state !== 'queued') return
      await finish(messages, work, message, { ...attributed(reason), code: codeFor(reason) })
    },
  })
}

async function call({ core, trust }: Messages, message: MessageRecord): Promise<Json> {
  const { id, peer, body, contentType, createdAtMs, files } = message
  // This node has just reached the peer, which may not be able to reach it.
  const meta = { message_id: id, content_type: contentType, ...(files.length > 0 && { x_push: true }) }
  const outgoing: Outgoing = { to: peer, method: DIRECT_SEND, profile: DIRECT_PROFILE, body, meta }
  try {
    return await core.wire.call({ ...outgoing, operation: { id, createdAtMs } })
  } catch (error) {
    if (!(error instanceof WireRefusal) || error.code !== 'credential_required') throw error
  }
  // The refusal is that operation's result, so each try with other credentials is a new one. Only an anp-node asks
  // for any, and it knows a message that it has already taken by the message's id.
  return (
    await trust.presenter.call({
      ...outgoing,
      get operation() {
        return { id: randomHex(core.random, 16), createdAtMs }
      },
    })
  ).result
}

/** Something on the way sent the request twice, and only a new attempt can learn how the first copy fared. */
function retryReplay(error: unknown): never {
  if (!(error instanceof WireRefusal) || error.code !== 'replayed') throw error
  throw new WireRefusal(error.code, error.message, { retryable: true })
}

/** Another implementation gives only ANP's number. */
function codeFor(reason: Refusal): string {
  const number = reason instanceof WireRefusal ? reason.rpc?.[0] : undefined
  if (number === POLICY_VIOLATION[0]) return 'forbidden'
  return number === INVALID_PAYLOAD[0] ? 'invalid_input' : reason.code
}
