import { lookup } from 'node:dns/promises'
import { resolve } from 'node:path'
import { rootCertificates } from 'node:tls'
import { LRUCache } from 'lru-cache'
import { dialable, MULTIADDR_FORM, readMultiaddr, writeMultiaddr } from '../../../config/multiaddr.ts'
import { readTextFile } from '../../../config/text-file.ts'
import type { DidDocument } from '../../../did/document.ts'
import { didOfPeerId, type Libp2pPlace, libp2pPlaceOf, peerIdOf } from '../../../did/peer-id.ts'
import { messageOf, quote, Refusal } from '../../../did/refusal.ts'
import type { Signer } from '../../../did/signer.ts'
import type { Core } from '../core.ts'
import { DeliveryFailure, type EgressResponse } from '../egress/egress.ts'
import type { Transfer, TransferAnswer } from '../transfer.ts'
import type { Transport } from '../transport.ts'
import type { Work } from '../work.ts'
import { AddressBook } from './address-book.ts'
import { Directions, type Hub, type Locate, routesThrough } from './directions.ts'
import type { Hello } from './envelopes.ts'
import type { Host } from './host.ts'
import type { Link } from './links.ts'
import { Tenancy } from './relay/tenancy.ts'
import { Traffic } from './relay/traffic.ts'
import { permittedAddresses, type ResolveHost, type Route } from './routes.ts'

export interface P2pOptions {
  /** Its `keyId` is the public key, as a Multikey. */
  key: Signer
  locate: Locate
  resolveHost?: ResolveHost | undefined
}

const MAX_REMEMBERED = 1000
const IDENTIFIED_MS = 60_000

/** The node's side of libp2p, which is loaded only once it listens, has a hub, or must dial. */
export class P2p implements Transport {
  /** The feature that hosts tenants sets this: whether the relay keeps a place for a peer id. */
  isTenant: (peerId: string) => boolean = () => false
  readonly #core: Core
  readonly #book: AddressBook
  readonly #places = new WeakMap<DidDocument, Libp2pPlace | undefined>()
  readonly #typed = new LRUCache<string, true>({ max: MAX_REMEMBERED })
  readonly #identified = new LRUCache<string, string>({ max: MAX_REMEMBERED, ttl: IDENTIFIED_MS })
  /** Absent where the node was handed its transports, or a simulated network. */
  #on: (P2pOptions & { peerId: string; directions: Directions }) | undefined
  #loading: Promise<Host> | undefined
  #host: Host | undefined
  #traffic: Traffic | undefined
  #tenancy: Tenancy | undefined
  #hub: Hub | undefined
  #begin = (): void => {}
  readonly #started = new Promise<void>((resolve) => (this.#begin = resolve))

  constructor(core: Core) {
    this.#core = core
    this.#book = new AddressBook(core)
  }

  /** Makes it a way to peers. It binds its ports, but nothing comes in until `start`. */
  async open(options: P2pOptions | undefined): Promise<void> {
    await this.#book.load()
    if (options === undefined) return
    const directions = new Directions(this.#core, this.#book, options.locate)
    this.#on = { ...options, peerId: peerIdOf(options.key.keyId), directions }
    const { hub, p2p, via } = this.#core.settings
    if (hub.allow.length > 0) this.#traffic = new Traffic(this.#core)
    await this.#traffic?.start()
    if (p2p.listen.length > 0 || via !== undefined) await this.#load()
  }

  start(): void {
    this.#begin()
    if (this.#on === undefined) return
    this.#tenancy = new Tenancy(this.#core, {
      reserve: (url) => this.#reserve(url),
      release: () => this.#host?.leaveHub(),
    })
    this.#core.troubles.push(() => this.relayTrouble)
    this.#tenancy.wake()
  }

  async close(): Promise<void> {
    const host = await this.#loading?.catch(() => undefined)
    await host?.close()
    await this.#traffic?.save().catch(() => {})
  }

  /** Where others can dial this node, each with its peer id. */
  get multiaddrs(): string[] {
    if (this.#on === undefined) return []
    const relayed = this.#relayed().map(({ address }) => writeMultiaddr(address))
    return [...this.#core.settings.p2p.announce, ...relayed].map((one) => `${one}/p2p/${this.#on?.peerId}`)
  }

  /** Notes that the operator typed this multiaddress, and so means it wherever it leads. */
  trust(multiaddr: string): void {
    this.#typed.set(multiaddr, true)
  }

  /** Stores where a did:key can be dialled. `isTyped` is whether that is the operator's word. */
  async pin(work: Work, did: string, multiaddrs: string[], isTyped: boolean): Promise<void> {
    const peerId = libp2pPlaceOf({ did, json: {} })?.peerId
    const own = multiaddrs.filter((one) => (readMultiaddr(one)?.peerId ?? peerId) === peerId)
    if (peerId !== undefined && own.length > 0) await this.#book.pin(work, peerId, did, own, isTyped)
  }

  /** The DID at a multiaddress: a did:key, or a hosted DID whose document lists that peer id. The address is kept. */
  async identify(multiaddr: string): Promise<string> {
    const { transact } = this.#core
    const given = readMultiaddr(multiaddr)
    if (given === undefined || given.port === 0) {
      throw new Refusal('invalid_input', `${quote(multiaddr, 200)} is not ${MULTIADDR_FORM}`, {
        hint: 'Give one that "anp-node status" shows on that node.',
      })
    }
    const isTyped = this.#typed.has(multiaddr)
    const address = { ...given, peerId: undefined }
    const text = writeMultiaddr(address)
    const known = this.#known(multiaddr, isTyped)
    if (known !== undefined) return known
    const host = await this.#load()
    const link = await host.dialer.dial(
      given.peerId,
      [{ address, word: isTyped ? 'typed' : 'local' }],
      'a node',
    )
    const did = await this.#didOf(link.peerId, (await host.callerOn(link, multiaddr)).hello, multiaddr)
    await transact((work) => this.#book.pin(work, link.peerId, did, [text], isTyped))
    this.#identified.set(text, link.peerId)
    return did
  }

  /** The DID that `identify` would give with no dial. */
  knownAt(multiaddr: string): string | undefined {
    return this.#known(multiaddr, false)
  }

  reaches(peer: DidDocument): boolean {
    const place = this.#placeOf(peer)
    if (place === undefined || this.#on === undefined) return false
    if (place.multiaddrs.length > 0 || place.hub !== undefined) return true
    if (place.peerId === this.#on.peerId) return this.#core.settings.p2p.listen.length > 0
    if (this.#host?.links.to(place.peerId) !== undefined) return true
    const entry = this.#book.get(place.peerId)
    if (entry === undefined) return false
    // One that only ever calls may call again, but only a peer that the operator named is waited for.
    const { typed, named, told } = entry
    return typed.length + named.length + told.length > 0 || this.#core.standing(peer.did) === 'named'
  }

  /** An operator who has this node listen on libp2p has chosen it. */
  isPreferred(peer: DidDocument): boolean {
    return this.#core.settings.p2p.listen.length > 0 && peer.did !== this.#core.self.did
  }

  async send(peer: DidDocument, text: string, { timeoutMs }: { timeoutMs: number }): Promise<EgressResponse> {
    const place = this.#placeOf(peer) as Libp2pPlace
    if (place.peerId === this.#on?.peerId) return this.#sendToSelf(peer, text)
    const link = this.#host?.links.to(place.peerId) ?? (await this.#connect(peer, place))
    const caller = await (this.#host as Host).callerOn(link, peer.did)
    return caller.send(text, timeoutMs)
  }

  async transfer(peer: DidDocument, transfer: Transfer): Promise<TransferAnswer> {
    const place = this.#placeOf(peer) as Libp2pPlace
    if (!URL.canParse(transfer.uri))
      throw new DeliveryFailure('invalid_input', `${quote(transfer.uri)} is not a URL`, false)
    if (place.peerId === this.#on?.peerId) {
      this.#checkIsSelf(peer)
      return this.#core.serveTransfer({ ...transfer, path: new URL(transfer.uri).pathname })
    }
    const link = await this.#connect(peer, place)
    return (this.#host as Host).transfer(link, transfer, peer.did)
  }

  /** Dials each of this node's own addresses as a stranger would, and says of each why it failed, if it did. */
  async probe(): Promise<{ multiaddr: string; isRelayed: boolean; failure: string | undefined }[]> {
    const own = dialable(this.#on ? this.#core.settings.p2p.announce : [])
    const routes = [...own.map((address): Route => ({ address, word: 'typed' })), ...this.#relayed()]
    if (routes.length === 0) return []
    const { probe } = await import('./probe.ts')
    const { peerId, resolveHost } = this.#settled()
    return Promise.all(
      routes.map(async (route) => ({
        multiaddr: writeMultiaddr(route.address),
        isRelayed: route.address.relay !== undefined,
        failure: await probe(this.#core, peerId, route, this.#ca(), resolveHost).then(
          () => undefined,
          messageOf,
        ),
      })),
    )
  }

  /** Drops a former tenant's place at the relay, and its circuits. */
  evict(peerId: string): void {
    this.#host?.relay?.evict(peerId)
  }

  /** At a hub: how a tenant stands with the relay. `bytes` are those of the day, in UTC. */
  usageOf(peerId: string): { isConnected: boolean; circuits: number; bytes: number } {
    const now = this.#host?.relay?.usageOf(peerId) ?? { isConnected: false, circuits: 0 }
    return { ...now, bytes: this.#traffic?.of(peerId) ?? 0 }
  }

  /** At a tenant: looks for the hub's relay now, as when the hub has just admitted it. */
  reserveNow(): void {
    this.#tenancy?.wake()
  }

  /** At a tenant: why others cannot reach it through its hub just now, if they cannot. */
  get relayTrouble(): string | undefined {
    return this.#tenancy?.trouble
  }

  /** An address that is in the book serves while its peer is down, as the DID would. */
  #known(multiaddr: string, mustBeTyped: boolean): string | undefined {
    const { self, lineage } = this.#core
    const given = readMultiaddr(multiaddr)
    if (given === undefined) return undefined
    if (given.peerId !== undefined && given.peerId === this.#on?.peerId) return self.did
    const text = writeMultiaddr({ ...given, peerId: undefined })
    const entry = this.#book.get(given.peerId ?? this.#identified.get(text) ?? '')
    const isThere = entry?.typed.includes(text) || (!mustBeTyped && entry?.named.includes(text))
    return entry && isThere ? lineage.latest(entry.did) : undefined
  }

  #relayed(): Route[] {
    const hub = this.#hub
    return hub && hub.url === this.#tenancy?.hub && this.relayTrouble === undefined ? routesThrough(hub) : []
  }

  #settled(): P2pOptions & { peerId: string; directions: Directions; resolveHost: ResolveHost } {
    if (this.#on === undefined) throw new Refusal('unsupported', 'this node was started without libp2p')
    return { ...this.#on, resolveHost: this.#on.resolveHost ?? ((name) => lookup(name, { all: true })) }
  }

  #placeOf(peer: DidDocument): Libp2pPlace | undefined {
    if (!this.#places.has(peer)) this.#places.set(peer, libp2pPlaceOf(peer))
    return this.#places.get(peer)
  }

  #ca(): string[] | undefined {
    const { settings, home } = this.#core
    const { ca } = settings.network
    return ca === undefined ? undefined : [...rootCertificates, readTextFile(resolve(home.path, ca))]
  }

  async #load(): Promise<Host> {
    const { key, resolveHost } = this.#settled()
    const { jobs, policy } = this.#core
    if (jobs.signal.aborted) throw new DeliveryFailure('unavailable', 'the node is stopping', false)
    this.#loading ??= import('./host.ts').then(async ({ Host }) => {
      this.#host = await Host.start(this.#core, {
        key,
        ca: this.#ca(),
        traffic: this.#traffic,
        started: this.#started,
        permitted: (route) => permittedAddresses(route, policy, resolveHost),
        isTenant: (peerId) => this.isTenant(peerId),
        onHello: (peerId, hello, isLocal) => this.#onHello(peerId, hello, isLocal),
      })
      return this.#host
    })
    return this.#loading
  }

  async #onHello(peerId: string, { did, multiaddrs }: Hello, isLocal: boolean): Promise<void> {
    // A hosted DID has its document to say where it is.
    if (did !== didOfPeerId(peerId)) return
    // A full disk must not cut the node off from a peer that is connected.
    await this.#book.hear(peerId, did, multiaddrs, isLocal).catch(() => {})
    this.#core.outbox.wake(did)
  }

  async #didOf(peerId: string, { did }: Hello, multiaddr: string): Promise<string> {
    if (did === didOfPeerId(peerId)) return did
    return this.#core.documents.check(did, (document) => {
      if (libp2pPlaceOf(document)?.peerId === peerId) return did
      const message = `the node at ${multiaddr} claims to be ${quote(did, 200)}, whose document does not list its peer id`
      throw new Refusal('bad_signature', message, { hint: 'Name the peer by its DID or URL.' })
    })
  }

  async #connect(peer: DidDocument, place: Libp2pPlace): Promise<Link> {
    const { directions } = this.#settled()
    const host = await this.#load()
    const link = host.links.to(place.peerId)
    if (link !== undefined) return link
    const { routes, sources } = await directions.to(peer, place)
    return host.dialer.connect(place.peerId, routes, peer.did).catch((error: unknown) => {
      for (const did of sources) directions.recheck(did)
      // A did:key that cannot be dialled may yet connect, and one that the operator named is waited for.
      if (sources.length > 0 || this.#core.standing(peer.did) !== 'named') throw error
      throw new DeliveryFailure('unreachable', messageOf(error), false, { hint: (error as Refusal).hint })
    })
  }

  async #reserve(url: string): Promise<AbortSignal> {
    const { directions } = this.#settled()
    const host = await this.#load()
    // Where the hub's pages are down and its relay is not, the last addresses still serve.
    const hub = await directions.hubAt(url).catch((error: unknown) => {
      if (this.#hub?.url !== url) throw error
      return this.#hub
    })
    this.#hub = hub
    const link =
      host.placeAt(hub.peerId) ??
      (await host.dialer.connect(hub.peerId, hub.routes, 'its relay').catch((error: unknown) => {
        directions.recheck(hub.did)
        throw error
      }))
    await host.reserveAt(link)
    return link.closed
  }

  /** Any document can list this node's peer id, and must not have its requests taken as this node's own. */
  #checkIsSelf({ did }: DidDocument): void {
    if (did !== this.#core.self.did)
      throw new DeliveryFailure('wrong_recipient', `${did} lists this node's peer id as its own`, false)
  }

  async #sendToSelf(peer: DidDocument, text: string): Promise<EgressResponse> {
    this.#checkIsSelf(peer)
    const reply = await this.#core.gate.receive(Buffer.from(text))
    return { status: 200, headers: {}, body: Buffer.from(reply.text) }
  }
}
