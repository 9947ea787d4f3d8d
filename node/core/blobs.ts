import { rmSync } from 'node:fs'
import { link, rename, rm } from 'node:fs/promises'
import { dirname, join, relative, sep } from 'node:path'
import { formatSize } from '../../config/units.ts'
import { Refusal } from '../../did/refusal.ts'
import type { Bucket } from './buckets/bucket.ts'
import { FolderBucket } from './buckets/folder.ts'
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

type Surroundings = Pick<World, 'home' | 'settings' | 'random' | 'bucket'>

/**
 * Large bytes in files named by their digest, a folder for each namespace. Their users say which are still needed.
 * A file goes by its path under `root`. Where the bucket is not the home, it lies at that path only until it is whole.
 */
export class Blobs {
  readonly root: string
  /** The bucket, unless that is the home. */
  readonly remote: Bucket | undefined
  readonly #world: Surroundings
  readonly #partial: string

  constructor(world: Surroundings) {
    this.#world = world
    this.#partial = join(world.home.blobs, '.partial')
    this.remote = world.bucket instanceof FolderBucket ? undefined : world.bucket
    this.root = this.remote === undefined ? world.home.blobs : this.#partial
  }

  /** A file that is missing has no bytes. */
  async lengthAt(path: string): Promise<number> {
    return (await this.#world.bucket.sizeOf(this.#nameOf(path))) ?? 0
  }

  readRange(path: string, start: number, end: number, signal?: AbortSignal): AsyncGenerator<Uint8Array> {
    return this.#world.bucket.read(this.#nameOf(path), start, end, signal)
  }

  readWhole(path: string): AsyncGenerator<Uint8Array> {
    return this.readRange(path, 0, Number.POSITIVE_INFINITY)
  }

  /** Once it resolves, a file that has been written at its path outlasts a power cut, and every replica has it. */
  async secure(path: string, file: GrowingFile): Promise<void> {
    if (this.remote === undefined) return file.sync()
    await this.remote.put(this.#nameOf(path), file.size, readRange(path, 0, file.size))
    await this.dropScratch(path)
  }

  async dropScratch(path: string): Promise<void> {
    if (this.remote !== undefined) await onDisk(rm(path, { force: true }))
  }

  async remove(path: string): Promise<void> {
    await this.dropScratch(path)
    await this.#world.bucket.remove(this.#nameOf(path))
  }

  #nameOf(path: string): string {
    return relative(this.root, path).replaceAll(sep, '/')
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
      const copy = (): Promise<BlobInfo> => this.#write(path, this.readRange(from, 0, info.size))
      // Some file systems have no hard links.
      return this.remote === undefined ? onDisk(link(from, path)).then(() => info, copy) : copy()
    })
  }

  read(namespace: string, digest: string): AsyncGenerator<Uint8Array> {
    return readChecked(this.readWhole(this.pathOf(namespace, digest)), digest, (code, how) =>
      damaged(code, digest, how),
    )
  }

  erase(namespace: string, digest: string): Promise<void> {
    return this.remove(this.pathOf(namespace, digest))
  }

  async #stage(fill: (path: string) => Promise<BlobInfo>): Promise<Received> {
    const path = join(this.#partial, randomHex(this.#world.random, 16))
    const discard = (): Promise<void> => onDisk(rm(path, { force: true }))
    try {
      const { digest, size } = await fill(path)
      return {
        digest,
        size,
        discard,
        keep: (namespace) => this.#keep(path, this.pathOf(namespace, digest), size),
      }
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

  async #keep(from: string, to: string, size: number): Promise<void> {
    if (this.remote !== undefined) return this.remote.put(this.#nameOf(to), size, readRange(from, 0, size))
    await makeFolder(this.#world, dirname(to))
    await onDisk(rename(from, to))
    await syncFolder(dirname(to))
  }

  /** Names are in hex, since some file systems take upper and lower case for the same. */
  pathOf(namespace: string, digest: string): string {
    const name = Buffer.from(digest.slice(PREFIX.length), 'base64url').toString('hex')
    if (namespace === '' || name.length !== 64)
      throw new Error('a blob needs a namespace and a SHA-256 digest')
    return join(this.root, Buffer.from(namespace).toString('hex'), name)
  }
}

function damaged(code: 'not_found' | 'internal', digest: string, how: string): Refusal {
  return new Refusal(code, `the file of ${digest} ${how}`, {
    hint: 'Add the same file again with "anp-node artifact add", which replaces it.',
  })
}
