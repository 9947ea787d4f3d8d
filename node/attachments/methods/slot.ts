// The methods by which a peer pushes a file. A slot is the place that `expect` made, so they store nothing new.
import type { JsonObject } from '../../../did/json.ts'
import type { Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import {
  AbortBody,
  ATTACHMENT_PROFILE,
  attachmentFault,
  CommitBody,
  fromWireDigest,
  SlotBody,
} from '../../../protocol/attachment.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import { defineMethod } from '../../core/gate/method.ts'
import { type Files, refuseBlocked, uriOf } from '../files.ts'
import type { Row } from '../rows.ts'

const SERVICE = { profile: ATTACHMENT_PROFILE, isForService: true }

const noSlot = (): Refusal =>
  attachmentFault(
    'slot_not_found',
    'this node awaits no such file from the caller; send its task or message first',
  )

function refuseFailed(row: Row | undefined): void {
  if (row?.error === undefined) return
  const { code, message } = row.error
  throw attachmentFault(
    code === 'digest_mismatch' ? code : code === 'expired' ? 'slot_expired' : 'object_unavailable',
    message,
  )
}

export const createSlot = defineMethod({
  ...SERVICE,
  name: 'attachment.create_slot',
  input: SlotBody,
  changesState: false,
  async handle({ caller, input }, work, files: Files): Promise<JsonObject> {
    const { core, book, passes, arrivals } = files
    const { attachment_id, expected_size, x_message_id: messageId = '' } = input
    const peer = caller.did
    refuseBlocked(files, peer)
    const found = await book.findFrom(work, { peer, messageId }, attachment_id)
    if (found === undefined) throw noSlot()
    const { id, row } = found
    refuseFailed(row)
    if (row !== undefined && expected_size !== undefined && Number(expected_size) !== row.size)
      throw new WireRefusal('invalid_input', 'expected_size is not the size that the manifest gave')
    const isAwaited = row?.state === 'waiting'
    const { token, untilMs } = passes.issue({ use: 'put', id, peer })
    const claim = { messageId }
    return {
      attachment_id,
      slot_id: id,
      upload_uri: uriOf(core, id),
      upload_headers: { authorization: `Bearer ${token}` },
      object_uri: uriOf(core, id),
      commit_token: passes.issue({ use: 'commit', id, peer, claim }).token,
      expires_at: timestamp(untilMs),
      x_offset: isAwaited
        ? String(await arrivals.offsetOf(id, row))
        : String(row?.size ?? expected_size ?? 0),
      x_committed: !isAwaited,
    }
  },
})

/** The last byte's arrival checked and stored the file. This says so, in an answer that the gate vouches for. */
export const commitObject = defineMethod({
  ...SERVICE,
  name: 'attachment.commit_object',
  input: CommitBody,
  changesState: false,
  async handle({ caller, input }, work, files: Files): Promise<JsonObject> {
    const { core, book, passes } = files
    const { attachment_id, slot_id: id } = input
    const peer = caller.did
    refuseBlocked(files, peer)
    const pass = passes.read(input.commit_token, 'commit')
    const again = { retryable: true }
    if (pass?.id !== id || !core.lineage.leadsTo(pass.peer, peer))
      throw attachmentFault(
        'commit_token_invalid',
        'the token is not of this slot; ask for the slot again',
        again,
      )
    if (pass.untilMs <= work.now)
      throw attachmentFault('slot_expired', 'the slot has expired; ask for it again', again)
    const { messageId } = pass.claim as { messageId: string }
    const found = await book.findFrom(work, { peer, messageId }, attachment_id)
    if (found?.id !== id) throw noSlot()
    const { row } = found
    refuseFailed(row)
    if (row !== undefined && (row.digest !== fromWireDigest(input.digest) || row.size !== Number(input.size)))
      throw attachmentFault('digest_mismatch', 'the size or digest is not what the manifest gave')
    if (row?.state === 'waiting')
      throw attachmentFault('object_unavailable', 'the file has not all come', again)
    return { committed: true, attachment_id, object_uri: uriOf(core, id), committed_at: timestamp(work.now) }
  },
})

export const abortObject = defineMethod({
  ...SERVICE,
  name: 'attachment.abort_object',
  input: AbortBody,
  changesState: true,
  async handle(call, work, { core, book }: Files): Promise<JsonObject> {
    const { attachment_id, slot_id: id } = call.input
    const { from, state } = (await book.find(id, work)) ?? {}
    if (from?.attachmentId !== attachment_id || !core.lineage.leadsTo(from.peer, call.caller.did))
      throw noSlot()
    if (state === 'here') throw new WireRefusal('conflict', 'the file has come whole already')
    await book.settle(work, id, { code: 'gone', message: 'the sender gave the file up' })
    call.brief = true
    return { aborted: true, attachment_id, aborted_at: timestamp(work.now) }
  },
})
