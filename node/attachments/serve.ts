// The requests that carry bytes. Each shows a token from attachment.create_slot or attachment.get_download_ticket.
import { messageOf, Refusal, type RefusalCode } from '../../did/refusal.ts'
import { attachmentFault, OCTETS } from '../../protocol/attachment.ts'
import { toRpcError } from '../../protocol/errors.ts'
import { type ServeTransfer, TRANSFER_PATH, type TransferAnswer } from '../core/transfer.ts'
import type { Lent } from './attachments.ts'
import { type Files, refuseBlocked } from './files.ts'
import type { Pass } from './passes.ts'
import { Places } from './places.ts'
import { Watchdog } from './watchdog.ts'

type Asked = Parameters<ServeTransfer>[0]

const STATUSES: Partial<Record<RefusalCode, number>> = {
  invalid_input: 400,
  unauthorized: 401,
  expired: 401,
  not_found: 404,
  conflict: 409,
  gone: 410,
  digest_mismatch: 422,
  rate_limited: 429,
  internal: 500,
  unavailable: 503,
  unreachable: 503,
}

const HEADERS = { 'x-content-type-options': 'nosniff', 'cache-control': 'no-store' }

export function serveFiles(files: Files): ServeTransfer {
  const { core } = files
  const places = new Places(core)
  return async (asked) => {
    let dog: Watchdog | undefined
    try {
      await core.replicas.sync()
      const pass = await readPass(files, asked)
      dog = new Watchdog(core, asked.signal)
      places.take(pass.peer, dog.signal)
      return await (asked.method === 'GET' ? send : receive)(files, pass, asked, dog)
    } catch (error) {
      dog?.end()
      if (error instanceof Refusal) return refuse(error)
      if (!core.jobs.signal.aborted)
        core.log.error('transfer.failed', { reason: (error as Error).stack ?? messageOf(error) })
      return refuse(new Refusal('internal', 'the node failed; its log says why'))
    }
  }
}

async function readPass(files: Files, { method, path, headers }: Asked): Promise<Pass> {
  const token = /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1] ?? ''
  const pass = files.passes.read(token, method === 'GET' ? 'get' : 'put')
  if (pass === undefined || !(await files.passes.spend(pass)))
    throw attachmentFault(
      'download_ticket_invalid',
      'the token is missing, unknown or spent; ask for a new one',
    )
  if (pass.untilMs <= files.core.clock.now())
    throw attachmentFault(
      method === 'GET' ? 'ticket_expired' : 'slot_expired',
      'the token has expired; ask for a new one',
    )
  if (!path.endsWith(TRANSFER_PATH + pass.id))
    throw attachmentFault('ticket_binding_mismatch', 'the token is for another file')
  refuseBlocked(files, pass.peer)
  return pass
}

async function receive(
  files: Files,
  { id, peer }: Pass,
  { headers, body }: Asked,
  dog: Watchdog,
): Promise<TransferAnswer> {
  const { book, arrivals } = files
  const range = headers['content-range']
  const start = range === undefined ? 0 : Number(/^bytes (\d{1,15})-\d{1,15}\/\d{1,15}$/.exec(range)?.[1])
  if (Number.isNaN(start))
    throw new Refusal('invalid_input', 'Content-Range must read bytes <first>-<last>/<size>')
  async function* chunks(): AsyncGenerator<Uint8Array> {
    for await (const chunk of dog.watch(body)) {
      refuseBlocked(files, peer)
      yield chunk
    }
  }
  await arrivals.take(id, dog, true, async () => ({ start, chunks: chunks() }))
  dog.end()
  // A file that is gone may have come whole, and been used and released at once. The commit will say.
  const { error } = (await book.find(id)) ?? {}
  if (error !== undefined) throw attachmentFault('object_unavailable', error.message)
  return { status: 204, headers: HEADERS }
}

async function send(files: Files, pass: Pass, { headers }: Asked, dog: Watchdog): Promise<TransferAnswer> {
  const { id, peer, lender, claim = null } = pass
  const lend = lender === undefined ? undefined : files.lenders.get(lender)
  const { path, size, check } = await (lend === undefined ? lendOwn(files, id) : lend(peer, claim))
  if ((await files.core.blobs.lengthAt(path)) !== size)
    throw attachmentFault('object_unavailable', 'the sender has lost the file')
  const [, first, last] = /^bytes=(\d{1,15})-(\d{1,15})?$/.exec(headers.range ?? '') ?? []
  const [start, end] = [Number(first ?? 0), Math.min(size, Number(last ?? size) + 1)]
  if (first !== undefined && start >= end) {
    dog.end()
    return { status: 416, headers: { ...HEADERS, 'content-range': `bytes */${size}`, 'content-length': '0' } }
  }
  async function* body(): AsyncGenerator<Uint8Array> {
    let at = start
    try {
      for await (const chunk of files.core.blobs.readRange(path, start, end, dog.signal)) {
        // What ends the right to a file also ends a download that has begun.
        refuseBlocked(files, peer)
        await check()
        files.sent.set(id, (at += chunk.length))
        yield chunk
        dog.moved()
      }
      if (at < end) throw new Error('the file has become shorter')
    } finally {
      dog.end()
    }
  }
  const own = {
    ...HEADERS,
    'content-type': OCTETS,
    'content-length': String(end - start),
    'accept-ranges': 'bytes',
  }
  if (first === undefined) return { status: 200, headers: own, body: body() }
  return {
    status: 206,
    headers: { ...own, 'content-range': `bytes ${start}-${end - 1}/${size}` },
    body: body(),
  }
}

async function lendOwn({ book, shelf }: Files, id: string): Promise<Lent> {
  const check = async (): Promise<number> => {
    const row = await book.find(id)
    if (row?.state !== 'here') throw attachmentFault('object_unavailable', 'the file is no longer kept')
    return row.size
  }
  return { path: shelf.pathOf(id), size: await check(), check }
}

function refuse(refusal: Refusal): TransferAnswer {
  const text = Buffer.from(JSON.stringify({ error: toRpcError(refusal) }))
  const status = STATUSES[refusal.code] ?? 403
  const headers: Record<string, string> = {
    ...HEADERS,
    'content-type': 'application/json',
    'content-length': String(text.length),
  }
  if (status === 401) headers['www-authenticate'] = 'Bearer'
  if (refusal.retryAfterMs !== undefined)
    headers['retry-after'] = String(Math.ceil(refusal.retryAfterMs / 1000))
  async function* body(): AsyncGenerator<Uint8Array> {
    yield text
  }
  return { status, headers, body: body() }
}
