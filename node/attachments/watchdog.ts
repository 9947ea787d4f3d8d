import { Refusal } from '../../did/refusal.ts'
import type { Base } from '../core/core.ts'
import type { Cancel } from '../core/world.ts'

/** Ends one go at a transfer when it stands still, when its signal aborts, or when the node stops. */
export class Watchdog {
  readonly #aborter = new AbortController()
  readonly signal: AbortSignal = this.#aborter.signal
  readonly #base: Base
  readonly #others: AbortSignal[]
  readonly #stallMs: number
  #movedAtMs: number
  #cancel: Cancel

  constructor(base: Base, signal?: AbortSignal) {
    this.#base = base
    this.#stallMs = 3 * base.settings.network.timeout
    this.#movedAtMs = base.clock.monotonic()
    this.#cancel = base.clock.after(this.#stallMs, this.#look)
    this.#others = signal === undefined ? [base.jobs.signal] : [base.jobs.signal, signal]
    for (const other of this.#others) other.addEventListener('abort', this.#break)
    if (this.#others.some(({ aborted }) => aborted)) this.end()
  }

  moved(): void {
    this.#movedAtMs = this.#base.clock.monotonic()
  }

  end(why = 'the transfer broke off'): void {
    this.#cancel()
    for (const other of this.#others) other.removeEventListener('abort', this.#break)
    if (!this.signal.aborted) this.#aborter.abort(new Refusal('unreachable', why))
  }

  /** What the promise gives, unless this ends first. A transport may never settle what it has lost. */
  race<T>(promise: Promise<T>): Promise<T> {
    const { signal } = this
    return new Promise((resolve, reject) => {
      const stop = (): void => reject(signal.reason)
      signal.addEventListener('abort', stop)
      promise.then(resolve, reject).finally(() => signal.removeEventListener('abort', stop))
      if (signal.aborted) stop()
    })
  }

  /** A peer's chunks, for as long as they keep coming. Whatever cuts them short may pass. */
  async *watch(chunks: AsyncIterable<Uint8Array> | undefined): AsyncGenerator<Uint8Array> {
    if (chunks === undefined) return
    const iterator = chunks[Symbol.asyncIterator]()
    let fail: (reason: unknown) => void = () => {}
    const stop = (): void => fail(this.signal.reason)
    this.signal.addEventListener('abort', stop)
    try {
      for (;;) {
        this.signal.throwIfAborted()
        const next = await new Promise<IteratorResult<Uint8Array>>((resolve, reject) => {
          fail = reject
          iterator.next().then(resolve, (cause: unknown) => {
            reject(new Refusal('unreachable', 'the transfer broke off', { cause }))
          })
        })
        if (next.done) return
        if (next.value.length > 0) this.moved()
        yield next.value
      }
    } finally {
      this.signal.removeEventListener('abort', stop)
      // After a stall this ends only with the connection, so it is not waited for.
      iterator.return?.().catch(() => {})
    }
  }

  readonly #break = (): void => this.end()

  readonly #look = (): void => {
    const { clock } = this.#base
    const leftMs = this.#movedAtMs + this.#stallMs - clock.monotonic()
    if (leftMs > 0) this.#cancel = clock.after(leftMs, this.#look)
    else this.end(`the transfer stood still for ${this.#stallMs / 1000} s`)
  }
}
