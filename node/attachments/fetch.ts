import type { Json } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { Ticket } from '../../protocol/attachment.ts'
import { SECURITY_PROFILE } from '../../protocol/envelope.ts'
import { WireRefusal } from '../../protocol/errors.ts'
import { readShape } from '../../protocol/shape.ts'
import type { Piece } from './arrivals.ts'
import type { Files } from './files.ts'
import { callService, persist, refusalOf } from './persist.ts'
import { type Row, rowKey } from './rows.ts'
import { Watchdog } from './watchdog.ts'

type From = NonNullable<Row['from']>

/** Downloads an expected file. It ends as soon as the file is settled, also if a push did that. */
export async function fetchFile(
  files: Files,
  id: string,
  signal: AbortSignal,
  askTicket?: () => Promise<Json>,
): Promise<void> {
  const { core, book } = files
  const over = new AbortController()
  const stop = (): void => over.abort()
  signal.addEventListener('abort', stop)
  const unwatch = core.store.watch(rowKey(id), (_key, value) => {
    if (value === undefined || (JSON.parse(value) as Row).state !== 'waiting') stop()
  })
  try {
    const row = await book.find(id)
    const from = row?.from
    if (row?.state === 'waiting' && from !== undefined && !signal.aborted) {
      const ask = askTicket ?? ((): Promise<Json> => askFor(files, from))
      await persist(
        files,
        { id, peer: from.peer, signal: over.signal, waitMs: row.waitMs, lane: row.account },
        async (reached) => {
          try {
            await download(files, id, from, over.signal, ask)
          } finally {
            reached(await files.arrivals.offsetOf(id, row))
          }
        },
      )
    }
  } catch (error) {
    // That the sender cannot be dialled settles nothing, since it may still push.
    if (error instanceof WireRefusal)
      await core.transact((work) => book.settle(work, id, { code: error.code, message: error.message }))
    if (!over.signal.aborted) throw error
  } finally {
    unwatch()
    signal.removeEventListener('abort', stop)
  }
  const row = await book.find(id)
  if (row?.state === 'here') return
  signal.throwIfAborted()
  const { code = 'gone', message = 'the file is no longer awaited' } = row?.error ?? {}
  throw new WireRefusal(code as Refusal['code'], message, { retryable: false })
}

function askFor(files: Files, { peer, messageId, attachmentId, uri }: From): Promise<Json> {
  const { did } = files.core.self
  return callService(files, peer, 'get_download_ticket', {
    attachment_id: attachmentId,
    object_uri: uri,
    requester_did: did,
    message_security_profile: SECURITY_PROFILE,
    message_id: messageId,
    message_target_did: did,
  })
}

async function download(
  files: Files,
  id: string,
  { peer, uri }: From,
  signal: AbortSignal,
  ask: () => Promise<Json>,
): Promise<void> {
  const { core, arrivals, book, peers } = files
  if (peers.isBlocked(peer)) throw new WireRefusal('forbidden', `${peer} is blocked`)
  const ticket = readShape(Ticket, await ask(), 'the ticket', 'invalid_output')
  const dog = new Watchdog(core, signal)
  const open = async (offset: number): Promise<Piece> => {
    const headers: Record<string, string> = { authorization: `Bearer ${ticket.download_ticket_b64u}` }
    if (offset > 0) headers.range = `bytes=${offset}-`
    const transfer = { method: 'GET' as const, uri: ticket.x_object_uri ?? uri, headers, signal: dog.signal }
    const answer = await dog.race(core.wire.transfer(peer, transfer))
    // A server that knows no ranges sends it all again.
    const start =
      answer.status === 200
        ? 0
        : Number(/^bytes (\d{1,15})-/.exec(answer.headers['content-range'] ?? '')?.[1])
    if ((answer.status !== 200 && answer.status !== 206) || !(start <= offset))
      throw await refusalOf(peer, answer, dog)
    return { start, chunks: dog.watch(answer.body) }
  }
  await arrivals.take(id, dog, false, open).finally(() => dog.end())
  if ((await book.find(id))?.state === 'waiting') throw new Refusal('unreachable', 'the file was cut short')
}
