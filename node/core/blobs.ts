import { createHash } from 'node:crypto'
import { rmSync } from 'node:fs'
import { mkdir, open, rename, rm, statfs } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { formatSize } from '../../config/units.ts'
import { codeOf, Refusal } from '../../did/refusal.ts'
import type { World } from './core.ts'
import { randomHex } from './world.ts'

export interface BlobInfo {
  digest: string
  size: number
}

/** Bytes that are on disk, and in no namespace yet. */
export interface Received extends BlobInfo {
  keep(namespace: string): Promise<void>
  /** Does nothing once they are kept. */
  discard(): Promise<void>
}

const PREFIX = 'sha-256:'
const ROOM_STEP_BYTES = 4 * 2 ** 20

/** Large bytes in files named by their digest, a folder for each namespace. Their users say which are still needed. */
export class Blobs {
  readonly #world: Pick<World, 'home' | 'settings' | 'random'>
  readonly #partial: string

  constructor(world: Pick<World, 'home' | 'settings' | 'random'>) {
    this.#world = world
    this.#partial = join(world.home.blobs, '.partial')
  }

  /** Removes what uploads had written when the node last ended. */
  clearPartial(): void {
    rmSync(this.#partial, { recursive: true, force: true })
  }

  checkSize(size: number): void {
    const { artifact } = this.#world.settings.limits
    if (size <= artifact) return
    throw new Refusal('too_large', `the artifact is larger than ${formatSize(artifact)} (limits.artifact)`, {
      hint: 'Send a smaller file, or raise the limit.',
    })
  }

  async receive(chunks: AsyncIterable<Uint8Array>): Promise<Received> {
    const path = join(this.#partial, randomHex(this.#world.random, 16))
    const discard = (): Promise<void> => rm(path, { force: true })
    try {
      await mkdir(this.#partial, { recursive: true, mode: 0o700 })
      const { digest, size } = await this.#write(path, chunks)
      return { digest, size, discard, keep: (namespace) => this.#keep(path, this.#pathOf(namespace, digest)) }
    } catch (error) {
      await discard()
      throw codeOf(error) === 'ENOSPC' ? this.#noRoom() : error
    }
  }

  /** The last chunk is given only once the digest is known to match, so nobody gets the whole of a damaged file. */
  async *read(namespace: string, digest: string): AsyncGenerator<Uint8Array> {
    const file = await open(this.#pathOf(namespace, digest)).catch((error: unknown) => {
      throw codeOf(error) === 'ENOENT' ? damaged('not_found', digest, 'is missing') : error
    })
    try {
      const hash = createHash('sha256')
      let held: Buffer | undefined
      for await (const chunk of file.createReadStream({ autoClose: false })) {
        if (held !== undefined) yield held
        hash.update((held = chunk as Buffer))
      }
      if (PREFIX + hash.digest('base64url') !== digest)
        throw damaged('internal', digest, 'no longer matches it')
      if (held !== undefined) yield held
    } finally {
      await file.close()
    }
  }

  async erase(namespace: string, digest: string): Promise<void> {
    const path = this.#pathOf(namespace, digest)
    await rm(path, { force: true })
    await syncFolder(dirname(path)).catch((error: unknown) => {
      if (codeOf(error) !== 'ENOENT') throw error
    })
  }

  async #write(path: string, chunks: AsyncIterable<Uint8Array>): Promise<BlobInfo> {
    const file = await open(path, 'wx', 0o600)
    try {
      const hash = createHash('sha256')
      let size = 0
      let checkedTo = 0
      for await (const chunk of chunks) {
        this.checkSize((size += chunk.length))
        if (size > checkedTo) {
          const { bavail, bsize } = await statfs(this.#partial)
          if (bavail * bsize - chunk.length < this.#world.settings.limits.freeSpace) throw this.#noRoom()
          checkedTo = size + ROOM_STEP_BYTES
        }
        hash.update(chunk)
        await file.appendFile(chunk)
      }
      await file.sync()
      return { digest: PREFIX + hash.digest('base64url'), size }
    } finally {
      await file.close()
    }
  }

  async #keep(from: string, to: string): Promise<void> {
    const { home } = this.#world
    const isNew = (await mkdir(dirname(to), { recursive: true, mode: 0o700 })) !== undefined
    await rename(from, to)
    for (const folder of isNew ? [dirname(to), home.blobs, home.path] : [dirname(to)])
      await syncFolder(folder)
  }

  /** Names are in hex, since some file systems take upper and lower case for the same. */
  #pathOf(namespace: string, digest: string): string {
    const name = Buffer.from(digest.slice(PREFIX.length), 'base64url').toString('hex')
    if (namespace === '' || name.length !== 64)
      throw new Error('a blob needs a namespace and a SHA-256 digest')
    return join(this.#world.home.blobs, Buffer.from(namespace).toString('hex'), name)
  }

  #noRoom(): Refusal {
    const { home, settings } = this.#world
    const floor = formatSize(settings.limits.freeSpace)
    return new Refusal('unavailable', `the artifact would leave less than ${floor} free (limits.freeSpace)`, {
      hint: `Free some space under ${home.path}.`,
    })
  }
}

function damaged(code: 'not_found' | 'internal', digest: string, how: string): Refusal {
  return new Refusal(code, `the file of ${digest} ${how}`, {
    hint: 'Add the same file again with "anp-node artifact add", which replaces it.',
  })
}

async function syncFolder(path: string): Promise<void> {
  if (process.platform === 'win32') return
  const folder = await open(path)
  await folder.sync().finally(() => folder.close())
}
