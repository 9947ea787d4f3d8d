import type { DidDocument } from '../../../did/document.ts'
import { type Libp2pPlace, libp2pPlaceOf } from '../../../did/peer-id.ts'
import { messageOf, quote, type Refusal } from '../../../did/refusal.ts'
import type { Core } from '../core.ts'
import { DeliveryFailure, type EgressResponse } from '../egress/egress.ts'
import type { Transfer, TransferAnswer } from '../transfer.ts'
import type { Transport } from '../transport.ts'
import type { Host } from './host.ts'
import type { Link } from './links.ts'
import type { Runtime } from './runtime.ts'

export class Libp2pTransport implements Transport {
  readonly #core: Core
  readonly #runtime: Runtime
  readonly #places = new WeakMap<DidDocument, Libp2pPlace | undefined>()

  constructor(core: Core, runtime: Runtime) {
    this.#core = core
    this.#runtime = runtime
  }

  reaches(peer: DidDocument): boolean {
    const place = this.#placeOf(peer)
    if (place === undefined) return false
    if (place.multiaddrs.length > 0 || place.hub !== undefined) return true
    if (place.peerId === this.#runtime.peerId) return this.#core.settings.p2p.listen.length > 0
    if (this.#runtime.host?.links.to(place.peerId) !== undefined) return true
    const entry = this.#runtime.book.get(place.peerId)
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
    if (place.peerId === this.#runtime.peerId) return this.#sendToSelf(peer, text)
    const host = this.#runtime.host ?? (await this.#runtime.load())
    const link = host.links.to(place.peerId) ?? (await this.#connect(host, peer, place))
    const caller = await host.callerOn(link, peer.did)
    return caller.send(text, timeoutMs)
  }

  async transfer(peer: DidDocument, transfer: Transfer): Promise<TransferAnswer> {
    const place = this.#placeOf(peer) as Libp2pPlace
    if (!URL.canParse(transfer.uri))
      throw new DeliveryFailure('invalid_input', `${quote(transfer.uri)} is not a URL`, false)
    if (place.peerId === this.#runtime.peerId) {
      this.#checkIsSelf(peer)
      return this.#core.serveTransfer({ ...transfer, path: new URL(transfer.uri).pathname })
    }
    const host = await this.#runtime.load()
    return host.transfer(await this.#connect(host, peer, place), transfer, peer.did)
  }

  #placeOf(peer: DidDocument): Libp2pPlace | undefined {
    if (!this.#places.has(peer)) this.#places.set(peer, libp2pPlaceOf(peer))
    return this.#places.get(peer)
  }

  async #connect(host: Host, peer: DidDocument, place: Libp2pPlace): Promise<Link> {
    const { directions } = this.#runtime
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
