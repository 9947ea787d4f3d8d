import type { Bucket, Kept } from '../core/buckets/bucket.ts'
import { type GrowingFile, readRange } from '../core/disk.ts'

type Piece = Kept & { start: number }

const prefixOf = (id: string): string => `pieces/${id}/`

/** The parts of files that are still coming, in a bucket. Behind a load balancer each part may reach another replica. */
export class Pieces {
  readonly #bucket: Bucket

  constructor(bucket: Bucket) {
    this.#bucket = bucket
  }

  async lengthOf(id: string): Promise<number> {
    const last = (await this.#run(id)).at(-1)
    return last === undefined ? 0 : last.start + last.size
  }

  /** Adds to this replica's file what came to others. */
  async gather(id: string, file: GrowingFile, onPiece: () => void): Promise<void> {
    for (const { name, start, size } of await this.#run(id)) {
      if (start + size <= file.size) continue
      await file.append(this.#bucket.read(name, file.size - start, size))
      onPiece()
    }
  }

  /** Gives the others what only this replica's file has. */
  async share(id: string, path: string, size: number): Promise<void> {
    const start = await this.lengthOf(id)
    if (start < size)
      await this.#bucket.put(
        prefixOf(id) + String(start).padStart(16, '0'),
        size - start,
        readRange(path, start, size),
      )
  }

  async remove(id: string): Promise<void> {
    for await (const { name } of this.#bucket.list(prefixOf(id))) await this.#bucket.remove(name)
  }

  /** Those that follow on from the start of the file with no gap. */
  async #run(id: string): Promise<Piece[]> {
    const run: Piece[] = []
    let end = 0
    for await (const kept of this.#bucket.list(prefixOf(id))) {
      const start = Number(kept.name.slice(prefixOf(id).length))
      if (start > end) break
      if (start + kept.size <= end) continue
      run.push({ ...kept, start })
      end = start + kept.size
    }
    return run
  }
}
