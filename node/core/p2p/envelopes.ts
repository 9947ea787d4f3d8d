// Both ends of a long-lived stream of requests. Each side of a connection opens its own, and the one that asks
// always reads, so that the one that answers can stop reading without a deadlock.
import { z } from 'zod'
import { formatSize } from '../../../config/units.ts'
import { messageOf } from '../../../did/refusal.ts'
import { DeliveryFailure, type EgressResponse } from '../egress/egress.ts'
import type { Reply } from '../gate/gate.ts'
import { Batcher, type Frame } from './batcher.ts'
import { Kind, readHeader, readPayload } from './frames.ts'
import type { Pipe } from './pipe.ts'

/** What a node says of itself. Noise proves only its peer id, so the rest is a claim. */
export const Hello = z.object({ did: z.string().max(2048), multiaddrs: z.array(z.string().max(512)).max(16) })
export type Hello = z.infer<typeof Hello>

export const MAX_IN_FLIGHT = 512
const MAX_UNWRITTEN_BYTES = 2 ** 20
const NO_HEADERS = {}

export interface StreamLimits {
  maxBytes: number
  /** For the rest of a frame that has begun. */
  stallMs: number
}

interface Pending {
  frame: Frame
  timer: NodeJS.Timeout
  resolve(response: EgressResponse): void
  reject(failure: DeliveryFailure): void
}

export class Caller {
  readonly hello: Hello
  readonly #pipe: Pipe
  readonly #name: string
  readonly #batcher: Batcher
  readonly #pending = new Map<number, Pending>()
  #lastId = 0
  #answers = 0

  /** `name` is how messages speak of the peer. */
  constructor(pipe: Pipe, hello: Hello, name: string, limits: StreamLimits) {
    this.hello = hello
    this.#pipe = pipe
    this.#name = name
    this.#batcher = new Batcher(pipe)
    this.#readAnswers(limits).catch((error: unknown) => {
      pipe.abort(error)
      for (const id of this.#pending.keys()) this.#fail(id, `the link to ${name} broke: ${messageOf(error)}`)
    })
  }

  get isOpen(): boolean {
    return !this.#pipe.signal.aborted
  }

  get isBusy(): boolean {
    return this.#pending.size > 0
  }

  send(text: string, timeoutMs: number): Promise<EgressResponse> {
    return new Promise((resolve, reject) => {
      if (!this.isOpen) throw new DeliveryFailure('unreachable', `the link to ${this.#name} broke`, false)
      if (this.#pending.size >= MAX_IN_FLIGHT) {
        const message = `${MAX_IN_FLIGHT} requests to ${this.#name} are open already`
        throw new DeliveryFailure('rate_limited', message, false)
      }
      const id = (this.#lastId = (this.#lastId + 1) >>> 0)
      const frame = { length: Buffer.byteLength(text), kind: Kind.request, id, retryAfterS: 0, text }
      const answers = this.#answers
      const timer = setTimeout(() => {
        this.#fail(id, `${this.#name} did not answer within ${timeoutMs / 1000} s (network.timeout)`)
        // The stream itself may be stuck, and another costs little.
        if (this.#answers === answers) this.#pipe.abort(new Error('it stopped answering'))
      }, timeoutMs)
      this.#pending.set(id, { frame, timer, resolve, reject })
      this.#batcher.add(frame)
    })
  }

  async #readAnswers({ maxBytes, stallMs }: StreamLimits): Promise<never> {
    for (;;) {
      const header = await readHeader(this.#pipe)
      if (header === undefined) throw new Error('it closed the connection')
      const body = await readPayload(this.#pipe, header.length, maxBytes, stallMs)
      if (header.kind !== Kind.answer) continue
      this.#answers++
      const pending = this.#end(header.id)
      if (body === undefined) {
        const message = `${this.#name} answered more than ${formatSize(maxBytes)}`
        pending?.reject(new DeliveryFailure('too_large', message, true))
      } else {
        const headers = header.retryAfterS === 0 ? NO_HEADERS : { 'retry-after': String(header.retryAfterS) }
        pending?.resolve({ status: 200, headers, body })
      }
    }
  }

  #end(id: number): Pending | undefined {
    const pending = this.#pending.get(id)
    this.#pending.delete(id)
    clearTimeout(pending?.timer)
    return pending
  }

  #fail(id: number, message: string): void {
    const pending = this.#end(id)
    pending?.reject(new DeliveryFailure('unreachable', message, !this.#batcher.withdraw(pending.frame)))
  }
}

/** Answers a stream's requests until it ends. `receive` is given `undefined` for one that is too large. */
export async function answerRequests(
  pipe: Pipe,
  { maxBytes, stallMs }: StreamLimits,
  receive: (bytes: Uint8Array | undefined) => Promise<Reply>,
): Promise<void> {
  let open = 0
  let wake = (): void => {}
  const batcher = new Batcher(pipe, () => wake())
  pipe.signal.addEventListener('abort', () => wake())
  const until = async (isDone: () => boolean): Promise<void> => {
    while (!isDone() && !pipe.signal.aborted) await new Promise<void>((resolve) => (wake = resolve))
  }
  const hasRoom = (): boolean => open < MAX_IN_FLIGHT && batcher.bytes < MAX_UNWRITTEN_BYTES
  for (;;) {
    if (!hasRoom()) await until(hasRoom)
    pipe.signal.throwIfAborted()
    const header = await readHeader(pipe)
    if (header === undefined) return until(() => open === 0 && batcher.bytes === 0)
    const bytes = await readPayload(pipe, header.length, maxBytes, stallMs)
    if (header.kind !== Kind.request) continue
    open++
    void receive(bytes).then(({ text, refusal }) => {
      open--
      const retryAfterS = Math.ceil((refusal?.retryAfterMs ?? 0) / 1000)
      batcher.add({ length: Buffer.byteLength(text), kind: Kind.answer, id: header.id, retryAfterS, text })
    })
  }
}
