import { once } from 'node:events'
import type { ServerResponse } from 'node:http'
import type { HttpBindings } from '@hono/node-server'
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response'
import { chunksOf, type ServeTransfer } from './transfer.ts'

// A reader that takes nothing for this long loses its connection.
const IDLE_MS = 60_000

/** Answers an HTTP request for a file. Node's own streams are used where there are any: web streams copy. */
export async function answerTransfer(
  serve: ServeTransfer,
  request: Request,
  { incoming, outgoing }: Partial<HttpBindings> = {},
): Promise<Response> {
  const left = new AbortController()
  outgoing?.once('close', () => left.abort())
  const method = request.method === 'PUT' ? 'PUT' : 'GET'
  const sent = (): AsyncIterable<Uint8Array> | undefined =>
    incoming === undefined
      ? ((request.body as AsyncIterable<Uint8Array> | null) ?? undefined)
      : chunksOf(incoming)
  const { status, headers, body } = await serve({
    method,
    path: new URL(request.url).pathname,
    headers: Object.fromEntries(request.headers),
    body: method === 'PUT' ? sent() : undefined,
    signal: outgoing === undefined ? request.signal : left.signal,
  })
  if (outgoing === undefined) return new Response(body && toStream(body), { status, headers })
  // A client that is cut off while it sends sees a broken pipe, not our answer. The server's time limit ends this.
  incoming?.resume()
  outgoing.writeHead(status, headers)
  if (body === undefined) outgoing.end()
  else await pour(body, outgoing, left.signal).catch(() => outgoing.destroy())
  return RESPONSE_ALREADY_SENT
}

async function pour(body: AsyncIterable<Uint8Array>, to: ServerResponse, signal: AbortSignal): Promise<void> {
  to.setTimeout(IDLE_MS, () => to.destroy())
  for await (const chunk of body) if (!to.write(chunk)) await once(to, 'drain', { signal })
  to.end()
}

function toStream(body: AsyncIterable<Uint8Array>): ReadableStream<Uint8Array> {
  const iterator = body[Symbol.asyncIterator]()
  return new ReadableStream({
    async pull(controller) {
      const next = await iterator.next()
      if (next.done) controller.close()
      else controller.enqueue(next.value)
    },
    async cancel() {
      await iterator.return?.()
    },
  })
}
