import type { Stream } from '@libp2p/interface'

/** More than this is not taken from the peer until some has been read. */
const HIGH_WATER_BYTES = 512 * 1024
/** With its yamux header, a piece fills two Noise messages exactly. Nothing of it is heard until all has come. */
const PIECE_BYTES = 2 * 65_519 - 12

/**
 * A stream that is read by asking and written by waiting, so that neither side can fill the other's memory.
 * libp2p's own iterators buffer all that arrives, and its `drain` comes before there is room.
 */
export class Pipe {
  readonly #stream: Stream
  readonly #stallMs: number
  readonly #chunks: Uint8Array[] = []
  readonly #broken = new AbortController()
  #buffered = 0
  #wakeReader: (() => void) | undefined
  #wakeWriter: (() => void) | undefined
  /** Aborts when the stream breaks, or ends with its connection. */
  readonly signal: AbortSignal = this.#broken.signal

  /** A write fails if the peer takes nothing for `stallMs`. */
  constructor(stream: Stream, stallMs: number) {
    this.#stream = stream
    this.#stallMs = stallMs
    stream.addEventListener('message', ({ data }) => {
      if (data instanceof Uint8Array) this.#chunks.push(data)
      else for (const chunk of data) this.#chunks.push(chunk)
      this.#buffered += data.byteLength
      // Later, since a stream that is paused while it resumes goes on granting its peer room.
      if (this.#buffered > HIGH_WATER_BYTES) queueMicrotask(() => this.#pauseIfFull())
      this.#wakeReader?.()
    })
    stream.addEventListener('idle', () => this.#wakeWriter?.())
    stream.addEventListener('end', () => this.#wakeReader?.())
    stream.addEventListener('close', ({ error }) => this.#onClose(error))
    if (stream.status !== 'open') this.#onClose(undefined)
  }

  /** What has come, up to `maxBytes`, or `undefined` at the end. With `withinMs` it waits no longer than that. */
  async readSome(maxBytes: number, withinMs?: number): Promise<Uint8Array | undefined> {
    while (this.#chunks.length === 0) {
      if (this.#stream.readStatus === 'paused') this.#stream.resume()
      if (this.#chunks.length > 0) break
      const { status, remoteWriteStatus, readBufferLength } = this.#stream
      if (status === 'aborted' || status === 'reset') throw this.signal.reason
      if (remoteWriteStatus === 'closed' && readBufferLength === 0) return undefined
      await this.#wait((wake) => (this.#wakeReader = wake), withinMs)
    }
    return this.#take(maxBytes)
  }

  /** All that has come, in one piece, or `undefined` at the end. */
  async readAll(): Promise<Uint8Array | undefined> {
    const first = await this.readSome(Number.POSITIVE_INFINITY)
    if (first === undefined || this.#chunks.length === 0) return first
    this.#buffered = 0
    return Buffer.concat([first, ...this.#chunks.splice(0)])
  }

  /** Exactly so many bytes, or `undefined` if the stream ends before the first. */
  async read(length: number, withinMs?: number): Promise<Buffer | undefined> {
    const parts: Uint8Array[] = []
    for (let left = length; left > 0; ) {
      const part = this.#chunks.length > 0 ? this.#take(left) : await this.readSome(left, withinMs)
      if (part === undefined && left === length) return undefined
      if (part === undefined) throw new Error('the stream was cut short')
      if (part.length === length) return Buffer.from(part.buffer, part.byteOffset, length)
      parts.push(part)
      left -= part.length
    }
    return Buffer.concat(parts)
  }

  /** Resolves when the connection has taken all of it. There is one write at a time. */
  async write(bytes: Uint8Array): Promise<void> {
    for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
      this.signal.throwIfAborted()
      this.#stream.send(bytes.subarray(at, at + PIECE_BYTES))
      while (this.#stream.writeBufferLength > 0 && !this.signal.aborted)
        await this.#wait((wake) => (this.#wakeWriter = wake), this.#stallMs)
    }
    if (this.#stream.writeBufferLength > 0 || this.#stream.status === 'aborted') this.signal.throwIfAborted()
  }

  /** Says that nothing more will be written. */
  async end(): Promise<void> {
    await this.#stream.close({ signal: AbortSignal.timeout(this.#stallMs) })
  }

  async untilClosed(withinMs: number): Promise<void> {
    while (!this.signal.aborted) await this.#wait((wake) => (this.#wakeWriter = wake), withinMs)
  }

  abort(reason: unknown): void {
    const error = reason instanceof Error ? reason : new Error(String(reason))
    this.#broken.abort(error)
    this.#stream.abort(error)
    this.#onClose(error)
  }

  #take(maxBytes: number): Uint8Array {
    let chunk = this.#chunks[0] as Uint8Array
    if (chunk.length <= maxBytes) this.#chunks.shift()
    else {
      this.#chunks[0] = chunk.subarray(maxBytes)
      chunk = chunk.subarray(0, maxBytes)
    }
    this.#buffered -= chunk.length
    return chunk
  }

  #pauseIfFull(): void {
    if (this.#buffered > HIGH_WATER_BYTES && this.#stream.readStatus === 'readable') this.#stream.pause()
  }

  #wait(register: (wake: () => void) => void, ms: number | undefined): Promise<void> {
    return new Promise((resolve) => {
      const timer = ms && setTimeout(() => this.abort(new Error(`nothing moved for ${ms / 1000} s`)), ms)
      register(() => {
        clearTimeout(timer)
        resolve()
      })
    })
  }

  #onClose(error: Error | undefined): void {
    this.#broken.abort(error ?? new Error('the connection was closed'))
    this.#wakeReader?.()
    this.#wakeWriter?.()
  }
}
