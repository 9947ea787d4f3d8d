import { rmSync, statSync } from 'node:fs'
import { createServer, type IncomingMessage, type RequestListener, type Server } from 'node:http'
import { createServer as createTlsServer, Server as TlsServer } from 'node:https'
import { connect, type ListenOptions } from 'node:net'
import { getRequestListener, type HttpBindings } from '@hono/node-server'
import { ConfigError } from '../../config/error.ts'
import type { Limits } from '../../config/settings.ts'
import { codeOf, messageOf } from '../../did/refusal.ts'
import type { Log } from './log.ts'

export type Fetch = (request: Request, bindings: HttpBindings) => Response | Promise<Response>

/** A bound port. It answers 503 until it is given an app, so that ports are claimed before anything is written. */
export interface Listener {
  readonly port: number
  serve(fetch: Fetch, log: Pick<Log, 'warn'>): void
  /** New connections get this certificate. A listener without TLS ignores it. */
  renew(tls: Certified): void
  close(): Promise<void>
}

export type Certified = { cert: string; key: string }

const HEADERS_MS = 10_000
const KEEP_ALIVE_MS = 65_000
const CLOSE_GRACE_MS = 500
const FULL_WARNING_GAP_MS = 60_000
const OVERRUN_BYTES = 8 * 2 ** 20

export async function listen(
  where: ListenOptions,
  cure: string,
  { requestTime, connections }: Limits,
  tls?: Certified,
): Promise<Listener> {
  // How long a client may take to send its request. Waiting for the answer is not counted.
  const headersMs = Math.min(HEADERS_MS, requestTime)
  const timeouts = {
    headersTimeout: headersMs,
    requestTimeout: requestTime,
    connectionsCheckingInterval: Math.ceil(headersMs / 5),
  }
  let handle: RequestListener = (_request, response) =>
    void response.writeHead(503, { 'retry-after': '1' }).end()
  const dispatch: RequestListener = (request, response) => handle(request, response)
  const server: Server =
    tls === undefined
      ? createServer(timeouts, dispatch)
      : createTlsServer({ ...timeouts, ...tls, handshakeTimeout: headersMs }, dispatch)
  server.maxConnections = connections
  server.keepAliveTimeout = KEEP_ALIVE_MS
  if (where.path !== undefined) await removeDeadSocket(where.path)
  try {
    await new Promise<void>((resolve, reject) =>
      server.once('error', reject).listen({ ...where, backlog: connections }, resolve),
    )
  } catch (error) {
    const place = where.path ?? `port ${where.port}`
    if (codeOf(error) === 'EADDRINUSE')
      throw new ConfigError('port_in_use', `${place} is already in use`, cure)
    throw new ConfigError('invalid_setting', `cannot listen on ${place}: ${messageOf(error)}`, cure)
  }
  const address = server.address()
  const port = typeof address === 'object' && address !== null ? address.port : 0
  let quietUntilMs = 0
  return {
    port,
    serve(fetch, log) {
      server.on('drop', () => {
        if (performance.now() < quietUntilMs) return
        quietUntilMs = performance.now() + FULL_WARNING_GAP_MS
        const effect = `more than ${connections} connections at once (limits.connections); the rest are closed`
        log.warn('listener.full', { port, effect })
      })
      // The default would replace the global Request and Response of a program that embeds the node.
      const listener = getRequestListener(fetch as Parameters<typeof getRequestListener>[0], {
        overrideGlobalObjects: false,
      })
      handle = (request, response) => void listener(request, response)
    },
    renew(pair) {
      if (server instanceof TlsServer) server.setSecureContext(pair)
    },
    close: () =>
      new Promise((resolve) => {
        const sweep = setInterval(() => server.closeIdleConnections(), 10)
        const force = setTimeout(() => server.closeAllConnections(), CLOSE_GRACE_MS)
        server.close(() => {
          clearInterval(sweep)
          clearTimeout(force)
          resolve()
        })
      }),
  }
}

/** A node that was killed leaves its socket behind. Anything else at that path is not ours to remove. */
async function removeDeadSocket(path: string): Promise<void> {
  if (!statSync(path, { throwIfNoEntry: false })?.isSocket()) return
  const isDead = await new Promise<boolean>((resolve) => {
    const socket = connect(path, () => {
      socket.end()
      resolve(false)
    })
    socket.on('error', (error) => resolve(codeOf(error) === 'ECONNREFUSED'))
  })
  if (isDead) rmSync(path)
}

/** The body, or `undefined` as soon as it proves larger than `maxBytes`. `hold` is told how much has come, and may refuse. */
export async function readBody(
  request: Request,
  incoming: IncomingMessage | undefined,
  maxBytes: number,
  hold?: (size: number) => void,
): Promise<Uint8Array | undefined> {
  if (incoming === undefined) {
    const bytes = new Uint8Array(await request.arrayBuffer())
    return bytes.length > maxBytes ? undefined : bytes
  }
  // Node's own stream is read where there is one: wrapping it in a web stream costs more than the gate.
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = []
    let size = 0
    let refusal: unknown
    const end = (): void => {
      if (refusal !== undefined) reject(refusal)
      else resolve(size > maxBytes ? undefined : chunks.length === 1 ? chunks[0] : Buffer.concat(chunks))
    }
    incoming.on('data', (chunk: Buffer) => {
      size += chunk.length
      try {
        if (size <= maxBytes && refusal === undefined) hold?.(size)
      } catch (error) {
        refusal = error
      }
      if (size <= maxBytes && refusal === undefined) chunks.push(chunk)
      else chunks.length = 0
      // A client that is cut off while it sends sees a broken pipe, not our answer. So a little more is read.
      if (size > maxBytes + OVERRUN_BYTES) end()
    })
    incoming.on('end', end)
    incoming.on('error', reject)
    if (Number(incoming.headers['content-length']) > maxBytes + OVERRUN_BYTES) resolve(undefined)
  })
}
