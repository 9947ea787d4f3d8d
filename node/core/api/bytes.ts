import type { IncomingMessage, Server } from 'node:http'
import type { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import { type Clock, within } from '../world.ts'
import type { Principal, Route } from './operation.ts'

export interface Upload {
  /** What the client says it will send, if it says. */
  size: number | undefined
  chunks: AsyncIterable<Uint8Array>
}

export interface Download<Size = number> {
  size: Size
  chunks: AsyncGenerator<Uint8Array>
}

/** A route that streams bytes in or out, where an operation has JSON. Its input comes from the path and the query. */
export type ByteRoute<Input extends z.ZodObject = z.ZodObject> = {
  route: Route
  summary: string
  scope: Principal['scope']
  input: Input
} & (
  | { output: z.ZodType; receive(input: z.output<Input>, by: Principal, upload: Upload): Promise<object> }
  | { send(input: z.output<Input>, by: Principal): Promise<Download<number | undefined>> }
)

const STALL_MS = 30_000

/** The chunks of a request, for as long as they keep coming. `check` is asked at each, and at the end. */
export async function* whileMoving(
  chunks: AsyncIterable<Uint8Array>,
  clock: Clock,
  check: () => Promise<unknown>,
): AsyncGenerator<Uint8Array> {
  const iterator = chunks[Symbol.asyncIterator]()
  try {
    for (;;) {
      const next = await within(clock, STALL_MS, iterator.next()).catch(() => undefined)
      if (next === undefined) {
        throw new Refusal('interrupted', `the upload broke off, or stood still for ${STALL_MS / 1000}s`, {
          hint: 'Send it again.',
        })
      }
      await check()
      if (next.done) return
      yield next.value
    }
  } finally {
    // After a stall this ends only with the connection, so it is not waited for.
    iterator.return?.().catch(() => {})
  }
}

const lifted = new WeakMap<Server, { uploads: number; timeoutMs: number }>()

/**
 * Node limits the time to receive a request for a whole server, however well the request is moving. So the limit is
 * lifted while any authenticated upload lasts, until the function that this returns is called.
 */
export function liftRequestTimeout(incoming: IncomingMessage | undefined): () => void {
  const server = (incoming?.socket as { server?: Server } | undefined)?.server
  if (server === undefined) return () => {}
  const state = lifted.get(server) ?? { uploads: 0, timeoutMs: server.requestTimeout }
  lifted.set(server, state)
  state.uploads++
  server.requestTimeout = 0
  return () => {
    if (--state.uploads === 0) server.requestTimeout = state.timeoutMs
  }
}

/** A failure before the first chunk is a refusal. A later one can only cut the answer short of its length. */
export async function toResponse(
  { size, chunks }: Download<number | undefined>,
  onCut: (error: unknown) => void,
): Promise<Response> {
  let first: IteratorResult<Uint8Array> | undefined = await chunks.next()
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const next = first ?? (await chunks.next().catch(onCut))
      first = undefined
      if (next?.done === false) controller.enqueue(next.value)
      else controller.close()
    },
    async cancel() {
      await chunks.return(undefined)
    },
  })
  return new Response(body, { headers: headersOf(size) })
}

export function headersOf(size: number | undefined): Record<string, string> {
  return {
    'content-type': 'application/octet-stream',
    ...(size !== undefined && { 'content-length': String(size) }),
    'x-content-type-options': 'nosniff',
    'cache-control': 'no-store',
  }
}
