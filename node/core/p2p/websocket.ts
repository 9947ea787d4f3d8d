// libp2p over WebSocket. The stock transport dials by name, with a global that Node 20 lacks, so the address that it
// reaches cannot be checked.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { isIP, type LookupFunction } from 'node:net'
import type { Connection, Logger, Upgrader } from '@libp2p/interface'
import { AbstractMultiaddrConnection, ipPortToMultiaddr, type SendResult } from '@libp2p/utils'
import { WebSocket, WebSocketServer } from 'ws'
import type { Multiaddr } from '../../../config/multiaddr.ts'

const OPTIONS = { maxPayload: 8 * 2 ** 20, perMessageDeflate: false } as const
const HIGH_WATER_BYTES = 256 * 1024
const TIMEOUTS = { headersTimeout: 10_000, requestTimeout: 10_000, connectionsCheckingInterval: 2000 }

export interface Upgrading {
  upgrader: Upgrader
  log: Logger
}

type Bytes = Parameters<AbstractMultiaddrConnection['sendData']>[0]

class WebSocketConnection extends AbstractMultiaddrConnection {
  readonly #socket: WebSocket

  constructor(socket: WebSocket, direction: 'inbound' | 'outbound', ip: string, port: number, log: Logger) {
    super({ direction, log, remoteAddr: ipPortToMultiaddr(ip, port).encapsulate('/ws') })
    this.#socket = socket
    socket.on('message', (data: Buffer) => this.onData(data))
    socket.on('error', (error: Error) => this.abort(error))
    socket.on('close', () => this.onTransportClosed())
  }

  sendData(data: Bytes): SendResult {
    this.#socket.send(data.subarray(), () => {
      if (this.writableNeedsDrain && this.#socket.bufferedAmount < HIGH_WATER_BYTES)
        this.safeDispatchEvent('drain')
    })
    return { sentBytes: data.byteLength, canSendMore: this.#socket.bufferedAmount < HIGH_WATER_BYTES }
  }

  async sendClose(): Promise<void> {
    this.#socket.terminate()
  }

  sendReset(): void {
    this.#socket.terminate()
  }

  sendPause(): void {
    this.#socket.pause()
  }

  sendResume(): void {
    this.#socket.resume()
  }
}

/** Connects to `ip` whatever the address's name, which serves for the Host header and the certificate. */
export async function dialWebSocket(
  { upgrader, log }: Upgrading,
  { host, port, layer }: Multiaddr,
  ip: string,
  ca: string[] | undefined,
  signal: AbortSignal,
): Promise<Connection> {
  const family = isIP(ip)
  const lookup: LookupFunction = (_name, { all }, done) =>
    process.nextTick(() => (all ? done(null, [{ address: ip, family }]) : done(null, ip, family)))
  const url = `${layer === '/ws' ? 'ws' : 'wss'}://${isIP(host) === 6 ? `[${host}]` : host}:${port}`
  const socket = new WebSocket(url, { ...OPTIONS, lookup, ca })
  const raw = new WebSocketConnection(socket, 'outbound', ip, port, log)
  try {
    await once(socket, 'open', { signal })
    return await upgrader.upgradeOutbound(raw, { signal })
  } catch (error) {
    raw.abort(error as Error)
    throw error
  }
}

/** It listens until the signal aborts. */
export async function listenWebSocket(
  { upgrader, log }: Upgrading,
  { host, port }: Multiaddr,
  maxConnections: number,
  signal: AbortSignal,
): Promise<void> {
  const sockets = new WebSocketServer({ ...OPTIONS, noServer: true, clientTracking: false })
  const server = createServer(TIMEOUTS, (_request, response) => {
    response.writeHead(426, { connection: 'close' }).end()
  })
  server.maxConnections = maxConnections
  server.on('upgrade', (request, duplex, head) => {
    const { remoteAddress, remotePort = 0 } = request.socket
    if (remoteAddress === undefined) return void duplex.destroy()
    sockets.handleUpgrade(request, duplex, head, (socket) => {
      const raw = new WebSocketConnection(
        socket,
        'inbound',
        remoteAddress.replace(/%.*/, ''),
        remotePort,
        log,
      )
      upgrader.upgradeInbound(raw, { signal }).catch((error: Error) => raw.abort(error))
    })
  })
  await once(server.listen({ host, port, ipv6Only: isIP(host) === 6 }), 'listening')
  server.on('error', (error) => log.error('a connection was not accepted: %e', error))
  signal.addEventListener('abort', () => server.close().closeAllConnections())
}
