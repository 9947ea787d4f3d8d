import { z } from 'zod'
import { hashText } from '../../did/digest.ts'
import { codeOf, messageOf, Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { Shown } from '../../protocol/credential-rule.ts'
import { DIRECT_PROFILE, DIRECT_SEND, POLICY_VIOLATION, readContent } from '../../protocol/direct.ts'
import { WireRefusal } from '../../protocol/errors.ts'
import { STRANGERS } from '../attachments/index.ts'
import { defineMethod } from '../core/gate/method.ts'
import type { Work } from '../core/work.ts'
import { timeOrderedId } from '../core/world.ts'
import { factsOf } from '../trust/index.ts'
import type { Messages } from './messages.ts'
import { checkRoom, insert, messageKey } from './record.ts'

/** What is remembered of a message that was accepted, even once it has been removed. */
type Seen = { message_id: string; accepted_at: string; x_push?: true }

const seenKey = (sender: string, messageId: string): string =>
  `message-seen/${hashText(JSON.stringify([sender, messageId]))}`

const reused = (field: string): Refusal =>
  new Refusal('idempotency_conflict', `this ${field} was used for another message; choose a new one`)

/** The gate knows a retry by its operation and both DIDs. A message is the same one when any of those has changed. */
async function findSeen(
  { core }: Messages,
  work: Work,
  sender: string,
  messageId: string,
  meaning: string,
): Promise<Seen | undefined> {
  for (const name of core.lineage.namesOf(sender)) {
    const earlier = await work.get<{ meaning: string; seen: Seen }>(seenKey(name, messageId))
    if (earlier === undefined) continue
    if (earlier.meaning !== meaning) throw reused('message_id')
    return earlier.seen
  }
  return undefined
}

export const receive = defineMethod({
  name: DIRECT_SEND,
  profile: DIRECT_PROFILE,
  input: z.object({ credentials: Shown }),
  changesState: true,
  async handle({ caller, input, envelope, meaning }, work, messages: Messages): Promise<Seen> {
    const { core, trust, attachments } = messages
    const { meta, auth, body } = envelope
    const { message_id: messageId, content_type: type } = meta
    if (messageId === undefined || type === undefined) {
      throw new Refusal('invalid_input', `${DIRECT_SEND} needs meta.message_id and meta.content_type`)
    }
    const { contentType, manifests } = readContent(type, body)
    const peer = caller.did
    const earlier = await findSeen(messages, work, peer, messageId, meaning)
    if (earlier !== undefined) return earlier

    const proof = await trust.allowances
      .admit('messages', peer, input.credentials)
      .catch((error: unknown) => {
        if (codeOf(error) !== 'forbidden') throw error
        throw new WireRefusal('forbidden', messageOf(error), { rpc: POLICY_VIOLATION })
      })
    const account = core.standing(peer) === undefined ? STRANGERS : peer
    await checkRoom(messages, { direction: 'in', account }, manifests !== undefined)

    const id = timeOrderedId(core.random, work.now)
    const from = { peer, messageId, account, holder: messageKey(id) }
    const files = manifests === undefined ? [] : await attachments.expect(work, manifests, from)
    const isPushed = files.length > 0 && (meta as { x_push?: unknown }).x_push === true
    const isWhole = files.length === 0 || (await attachments.areHere(files, work))
    insert(work, {
      id,
      direction: 'in',
      peer,
      messageId,
      state: isWhole ? 'received' : 'receiving',
      createdAtMs: work.now,
      contentType,
      body,
      signed: { meta, auth },
      files,
      isPushed,
      account,
    })
    const seen: Seen = { message_id: messageId, accepted_at: timestamp(work.now) }
    if (isPushed) seen.x_push = true
    work.keep(seenKey(peer, messageId), { meaning, seen }, core.settings.limits.retention)
    work.audit('message.received', { message: id, peer, contentType, files: files.length, ...factsOf(proof) })
    return seen
  },
  async answer({ envelope: { meta } }, seen) {
    // The gate compares only bodies, and would acknowledge a second message that says the same as the first.
    if (seen.message_id !== meta.message_id) throw reused('operation_id')
    const { operation_id, target } = meta
    return JSON.stringify({ accepted: true, ...seen, operation_id, target_did: target?.did })
  },
})
