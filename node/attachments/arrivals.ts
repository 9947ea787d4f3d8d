import { Refusal } from '../../did/refusal.ts'
import { attachmentFault } from '../../protocol/attachment.ts'
import type { Core } from '../core/core.ts'
import { GrowingFile } from '../core/disk.ts'
import type { Book } from './book.ts'
import { ROW_PREFIX, type Row } from './rows.ts'
import type { Shelf } from './shelf.ts'
import type { Watchdog } from './watchdog.ts'

/** Bytes of a file from `start` on. */
export interface Piece {
  start: number
  chunks: AsyncIterable<Uint8Array>
}

interface Part {
  file: GrowingFile
  /** Whether it began with bytes that this process did not write. After a power cut, those may be wrong. */
  isInherited: boolean
  turn?: { isPushed: boolean; dog: Watchdog; done: Promise<unknown> } | undefined
}

/** The one way in for a peer's bytes, whether they are pushed or fetched. */
export class Arrivals {
  readonly #core: Core
  readonly #book: Book
  readonly #shelf: Shelf
  /** Kept between goes, so that resuming need not read the file again. */
  readonly #parts = new Map<string, Part>()

  constructor(core: Core, book: Book, shelf: Shelf) {
    this.#core = core
    this.#book = book
    this.#shelf = shelf
    core.store.watch(ROW_PREFIX, (key, value) => {
      const id = key.slice(ROW_PREFIX.length)
      const part = this.#parts.get(id)
      if (part === undefined || (value !== undefined && (JSON.parse(value) as Row).state === 'waiting'))
        return
      this.#parts.delete(id)
      part.turn?.dog.end('the file is no longer awaited')
      if (shelf.pieces !== undefined) core.jobs.run('attachments', () => this.#tidy(id, part))
    })
  }

  /** How many bytes of an awaited file are there to resume from. */
  async offsetOf(id: string, { size }: Row): Promise<number> {
    return Math.min(size, await this.#shelf.arrivedOf(id))
  }

  /**
   * Adds a piece, which `open` gives for the offset reached, and settles the file if that completes it. One go writes
   * at a time. A push takes the place of an earlier one, whose connection its sender must have lost.
   */
  async take(
    id: string,
    dog: Watchdog,
    isPushed: boolean,
    open: (offset: number) => Promise<Piece>,
  ): Promise<void> {
    const part = this.#parts.get(id) ?? {
      file: new GrowingFile(this.#core, this.#shelf.pathOf(id)),
      isInherited: false,
    }
    this.#parts.set(id, part)
    while (part.turn !== undefined) {
      if (!isPushed || !part.turn.isPushed)
        throw new Refusal('unavailable', 'the file is already on its way', { retryAfterMs: 2000 })
      part.turn.dog.end()
      await part.turn.done
    }
    const writing = this.#shelf.writing(id, () => this.#write(id, part, dog, open))
    const done = writing.catch(() => {}).then(() => (part.turn = undefined))
    part.turn = { isPushed, dog, done }
    await done
    return writing
  }

  /** Removes what this replica had of a file that is settled, and any piece that it shared too late for the erasing. */
  async #tidy(id: string, part: Part): Promise<void> {
    await part.turn?.done
    await this.#core.blobs.dropScratch(this.#shelf.pathOf(id))
    await this.#shelf.pieces?.remove(id)
    if ((await this.#book.find(id))?.state !== 'here') await this.#core.blobs.remove(this.#shelf.pathOf(id))
  }

  async #write(
    id: string,
    part: Part,
    dog: Watchdog,
    open: (offset: number) => Promise<Piece>,
  ): Promise<void> {
    const row = await this.#book.find(id)
    if (row?.state !== 'waiting') return void this.#parts.delete(id)
    const { file } = part
    await file.catchUp(row.size, () => {
      part.isInherited = true
      dog.moved()
    })
    const [{ pieces }, path] = [this.#shelf, this.#shelf.pathOf(id)]
    await pieces?.gather(id, file, () => dog.moved())
    let isTooLong = false
    if (file.size < row.size) {
      const { start, chunks } = await open(file.size)
      if (start > file.size) throw new Refusal('conflict', `the file has come only up to byte ${file.size}`)
      await file
        .append(within(chunks, file.size - start, row.size - start, () => (isTooLong = true)))
        .finally(() => file.size < row.size && pieces?.share(id, path, file.size))
      if (file.size < row.size && !isTooLong) return
    }
    const isRight = !isTooLong && file.digest === row.digest
    if (!isRight && part.isInherited) {
      await file.empty()
      part.isInherited = false
      throw new Refusal(
        'unavailable',
        'what had come before the node restarted was damaged, and must come again',
      )
    }
    // A file of no bytes has not been made yet.
    if (isRight && row.size === 0) await file.empty()
    if (isRight) await this.#core.blobs.secure(path, file)
    const message = isTooLong
      ? 'the file is longer than its manifest says'
      : 'the file does not match its digest'
    await this.#core.transact((work) =>
      this.#book.settle(work, id, isRight ? undefined : { code: 'digest_mismatch', message }),
    )
    if (!isRight) throw attachmentFault('digest_mismatch', message, { hint: 'Have it sent again.' })
  }
}

/** Leaves out what has come already, and stops at what should never come. */
async function* within(
  chunks: AsyncIterable<Uint8Array>,
  from: number,
  to: number,
  onExcess: () => void,
): AsyncGenerator<Uint8Array> {
  let at = 0
  for await (const chunk of chunks) {
    const skip = from - at
    at += chunk.length
    if (at > to) return onExcess()
    if (skip < chunk.length) yield skip > 0 ? chunk.subarray(skip) : chunk
  }
}
