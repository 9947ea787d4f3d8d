import { HEADER_BYTES, type Header, putHeader } from './frames.ts'
import type { Pipe } from './pipe.ts'

const BATCH_BYTES = 256 * 1024

export interface Frame extends Header {
  text: string
}

/** Writes the frames of one turn of the event loop together, since each write costs more than a small frame. */
export class Batcher {
  /** How much waits to be written. */
  bytes = 0
  readonly #pipe: Pipe
  readonly #onWritten: () => void
  readonly #queue = new Set<Frame>()
  #isWriting = false

  constructor(pipe: Pipe, onWritten: () => void = () => {}) {
    this.#pipe = pipe
    this.#onWritten = onWritten
  }

  add(frame: Frame): void {
    this.#queue.add(frame)
    this.bytes += frame.length
    if (this.#isWriting) return
    this.#isWriting = true
    setImmediate(() => void this.#flush().catch((error: unknown) => this.#pipe.abort(error)))
  }

  /** Whether the frame was still waiting, and so will never leave. */
  withdraw(frame: Frame): boolean {
    const wasWaiting = this.#queue.delete(frame)
    if (wasWaiting) this.bytes -= frame.length
    return wasWaiting
  }

  async #flush(): Promise<void> {
    while (this.#queue.size > 0 && !this.#pipe.signal.aborted) {
      const frames: Frame[] = []
      let size = 0
      for (const frame of this.#queue) {
        this.withdraw(frame)
        frames.push(frame)
        size += HEADER_BYTES + frame.length
        if (size >= BATCH_BYTES) break
      }
      const batch = Buffer.allocUnsafe(size)
      let at = 0
      for (const frame of frames) {
        at = putHeader(batch, at, frame)
        at += batch.write(frame.text, at)
      }
      await this.#pipe.write(batch)
      this.#onWritten()
    }
    this.#isWriting = false
  }
}
