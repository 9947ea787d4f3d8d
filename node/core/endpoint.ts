// Public requests that are not envelopes. They take their places in the gate's lobby, as envelopes do.
import type { HttpBindings } from '@hono/node-server'
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response'
import type { Core } from './core.ts'

export interface Knock {
  method: string
  /** The URL that it is for, by this node's own URL and never by the request's Host. */
  url: string
  headers: Headers
  /** There is none for a request over `limits.envelope`. */
  body: Uint8Array | undefined
  /** The sender's address, where that is known. */
  source: string | undefined
  /** Aborts when nobody waits for the answer any more. */
  signal: AbortSignal
}

export interface Answer {
  status: number
  headers: Record<string, string>
  /** Chunks are sent as they come, with no regard to the reader's pace, so their sum must be bounded. */
  body: string | AsyncIterable<string>
}

export type Endpoint = (knock: Knock) => Promise<Answer>

/** `path` is under the node's URL. */
export type FindEndpoint = (method: string, path: string) => Endpoint | undefined

export async function serveEndpoint(
  core: Core,
  endpoint: Endpoint,
  request: Request,
  { incoming, outgoing }: Partial<HttpBindings>,
  { url, source }: Pick<Knock, 'url' | 'source'>,
): Promise<Response> {
  const { lobby } = core.gate
  const gone = new AbortController()
  const leave = (): void => gone.abort()
  outgoing?.once('close', leave)
  const { method, headers: given } = request
  const body = method === 'GET' ? new Uint8Array() : await lobby.bodies.read(request, { incoming, outgoing })
  await core.replicas.sync()
  await lobby.enter()
  try {
    const answer = await endpoint({ method, url, headers: given, body, source, signal: gone.signal })
    const { status, body: chunks } = answer
    const headers: Record<string, string> = { ...answer.headers, 'x-content-type-options': 'nosniff' }
    if (body === undefined) headers.connection = 'close'
    if (typeof chunks === 'string') return new Response(chunks, { status, headers })

    const pump = async (write: (chunk: string) => void, end: (isWhole: boolean) => void): Promise<void> => {
      try {
        for await (const chunk of chunks) {
          if (gone.signal.aborted) return
          write(chunk)
        }
        if (!gone.signal.aborted) end(true)
      } catch (error) {
        lobby.explain(error)
        end(false)
      }
    }
    if (outgoing !== undefined) {
      outgoing.writeHead(status, headers)
      void pump(
        (chunk) => outgoing.write(chunk),
        (isWhole) => (isWhole ? outgoing.end() : outgoing.destroy()),
      )
      return RESPONSE_ALREADY_SENT
    }
    const start = (stream: ReadableStreamDefaultController<Uint8Array>): void =>
      void pump(
        (chunk) => stream.enqueue(Buffer.from(chunk)),
        (isWhole) => (isWhole ? stream.close() : stream.error()),
      )
    return new Response(new ReadableStream({ start, cancel: leave }), { status, headers })
  } finally {
    lobby.leave()
  }
}
