// Everything that needs libp2p is reached from here, so that a node which has no use for it never loads it.
import './polyfill.ts'
import type { Connection, Stream } from '@libp2p/interface'
import { dialable } from '../../../config/multiaddr.ts'
import { libp2pPlaceOf } from '../../../did/peer-id.ts'
import { messageOf } from '../../../did/refusal.ts'
import type { Core } from '../core.ts'
import { DeliveryFailure } from '../egress/egress.ts'
import type { Transfer, TransferAnswer } from '../transfer.ts'
import { Dialer, type DialerOptions } from './dialer.ts'
import { answerRequests, Caller, Hello, type StreamLimits } from './envelopes.ts'
import { ENVELOPES, readHead, TRANSFER, writeHead } from './frames.ts'
import { type Link, Links } from './links.ts'
import { Pipe } from './pipe.ts'
import { acceptCircuit, reserve } from './relay/client.ts'
import { HOP, STOP } from './relay/messages.ts'
import { RelayServer } from './relay/server.ts'
import type { Traffic } from './relay/traffic.ts'
import { createStack, type Stack, type StackOptions } from './stack.ts'
import { answerTransfer, sendTransfer } from './transfers.ts'

export interface HostOptions extends Pick<StackOptions, 'key' | 'ca'>, Pick<DialerOptions, 'permitted'> {
  listen: string[]
  /** Given at a hub. */
  traffic: Traffic | undefined
  /** Streams wait for this. */
  started: Promise<void>
  isTenant: (peerId: string) => boolean
  /** `isLocal` is whether the peer is on this machine. */
  onHello(peerId: string, hello: Hello, isLocal: boolean): Promise<void>
}

/** A stream may stand still for this many times `network.timeout`, as it does while a large file is synced. */
const STALL_TIMEOUTS = 6
const IDLE_MS = 10 * 60_000
const MAX_TRANSFERS = 32
const MAX_CIRCUITS = 256

export class Host {
  readonly links: Links
  readonly dialer: Dialer
  readonly relay: RelayServer | undefined
  readonly #core: Core
  readonly #stack: Stack
  readonly #options: HostOptions
  readonly #limits: StreamLimits
  /** At a tenant: the connection on which it has its place. */
  #hub: Connection | undefined

  private constructor(core: Core, stack: Stack, options: HostOptions) {
    const { network, limits, p2p } = core.settings
    const { traffic, isTenant, permitted } = options
    this.#core = core
    this.#stack = stack
    this.#options = options
    this.#limits = { maxBytes: limits.envelope, stallMs: STALL_TIMEOUTS * network.timeout }
    this.relay = traffic && new RelayServer(core, traffic, isTenant, this.#limits.stallMs)
    const isKept = ({ connection }: Link): boolean =>
      connection === this.#hub || this.relay?.holds(connection) === true
    this.links = new Links(p2p.connections, isKept)
    this.dialer = new Dialer(stack, this.links, {
      timeoutMs: network.timeout,
      permitted,
      stopping: core.jobs.signal,
    })
  }

  static async start(core: Core, options: HostOptions): Promise<Host> {
    const { network, p2p, hub } = core.settings
    const stack = await createStack({
      ...options,
      timeoutMs: network.timeout,
      maxConnections: p2p.connections + (options.traffic ? hub.tenants : 0) + 1,
      maxStreams: MAX_TRANSFERS + Math.max(MAX_CIRCUITS, hub.tenantCircuits) + 8,
    })
    const host = new Host(core, stack, options)
    try {
      await host.#serve()
      for (const address of dialable(options.listen)) await stack.listen(address)
    } catch (error) {
      await stack.close()
      throw error
    }
    core.jobs.every('idle links', IDLE_MS / 10, async () => host.links.sweep(IDLE_MS))
    return host
  }

  close(): Promise<void> {
    return this.#stack.close()
  }

  /** The stream on which this node asks, opened anew if the last one broke. */
  callerOn(link: Link, name: string): Promise<Caller> | Caller {
    link.usedAtMs = performance.now()
    link.isKnown = true
    if (link.caller?.isOpen) return link.caller
    link.opening ??= this.#greet(link, name).finally(() => (link.opening = undefined))
    return link.opening
  }

  async transfer(link: Link, transfer: Transfer, name: string): Promise<TransferAnswer> {
    link.usedAtMs = performance.now()
    const pipe = await this.#open(link, TRANSFER).catch((error: unknown) => {
      throw new DeliveryFailure(
        'unreachable',
        `cannot begin a transfer with ${name}: ${messageOf(error)}`,
        false,
      )
    })
    return sendTransfer(pipe, transfer, name, this.#limits.stallMs)
  }

  /** At a tenant: the link on which it has its place at this hub. Moving to another would end its circuits. */
  placeAt(hub: string): Link | undefined {
    const link = this.#hub?.status === 'open' ? this.links.of(this.#hub) : undefined
    return link?.peerId === hub ? link : undefined
  }

  async reserveAt({ connection }: Link): Promise<void> {
    if (this.#hub !== connection) this.leaveHub()
    this.#hub = connection
    await reserve(connection, AbortSignal.timeout(this.#core.settings.network.timeout))
  }

  /** A place at a relay ends with its connection. */
  leaveHub(): void {
    this.#hub?.abort(new Error('this node has left the hub'))
    this.#hub = undefined
  }

  async #open({ connection }: Link, protocol: string): Promise<Pipe> {
    const signal = AbortSignal.timeout(this.#core.settings.network.timeout)
    return new Pipe(await connection.newStream(protocol, { signal }), this.#limits.stallMs)
  }

  async #greet(link: Link, name: string): Promise<Caller> {
    try {
      const pipe = await this.#open(link, ENVELOPES)
      await writeHead(pipe, this.#hello())
      link.caller = new Caller(pipe, await this.#hear(link, pipe), name, this.#limits)
      return link.caller
    } catch (error) {
      link.connection.abort(error as Error)
      const isOther = (error as Error).name === 'UnsupportedProtocolError'
      const reason = isOther ? 'it speaks libp2p, but is no anp-node' : messageOf(error)
      throw new DeliveryFailure('unreachable', `cannot reach ${name}: ${reason}`, false)
    }
  }

  #hello(): Hello {
    return { did: this.#core.self.did, multiaddrs: this.#core.settings.p2p.announce }
  }

  async #hear(link: Link, pipe: Pipe): Promise<Hello> {
    const { peerId, connection } = link
    const hello = await readHead(pipe, Hello, this.#core.settings.network.timeout)
    // It may cost a write, and a new stream costs the peer nothing.
    if (link.isGreeted) return hello
    link.isGreeted = true
    await this.#options.onHello(peerId, hello, this.#isLocal(connection))
    return hello
  }

  #isLocal(connection: Connection): boolean {
    const address = connection.remoteAddr.toString()
    if (connection.direct) {
      // A WebSocket from this machine may be a proxy's, on behalf of anyone.
      const isProxied = connection.direction === 'inbound' && address.includes('/ws')
      return this.#placeOf(connection) === 'local' && !isProxied
    }
    // A hub on localhost is for the nodes of this machine.
    const hub = libp2pPlaceOf(this.#core.self.document)?.hub
    const isByOwnHub =
      this.#hub !== undefined && address.startsWith(`/p2p/${this.#hub.remotePeer.toString()}/`)
    return isByOwnHub && hub !== undefined && new URL(hub).hostname === 'localhost'
  }

  /** The IP address of the other end. A circuit has none. */
  #placeOf({ direct, remoteAddr }: Connection): string | undefined {
    const ip = direct ? remoteAddr.getComponents()[0]?.value : undefined
    return ip !== undefined && /^(127\.|::1$)/.test(ip) ? 'local' : ip
  }

  async #serve(): Promise<void> {
    const { node } = this.#stack
    const { settings } = this.#core
    const { stallMs } = this.#limits
    node.addEventListener('connection:open', ({ detail }) => void this.links.of(detail))
    const handle = (
      protocol: string,
      max: number,
      serve: (stream: Stream, link: Link) => Promise<void>,
    ): Promise<void> =>
      node.handle(
        protocol,
        async (stream, connection) => {
          await this.#options.started
          const link = this.links.of(connection)
          link.usedAtMs = performance.now()
          return serve(stream, link)
        },
        { maxInboundStreams: max, maxOutboundStreams: max },
      )
    const ending = (stream: Stream) => (): void =>
      stream.abort(new Error('the stream has served its purpose'))
    await handle(ENVELOPES, 2, (stream, link) => this.#answer(stream, link))
    await handle(TRANSFER, MAX_TRANSFERS, (stream) =>
      answerTransfer(new Pipe(stream, stallMs), (transfer) => this.#core.serveTransfer(transfer), stallMs),
    )
    const { relay } = this
    if (relay !== undefined)
      await handle(HOP, MAX_CIRCUITS, (stream, link) =>
        relay.serve(stream, link.connection).then(ending(stream)),
      )
    await handle(STOP, MAX_CIRCUITS, async (stream, { connection }) => {
      if (connection !== this.#hub) throw new Error('only its own hub relays to this node')
      await acceptCircuit(this.#stack, stream, connection, AbortSignal.timeout(settings.network.timeout))
    })
  }

  async #answer(stream: Stream, link: Link): Promise<void> {
    link.asking?.abort(new Error('the peer has opened another'))
    link.asking = stream
    const pipe = new Pipe(stream, this.#limits.stallMs)
    await this.#hear(link, pipe)
    await writeHead(pipe, this.#hello())
    // Where the address is a relay's or a proxy's, it would charge everyone for one stranger.
    const place = this.#placeOf(link.connection)
    const source = place === undefined || place === 'local' ? link.peerId : place
    await answerRequests(pipe, this.#limits, (bytes) => {
      link.usedAtMs = performance.now()
      return this.#core.gate.receive(bytes, source)
    })
    await pipe.end()
  }
}
