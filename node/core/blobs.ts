import { rmSync } from 'node:fs'
import { link, rename, rm } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { formatSize } from '../../config/units.ts'
import { codeOf, Refusal } from '../../did/refusal.ts'
import type { World } from './core.ts'
import { GrowingFile, makeFolder, onDisk, readChecked, readRange, syncFolder } from './disk.ts'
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
      hint: "That limit is this node's. Raise it to keep or fetch an artifact of this size.",
    })
  }

  receive(chunks: AsyncIterable<Uint8Array>): Promise<Received> {
    return this.#stage((path) => this.#write(path, this.#bounded(chunks)))
  }

  /** Takes a file of this home that is checked and synced already, without copying it. */
  adopt(from: string, info: BlobInfo): Promise<Received> {
    return this.#stage(async (path) => {
      await makeFolder(this.#world, this.#partial)
      // Some file systems have no hard links.
      return onDisk(link(from, path)).then(
        () => info,
        () => this.#write(path, readRange(from, 0, info.size)),
      )
    })
  }

  read(namespace: string, digest: string): AsyncGenerator<Uint8Array> {
    return readChecked(this.pathOf(namespace, digest), digest, (code, how) => damaged(code, digest, how))
  }

  async erase(namespace: string, digest: string): Promise<void> {
    const path = this.pathOf(namespace, digest)
    await onDisk(rm(path, { force: true }))
    await syncFolder(dirname(path)).catch((error: unknown) => {
      if (codeOf(error) !== 'ENOENT') throw error
    })
  }

  async #stage(fill: (path: string) => Promise<BlobInfo>): Promise<Received> {
    const path = join(this.#partial, randomHex(this.#world.random, 16))
    const discard = (): Promise<void> => onDisk(rm(path, { force: true }))
    try {
      const { digest, size } = await fill(path)
      return { digest, size, discard, keep: (namespace) => this.#keep(path, this.pathOf(namespace, digest)) }
    } catch (error) {
      await discard()
      throw error
    }
  }

  async #write(path: string, chunks: AsyncIterable<Uint8Array>): Promise<BlobInfo> {
    const file = new GrowingFile(this.#world, path)
    await file.append(chunks)
    await file.sync()
    return file
  }

  async *#bounded(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    let size = 0
    for await (const chunk of chunks) {
      this.checkSize((size += chunk.length))
      yield chunk
    }
  }

  async #keep(from: string, to: string): Promise<void> {
    await makeFolder(this.#world, dirname(to))
    await onDisk(rename(from, to))
    await syncFolder(dirname(to))
  }

  /** Names are in hex, since some file systems take upper and lower case for the same. */
  pathOf(namespace: string, digest: string): string {
    const name = Buffer.from(digest.slice(PREFIX.length), 'base64url').toString('hex')
    if (namespace === '' || name.length !== 64)
      throw new Error('a blob needs a namespace and a SHA-256 digest')
    return join(this.#world.home.blobs, Buffer.from(namespace).toString('hex'), name)
  }
}

function damaged(code: 'not_found' | 'internal', digest: string, how: string): Refusal {
  return new Refusal(code, `the file of ${digest} ${how}`, {
    hint: 'Add the same file again with "anp-node artifact add", which replaces it.',
  })
}
