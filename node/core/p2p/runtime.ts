import { lookup } from 'node:dns/promises'
import { ed25519 } from '../../../did/ed25519.ts'
import { didOfPeerId, peerIdOf } from '../../../did/peer-id.ts'
import { toMultikey } from '../../../did/public-key.ts'
import { type Signer, seedSigner } from '../../../did/signer.ts'
import type { Core } from '../core.ts'
import { trustedRoots } from '../egress/create.ts'
import { DeliveryFailure } from '../egress/egress.ts'
import type { AddressBook } from './address-book.ts'
import { Directions, type Locate } from './directions.ts'
import type { Hello } from './envelopes.ts'
import type { Host } from './host.ts'
import { Traffic } from './relay/traffic.ts'
import { permittedAddresses, type ResolveHost, type Route } from './routes.ts'

export interface P2pOptions {
  /** Its `keyId` is the public key, as a Multikey. */
  key: Signer
  locate: Locate
  resolveHost?: ResolveHost | undefined
}

const systemResolver: ResolveHost = (name) => lookup(name, { all: true })

function passingKey({ random }: Core): Signer {
  const seed = random(32)
  return seedSigner(seed, toMultikey(ed25519.keyPair(seed).publicKey))
}

/** Loads libp2p at its first use, and holds what is needed before that. */
export class Runtime {
  readonly peerId: string
  readonly book: AddressBook
  readonly directions: Directions
  /** At a hub. */
  readonly traffic: Traffic | undefined
  /** Once it is loaded. */
  host: Host | undefined
  /** Whether it has the node's peer id and ports. Other replicas only dial, each under a peer id of its own. */
  isHolder = false
  /** Lets streams in. */
  admit = (): void => {}
  readonly #started = new Promise<void>((resolve) => (this.admit = resolve))
  readonly #core: Core
  readonly #options: P2pOptions
  #loading: Promise<Host> | undefined

  constructor(core: Core, book: AddressBook, options: P2pOptions) {
    this.#core = core
    this.#options = options
    this.peerId = peerIdOf(options.key.keyId)
    this.book = book
    this.directions = new Directions(core, book, options.locate)
    this.traffic = core.settings.hub.allow.length > 0 ? new Traffic(core) : undefined
  }

  /** Takes the node's peer id, and binds its ports. */
  async hold(): Promise<void> {
    const { p2p, via } = this.#core.settings
    if (!this.isHolder) await this.traffic?.start()
    const before = this.#loading
    this.isHolder = true
    this.#loading = this.host = undefined
    await (await before?.catch(() => undefined))?.close()
    if (p2p.listen.length > 0 || via !== undefined) await this.load()
  }

  async load(): Promise<Host> {
    const core = this.#core
    if (core.jobs.signal.aborted) throw new DeliveryFailure('unavailable', 'the node is stopping', false)
    const { isHolder } = this
    this.#loading ??= import('./host.ts').then(async ({ Host }) => {
      const host = await Host.start(core, {
        key: isHolder ? this.#options.key : passingKey(core),
        listen: isHolder ? core.settings.p2p.listen : [],
        ca: this.#ca(),
        traffic: isHolder ? this.traffic : undefined,
        started: this.#started,
        permitted: this.#permitted,
        isTenant: (peerId) => core.p2p.isTenant(peerId),
        onHello: (peerId, hello, isLocal) => this.#onHello(peerId, hello, isLocal),
      })
      if (isHolder === this.isHolder) this.host = host
      return host
    })
    return this.#loading
  }

  /** Refuses unless the route leads a stranger to this node. */
  async probe(route: Route): Promise<void> {
    const { probe } = await import('./probe.ts')
    await probe(this.#core, passingKey(this.#core), this.peerId, route, this.#ca(), this.#permitted)
  }

  async close(): Promise<void> {
    const host = await this.#loading?.catch(() => undefined)
    await host?.close()
    await this.traffic?.save().catch(() => {})
  }

  readonly #permitted = (route: Route): Promise<string[]> =>
    permittedAddresses(route, this.#core.policy, this.#options.resolveHost ?? systemResolver)

  #ca(): string[] | undefined {
    return trustedRoots(this.#core.settings, this.#core.home)
  }

  async #onHello(peerId: string, { did, multiaddrs }: Hello, isLocal: boolean): Promise<void> {
    // A hosted DID has its document to say where it is.
    if (did !== didOfPeerId(peerId)) return
    // A full disk must not cut the node off from a peer that is connected.
    await this.book.hear(peerId, did, multiaddrs, isLocal).catch(() => {})
    this.#core.outbox.wake(did)
  }
}
