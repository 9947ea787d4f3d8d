import { dialable, readMultiaddr, writeMultiaddr } from '../../../config/multiaddr.ts'
import { libp2pPlaceOf } from '../../../did/peer-id.ts'
import { messageOf, Refusal } from '../../../did/refusal.ts'
import type { Core } from '../core.ts'
import type { Transport } from '../transport.ts'
import type { Work } from '../work.ts'
import { sleep } from '../world.ts'
import { AddressBook } from './address-book.ts'
import { Identifier } from './identifier.ts'
import { Tenancy } from './relay/tenancy.ts'
import type { Route } from './routes.ts'
import { type P2pOptions, Runtime } from './runtime.ts'
import { Libp2pTransport } from './transport.ts'

export type { P2pOptions }

const TAKE_OVER_PAUSE_MS = 1000

/** What features see of libp2p, which is loaded only once the node listens, has a hub, or must dial. */
export class P2p {
  /** The feature that hosts tenants sets this: whether the relay keeps a place for a peer id. */
  isTenant: (peerId: string) => boolean = () => false
  /** There is none where the node was handed its transports, or a simulated network. */
  transport: Transport | undefined
  readonly #core: Core
  readonly #book: AddressBook
  readonly #identifier: Identifier
  #runtime: Runtime | undefined
  #tenancy: Tenancy | undefined
  #failure: string | undefined

  constructor(core: Core) {
    this.#core = core
    this.#book = new AddressBook(core)
    this.#identifier = new Identifier(core)
  }

  /** Makes it a way to peers. It binds its ports, but nothing comes in until `start`. */
  async open(options: P2pOptions | undefined): Promise<void> {
    const { replicas, wire } = this.#core
    await this.#book.load()
    if (options === undefined) return
    const runtime = (this.#runtime = new Runtime(this.#core, this.#book, options))
    this.transport = new Libp2pTransport(this.#core, runtime)
    wire.add(this.transport)
    if (replicas.isKeeper) await runtime.hold()
  }

  start(): void {
    const runtime = this.#runtime
    if (runtime === undefined) return
    const { replicas, jobs, troubles } = this.#core
    const settle = (): void => {
      this.#tenancy = new Tenancy(this.#core, runtime)
      this.#tenancy.wake()
    }
    runtime.admit()
    troubles.push(() => this.#failure ?? this.relayTrouble)
    if (runtime.isHolder) settle()
    else replicas.asKeeper(() => jobs.run('libp2p', () => this.#takeOver(runtime).then(settle)))
  }

  /** A keeper that was only paused may still have the port, until it finds itself fenced off. */
  async #takeOver(runtime: Runtime): Promise<void> {
    const { jobs, clock } = this.#core
    do {
      this.#failure = await runtime.hold().then(() => undefined, messageOf)
      if (this.#failure !== undefined) await sleep(clock, TAKE_OVER_PAUSE_MS, jobs.signal)
    } while (this.#failure !== undefined && !jobs.signal.aborted)
  }

  async close(): Promise<void> {
    await this.#runtime?.close()
  }

  /** Where others can dial this node, each with its peer id. */
  get multiaddrs(): string[] {
    return this.#ownRoutes().map(({ address }) =>
      writeMultiaddr({ ...address, peerId: this.#runtime?.peerId }),
    )
  }

  /** Notes that the operator typed this multiaddress, and so means it wherever it leads. */
  trust(multiaddr: string): void {
    this.#identifier.trust(multiaddr)
  }

  /** Stores where a did:key can be dialled. `isTyped` is whether that is the operator's word. */
  async pin(work: Work, did: string, multiaddrs: string[], isTyped: boolean): Promise<void> {
    const peerId = libp2pPlaceOf({ did, json: {} })?.peerId
    const own = multiaddrs.filter((one) => (readMultiaddr(one)?.peerId ?? peerId) === peerId)
    if (peerId !== undefined && own.length > 0) await this.#book.pin(work, peerId, did, own, isTyped)
  }

  /** The DID at a multiaddress. The address is kept. */
  async identify(multiaddr: string): Promise<string> {
    if (this.#runtime === undefined) throw new Refusal('unsupported', 'this node was started without libp2p')
    return this.#identifier.identify(this.#runtime, multiaddr)
  }

  /** The DID that `identify` would give with no dial. */
  knownAt(multiaddr: string): string | undefined {
    return this.#runtime && this.#identifier.known(this.#runtime, multiaddr, false)
  }

  /** Dials each of this node's own addresses as a stranger would, and says of each why it failed, if it did. */
  probe(): Promise<{ multiaddr: string; isRelayed: boolean; failure: string | undefined }[]> {
    return Promise.all(
      this.#ownRoutes().map(async (route) => ({
        multiaddr: writeMultiaddr(route.address),
        isRelayed: route.address.relay !== undefined,
        failure: await this.#runtime?.probe(route).then(() => undefined, messageOf),
      })),
    )
  }

  /** Drops a former tenant's place at the relay, and its circuits. */
  evict(peerId: string): void {
    this.#runtime?.host?.relay?.evict(peerId)
  }

  /** At a hub: how a tenant stands with the relay. `bytes` are those of the day, in UTC. */
  usageOf(peerId: string): { isConnected: boolean; circuits: number; bytes: number } {
    const now = this.#runtime?.host?.relay?.usageOf(peerId) ?? { isConnected: false, circuits: 0 }
    return { ...now, bytes: this.#runtime?.traffic?.of(peerId) ?? 0 }
  }

  /** At a tenant: looks for the hub's relay now, as when the hub has just admitted it. */
  reserveNow(): void {
    this.#tenancy?.wake()
  }

  /** At a tenant: why others cannot reach it through its hub just now, if they cannot. */
  get relayTrouble(): string | undefined {
    return this.#tenancy?.trouble
  }

  #ownRoutes(): Route[] {
    if (this.#runtime === undefined) return []
    const own = dialable(this.#core.settings.p2p.announce).map(
      (address): Route => ({ address, word: 'typed' }),
    )
    return [...own, ...(this.#tenancy?.routes ?? [])]
  }
}
