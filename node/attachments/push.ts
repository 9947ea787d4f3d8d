import type { z } from 'zod'
import { Refusal } from '../../did/refusal.ts'
import { Slot, toWireDigest } from '../../protocol/attachment.ts'
import { SECURITY_PROFILE } from '../../protocol/envelope.ts'
import { readShape } from '../../protocol/shape.ts'
import type { Exchange, OwnFile } from './attachments.ts'
import type { Files } from './files.ts'
import { callService, persist, refusalOf } from './persist.ts'
import { Watchdog } from './watchdog.ts'

// A file goes in pieces that each take a few seconds, since servers limit a request's time and proxies its size.
const PIECE_MS = 5000
const FIRST_PIECE_BYTES = 2 ** 20
const MIN_PIECE_BYTES = 2 ** 16
const MAX_PIECE_BYTES = 2 ** 28
const MAX_GROWTH = 8

interface Pace {
  bytes: number
  maxBytes: number
}

export async function pushFile(
  files: Files,
  file: OwnFile,
  to: Exchange,
  signal: AbortSignal,
): Promise<void> {
  const { id, size, digest, path } = file
  const { peer, messageId } = to
  const pace: Pace = { bytes: FIRST_PIECE_BYTES, maxBytes: MAX_PIECE_BYTES }
  const named = { attachment_id: id, object_encryption_mode: 'none' }
  let isNews = false
  await persist(files, { id, peer, signal }, async (reached) => {
    if (files.peers.isBlocked(peer)) throw new Refusal('forbidden', `${peer} is blocked`)
    const answer = await callService(files, peer, 'create_slot', {
      ...named,
      intended_message_security_profile: SECURITY_PROFILE,
      expected_size: String(size),
      x_message_id: messageId,
    })
    const slot = readShape(Slot, answer, 'the slot', 'invalid_output')
    const { slot_id, commit_token } = slot
    let offset = Math.min(Number(slot.x_offset), size)
    files.sent.set(id, offset)
    if (slot.x_committed) return
    isNews = true
    if ((await files.core.blobs.lengthAt(path)) !== size) {
      await callService(files, peer, 'abort_object', { attachment_id: id, slot_id })
      throw new Refusal('gone', `the file of ${digest} is missing from this node`, { hint: 'Send it again.' })
    }
    // Even when the receiver has every byte, a request is what makes it check them.
    do {
      reached(offset)
      offset = await putPiece(files, { file, peer, slot, pace, offset, signal })
    } while (offset < size)
    const body = { ...named, slot_id, commit_token, size: String(size), digest: toWireDigest(digest) }
    await callService(files, peer, 'commit_object', body)
  })
  if (isNews)
    await files.core.transact((work) => work.audit('attachment.sent', { attachment: id, peer, size }))
}

interface Put {
  file: OwnFile
  peer: string
  slot: z.output<typeof Slot>
  pace: Pace
  offset: number
  signal: AbortSignal
}

/** Gives the offset of the next piece. */
async function putPiece(files: Files, { file, peer, slot, pace, offset, signal }: Put): Promise<number> {
  const { core, sent } = files
  const { id, path, size } = file
  const start = Math.max(0, Math.min(offset, size - 1))
  const end = Math.min(start + pace.bytes, size)
  const headers: Record<string, string> = {
    ...slot.upload_headers,
    'content-type': 'application/octet-stream',
    'content-length': String(end - start),
  }
  if (end - start < size) headers['content-range'] = `bytes ${start}-${end - 1}/${size}`
  const dog = new Watchdog(core, signal)
  async function* read(): AsyncGenerator<Uint8Array> {
    let at = start
    for await (const chunk of files.core.blobs.readRange(path, start, end, dog.signal)) {
      yield chunk
      dog.moved()
      sent.set(id, (at += chunk.length))
    }
  }
  const startedAtMs = core.clock.monotonic()
  const { bytes } = pace
  // Unless it gets through, the next piece is smaller.
  pace.bytes = Math.max(MIN_PIECE_BYTES, Math.floor((end - start) / 2))
  try {
    const body = { [Symbol.asyncIterator]: read }
    const transfer = { method: 'PUT' as const, uri: slot.upload_uri, headers, body, signal: dog.signal }
    const answer = await dog.race(core.wire.transfer(peer, transfer))
    if (answer.status === 413) pace.maxBytes = pace.bytes
    if (answer.status < 200 || answer.status > 299) throw await refusalOf(peer, answer, dog)
    // An answer that is left unread costs the connection.
    if (answer.status === 204) for await (const _chunk of dog.watch(answer.body)) break
  } finally {
    dog.end()
  }
  const growth = Math.min(MAX_GROWTH, PIECE_MS / (core.clock.monotonic() - startedAtMs))
  pace.bytes = Math.max(MIN_PIECE_BYTES, Math.min(pace.maxBytes, Math.floor(bytes * growth)))
  return end
}
