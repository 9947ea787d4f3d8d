// One stream for each transfer: a head, the body in frames, and a frame that says that the body is whole.
import { z } from 'zod'
import { messageOf } from '../../../did/refusal.ts'
import { DeliveryFailure } from '../egress/egress.ts'
import type { ServeTransfer, Transfer, TransferAnswer } from '../transfer.ts'
import { cutShort, headerOf, Kind, readHead, readHeader, writeHead } from './frames.ts'
import type { Pipe } from './pipe.ts'

const Headers = z.record(z.string().regex(/^[a-z0-9-]+$/), z.string())
const Asked = z.object({
  method: z.enum(['GET', 'PUT']),
  path: z.string().startsWith('/'),
  headers: Headers,
  body: z.boolean(),
})
const Answered = z.object({ status: z.int().min(200).max(599), headers: Headers, body: z.boolean() })

const MAX_DATA_BYTES = 2 ** 24

async function writeBody(pipe: Pipe, body: AsyncIterable<Uint8Array>): Promise<void> {
  for await (const chunk of body) {
    for (let at = 0; at < chunk.length; at += MAX_DATA_BYTES) {
      const part = chunk.subarray(at, at + MAX_DATA_BYTES)
      await pipe.write(headerOf(Kind.data, part.length))
      await pipe.write(part)
    }
  }
  await pipe.write(headerOf(Kind.end, 0))
}

async function* readBody(pipe: Pipe, stallMs: number): AsyncGenerator<Uint8Array> {
  for (;;) {
    const { kind, length } = (await readHeader(pipe, stallMs)) ?? cutShort()
    if (kind === Kind.end) return
    if (kind !== Kind.data) throw new Error('it sent a frame that is no part of a body')
    for (let left = length; left > 0; ) {
      const chunk = (await pipe.readSome(left, stallMs)) ?? cutShort()
      left -= chunk.length
      yield chunk
    }
  }
}

/** `name` is how messages speak of the peer. */
export async function sendTransfer(
  pipe: Pipe,
  { method, uri, headers, body, signal }: Transfer,
  name: string,
  stallMs: number,
): Promise<TransferAnswer> {
  const cancel = (): void => pipe.abort(new Error('it was called off'))
  const release = (): void => {
    signal.removeEventListener('abort', cancel)
    cancel()
  }
  const explain = (error: unknown): DeliveryFailure =>
    new DeliveryFailure('unreachable', `the transfer with ${name} broke: ${messageOf(error)}`, true)
  signal.addEventListener('abort', cancel)
  let ownFault: { error: unknown } | undefined
  let timer: NodeJS.Timeout | undefined
  try {
    signal.throwIfAborted()
    await writeHead(pipe, { method, path: new URL(uri).pathname, headers, body: body !== undefined })
    // The answer may come before the body has left, and is overdue only after.
    let isAnswered = false
    const sending = body === undefined ? Promise.resolve() : writeBody(pipe, body)
    sending.then(
      () => {
        if (!isAnswered) timer = setTimeout(() => pipe.abort(new Error('no answer came')), stallMs)
      },
      (error: unknown) => {
        if (!pipe.signal.aborted) ownFault = { error }
        pipe.abort(error)
      },
    )
    const answer = await readHead(pipe, Answered).finally(() => {
      isAnswered = true
      clearTimeout(timer)
    })
    const { status } = answer
    if (!answer.body) {
      release()
      return { status, headers: answer.headers }
    }
    async function* answerBody(): AsyncGenerator<Uint8Array> {
      try {
        yield* readBody(pipe, stallMs)
      } catch (error) {
        throw explain(error)
      } finally {
        release()
      }
    }
    return { status, headers: answer.headers, body: answerBody() }
  } catch (error) {
    release()
    throw ownFault === undefined ? explain(error) : ownFault.error
  }
}

/** The side that asked ends the stream once it has the whole answer, so that a reset cannot overtake that. */
export async function answerTransfer(pipe: Pipe, serve: ServeTransfer, stallMs: number): Promise<void> {
  const { body: hasBody, ...asked } = await readHead(pipe, Asked, stallMs)
  const { signal } = pipe
  const { status, headers, body } = await serve({
    ...asked,
    body: hasBody ? readBody(pipe, stallMs) : undefined,
    signal,
  })
  await writeHead(pipe, { status, headers, body: body !== undefined })
  if (body !== undefined) await writeBody(pipe, body)
  await pipe.untilClosed(stallMs)
}
