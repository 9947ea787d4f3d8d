import { mkdir, open, readdir, rename, rm, stat } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { codeOf } from '../../../did/refusal.ts'
import { onDisk, readRange, syncFolder } from '../disk.ts'
import type { Bucket, Kept } from './bucket.ts'

const unlessMissing = (error: unknown): undefined => {
  if (codeOf(error) !== 'ENOENT') throw error
}

/** The blobs of a home. Names that begin with a dot are its scratch. */
export class FolderBucket implements Bucket {
  readonly #folder: string

  constructor(folder: string) {
    this.#folder = folder
  }

  async put(name: string, _size: number, chunks: AsyncIterable<Uint8Array>): Promise<void> {
    const [path, partial] = [join(this.#folder, name), join(this.#folder, '.copying')]
    await mkdir(dirname(path), { recursive: true, mode: 0o700 })
    const file = await open(partial, 'w', 0o600)
    try {
      for await (const chunk of chunks) await file.appendFile(chunk)
      await file.sync()
    } finally {
      await file.close()
    }
    await rename(partial, path)
    for (const folder of [dirname(path), this.#folder, dirname(this.#folder)]) await syncFolder(folder)
  }

  read(name: string, start: number, end: number, signal?: AbortSignal): AsyncGenerator<Uint8Array> {
    return readRange(join(this.#folder, name), start, end, signal)
  }

  sizeOf(name: string): Promise<number | undefined> {
    return onDisk(stat(join(this.#folder, name))).then(({ size }) => size, unlessMissing)
  }

  async *list(prefix: string): AsyncGenerator<Kept> {
    const all =
      (await onDisk(readdir(join(this.#folder, prefix), { withFileTypes: true })).catch(unlessMissing)) ?? []
    const names = all
      .map((one) => one.name + (one.isDirectory() ? '/' : ''))
      .filter((one) => !one.startsWith('.'))
    for (const name of names.sort().map((one) => prefix + one)) {
      if (name.endsWith('/')) yield* this.list(name)
      else {
        const size = await this.sizeOf(name)
        if (size !== undefined) yield { name, size }
      }
    }
  }

  async remove(name: string): Promise<void> {
    const path = join(this.#folder, name)
    await onDisk(rm(path, { force: true }))
    await syncFolder(dirname(path)).catch(unlessMissing)
  }
}
