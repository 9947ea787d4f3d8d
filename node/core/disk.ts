// Reading and writing files that are too large to hold in memory.
import { createHash, type Hash } from 'node:crypto'
import { constants } from 'node:fs'
import { type FileHandle, mkdir, open, stat, statfs } from 'node:fs/promises'
import { dirname } from 'node:path'
import { formatSize } from '../../config/units.ts'
import { codeOf, Refusal } from '../../did/refusal.ts'
import type { World } from './core.ts'

const READ_BYTES = 2 ** 19
/** How far the network may run ahead of the disk. */
const QUEUE_BYTES = 2 ** 20
const QUEUE_CHUNKS = 512
const ROOM_STEP_BYTES = 4 * 2 ** 20
const SYNC_STEP_BYTES = 32 * 2 ** 20

let waits = 0

/** Whether anything is waiting for a file. A simulated clock stands still until it goes on. */
export const isOnDisk = (): boolean => waits > 0

export function onDisk<T>(call: Promise<T>): Promise<T> {
  waits++
  return call.finally(() => waits--)
}

/** A file that is missing has no bytes. */
function lengthAt(path: string): Promise<number> {
  return onDisk(stat(path)).then(
    ({ size }) => size,
    (error: unknown) => (codeOf(error) === 'ENOENT' ? 0 : Promise.reject(error)),
  )
}

const newHash = (): Hash => createHash('sha256')
const digestFrom = (hash: Hash): string => `sha-256:${hash.copy().digest('base64url')}`

/**
 * The bytes from `start` up to `end`, or fewer if the file is shorter. Each chunk is read while the last is used. The
 * signal closes the file even if the reader never comes back.
 */
export async function* readRange(
  path: string,
  start: number,
  end: number,
  signal?: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const file = await onDisk(open(path))
  const close = (): void => void file.close().catch(() => {})
  signal?.addEventListener('abort', close)
  const readAt = (at: number): Promise<Uint8Array> => {
    const buffer = Buffer.allocUnsafeSlow(Math.min(READ_BYTES, end - at))
    const read = onDisk(file.read(buffer, 0, buffer.length, at))
    const chunk = read.then(({ bytesRead }) => buffer.subarray(0, bytesRead))
    chunk.catch(() => {})
    return chunk
  }
  try {
    for (let at = start, chunk = await readAt(at); chunk.length > 0; ) {
      signal?.throwIfAborted()
      const next = readAt((at += chunk.length))
      yield chunk
      chunk = await next
    }
  } finally {
    signal?.removeEventListener('abort', close)
    await onDisk(file.close())
  }
}

/** The last chunk is given only once the digest is known to match, so nobody gets the whole of a damaged file. */
export async function* readChecked(
  chunks: AsyncIterable<Uint8Array>,
  digest: string,
  damaged: (code: 'not_found' | 'internal', how: string) => Refusal,
): AsyncGenerator<Uint8Array> {
  const hash = newHash()
  let held: Uint8Array | undefined
  try {
    for await (const chunk of chunks) {
      if (held !== undefined) yield held
      hash.update((held = chunk))
    }
  } catch (error) {
    throw codeOf(error) === 'ENOENT' ? damaged('not_found', 'is missing') : error
  }
  if (digestFrom(hash) !== digest) throw damaged('internal', 'no longer matches it')
  if (held !== undefined) yield held
}

type Place = Pick<World, 'home' | 'settings'>

export function noRoom({ home, settings }: Place): Refusal {
  const floor = formatSize(settings.limits.freeSpace)
  return new Refusal('unavailable', `the file would leave less than ${floor} free (limits.freeSpace)`, {
    hint: `Free some space under ${home.path}.`,
    retryAfterMs: 30_000,
    waitsAlone: true,
  })
}

/** A file that grows, perhaps in several goes, with the hash of what it holds. */
export class GrowingFile {
  /** How many bytes the hash has taken. */
  size = 0
  #hash = newHash()
  readonly #place: Place
  readonly #path: string

  constructor(place: Place, path: string) {
    this.#place = place
    this.#path = path
  }

  get digest(): string {
    return digestFrom(this.#hash)
  }

  /** Takes in what the file already holds, up to `maxBytes`. */
  async catchUp(maxBytes: number, onChunk: () => void): Promise<void> {
    const length = Math.min(maxBytes, await lengthAt(this.#path))
    // Writing on would leave a hole that the hash knows nothing of.
    if (length < this.size) this.#forget()
    if (length === this.size) return
    for await (const chunk of readRange(this.#path, this.size, length)) {
      this.#take(chunk)
      onChunk()
    }
  }

  /**
   * If the chunks break off, those that came are kept. If a write fails, all is forgotten until `catchUp`. A chunk is
   * written some time after it is taken, so its source must not fill it again.
   */
  async append(chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): Promise<void> {
    await this.#using(async (file) => {
      const writer = new Writer(this.#place, file, this.size)
      try {
        for await (const chunk of chunks) {
          const full = writer.add(chunk)
          this.#take(chunk)
          if (full !== undefined) await full
        }
      } finally {
        await writer.end().catch((error: unknown) => {
          this.#forget()
          throw error
        })
      }
    })
  }

  /** Once it resolves, the file and its name survive a power cut. */
  async sync(): Promise<void> {
    await this.#using((file) => onDisk(file.truncate(this.size).then(() => file.sync())))
    await syncFolder(dirname(this.#path))
  }

  async empty(): Promise<void> {
    this.#forget()
    await this.#using((file) => onDisk(file.truncate(0)))
  }

  #take(chunk: Uint8Array): void {
    this.#hash.update(chunk)
    this.size += chunk.length
  }

  #forget(): void {
    this.#hash = newHash()
    this.size = 0
  }

  async #using(use: (file: FileHandle) => Promise<void>): Promise<void> {
    try {
      await makeFolder(this.#place, dirname(this.#path))
      const file = await onDisk(open(this.#path, constants.O_WRONLY | constants.O_CREAT, 0o600))
      await use(file).finally(() => onDisk(file.close()))
    } catch (error) {
      throw codeOf(error) === 'ENOSPC' || codeOf(error) === 'EDQUOT' ? noRoom(this.#place) : error
    }
  }
}

/** Writes behind its caller, as many chunks at once as have come. */
class Writer {
  readonly #place: Place
  readonly #file: FileHandle
  #at: number
  #queue: Uint8Array[] = []
  #queuedBytes = 0
  #checkedTo = 0
  #syncedTo: number
  #writing: Promise<void> | undefined
  #syncing: Promise<void> | undefined
  #failure: { error: unknown } | undefined

  constructor(place: Place, file: FileHandle, at: number) {
    this.#place = place
    this.#file = file
    this.#at = this.#syncedTo = at
  }

  /** Gives a promise where the caller must wait before it adds more. */
  add(chunk: Uint8Array): Promise<void> | undefined {
    if (this.#failure !== undefined) throw this.#failure.error
    this.#queue.push(chunk)
    this.#queuedBytes += chunk.length
    this.#writing ??= onDisk(this.#drain())
    return this.#queuedBytes >= QUEUE_BYTES || this.#queue.length >= QUEUE_CHUNKS ? this.#writing : undefined
  }

  async end(): Promise<void> {
    await this.#writing
    await this.#syncing
    if (this.#failure !== undefined) throw this.#failure.error
  }

  async #drain(): Promise<void> {
    try {
      do await this.#write()
      while (this.#queue.length > 0)
    } catch (error) {
      this.#failure ??= { error }
    }
    this.#writing = undefined
  }

  async #write(): Promise<void> {
    const [chunks, bytes] = [this.#queue, this.#queuedBytes]
    this.#queue = []
    this.#queuedBytes = 0
    if (this.#at + bytes > this.#checkedTo) {
      const { bavail, bsize } = await statfs(this.#place.home.path)
      if (bavail * bsize - bytes < this.#place.settings.limits.freeSpace) throw noRoom(this.#place)
      this.#checkedTo = this.#at + bytes + ROOM_STEP_BYTES
    }
    const { bytesWritten } = await this.#file.writev(chunks, this.#at)
    if (bytesWritten < bytes) throw noRoom(this.#place)
    this.#at += bytes
    if (this.#at - this.#syncedTo < SYNC_STEP_BYTES || this.#syncing !== undefined) return
    // The disk then works while the network does, and the last sync has little left to wait for.
    this.#syncedTo = this.#at
    this.#syncing = onDisk(this.#file.datasync())
      .catch((error: unknown) => void (this.#failure ??= { error }))
      .finally(() => (this.#syncing = undefined))
  }
}

/** Makes a folder under the home's blobs, for good. */
export async function makeFolder({ home }: Pick<World, 'home'>, path: string): Promise<void> {
  if ((await onDisk(mkdir(path, { recursive: true, mode: 0o700 }))) === undefined) return
  for (const folder of [home.blobs, home.path]) await syncFolder(folder)
}

export async function syncFolder(path: string): Promise<void> {
  if (process.platform === 'win32') return
  await onDisk(open(path).then((folder) => folder.sync().finally(() => folder.close())))
}
