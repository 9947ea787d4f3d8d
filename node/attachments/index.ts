import { LRUCache } from 'lru-cache'
import { type Manifest, toWireDigest } from '../../protocol/attachment.ts'
import type { Identity } from '../identity/index.ts'
import { Arrivals } from './arrivals.ts'
import { type Attachments, type FileProgress, type StoredFile } from './attachments.ts'
import { Book } from './book.ts'
import { fetchFile } from './fetch.ts'
import { type Files, uriOf } from './files.ts'
import { examineQuotas } from './findings.ts'
import { Lanes } from './lanes.ts'
import { abortObject, commitObject, createSlot } from './methods/slot.ts'
import { getDownloadTicket, ticketFor } from './methods/ticket.ts'
import { addRoutes } from './operations.ts'
import { Passes } from './passes.ts'
import { together } from './persist.ts'
import { pushFile } from './push.ts'
import { checkCanFit, costOf } from './quota.ts'
import { serveFiles } from './serve.ts'
import { Shelf } from './shelf.ts'
import { sweep } from './sweep.ts'

export * from './attachments.ts'

export { attachmentsOperations } from './operations.ts'

const RECENT = { maxSize: 10_000, sizeCalculation: (): number => 1 }

export async function addAttachments({ core, peers, examiners }: Identity): Promise<Attachments> {
  const book = new Book(core)
  const shelf = new Shelf(core, book)
  const files: Files = {
    core,
    peers,
    book,
    shelf,
    arrivals: new Arrivals(core, book, shelf),
    passes: new Passes(core),
    lanes: new Lanes(),
    lenders: new Map(),
    attempts: undefined,
    sent: new LRUCache(RECENT),
    troubles: new LRUCache(RECENT),
  }
  await files.passes.load()
  core.gate.add(createSlot, files)
  core.gate.add(commitObject, files)
  core.gate.add(abortObject, files)
  core.gate.add(getDownloadTicket, files)
  core.serveTransfer = serveFiles(files)
  core.retention.add((_cutoffMs, nowMs) => sweep(files, nowMs))
  addRoutes(files)
  examiners.push(() => examineQuotas(files))

  const manifestOf = ({ id, name, mediaType, size, digest }: StoredFile): Manifest => ({
    attachment_id: id,
    filename: name,
    mime_type: mediaType,
    size: String(size),
    digest: toWireDigest(digest),
    access_info: { object_uri: uriOf(core, id) },
    encryption_info: { mode: 'none' },
  })
  return {
    start: () => shelf.start(),
    receive: (bytes, options = {}) => shelf.receive(copied(bytes), options),
    claim: (work, inputs, by) => book.claim(work, inputs, by),
    async release(work, held) {
      for (const { id } of held) await book.release(work, id)
    },
    async discard(work, ids) {
      for (const id of ids) if ((await book.find(id, work))?.holds === 0) await book.release(work, id)
    },
    serveAttempts(attempts) {
      files.attempts = attempts
    },
    checkCanFit: (account, size) => checkCanFit(core, account, costOf([size])),
    async share(work, held, to) {
      for (const { id } of held) await book.share(work, id, to)
      return held.map(manifestOf)
    },
    async unshare(work, held, to) {
      for (const { id } of held) await book.unshare(work, id, to)
    },
    manifestOf,
    expect: (work, manifests, from) => book.expect(work, manifests, from),
    onSettled: book.onSettled,
    async areHere(held, work) {
      for (const { id } of held) if ((await book.find(id, work))?.state !== 'here') return false
      return true
    },
    push: (held, to, signal) =>
      together(files, held, signal, (file, each) =>
        pushFile(files, 'path' in file ? file : { ...file, path: shelf.pathOf(file.id) }, to, each),
      ),
    fetch: (held, signal, askTicket) =>
      together(files, held, signal, ({ id }, each) => fetchFile(files, id, each, askTicket)),
    progress: ({ id }) => progressOf(files, id),
    read: ({ id }) => shelf.read(id),
    copyTo: ({ id }, path) => shelf.copyTo(id, path),
    erased: ({ id }) => shelf.erased(id),
    pathOf: ({ id }) => shelf.pathOf(id),
    lenders: files.lenders,
    ticketFor: (pass) => ticketFor(files, pass),
  }
}

/** A handler may fill one buffer again and again, while the last chunk still waits to be written. */
async function* copied(chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  for await (const chunk of chunks) yield Buffer.from(chunk)
}

async function progressOf({ book, arrivals, sent, troubles }: Files, id: string): Promise<FileProgress> {
  const row = await book.find(id)
  if (row === undefined) return { state: 'gone', bytes: sent.get(id) ?? 0, error: troubles.get(id) }
  const { state, size, from, error = troubles.get(id) } = row
  if (from === undefined) return { state, bytes: sent.get(id) ?? 0, error }
  return state === 'here' ? { state, bytes: size } : { state, bytes: await arrivals.offsetOf(id, row), error }
}
