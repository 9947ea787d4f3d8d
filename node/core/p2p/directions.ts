import { dialable } from '../../../config/multiaddr.ts'
import { documentUrl } from '../../../did/did.ts'
import type { DidDocument } from '../../../did/document.ts'
import { type Libp2pPlace, libp2pPlaceOf } from '../../../did/peer-id.ts'
import { messageOf, quote, Refusal } from '../../../did/refusal.ts'
import type { Core } from '../core.ts'
import { DeliveryFailure } from '../egress/egress.ts'
import type { AddressBook } from './address-book.ts'
import type { Route } from './routes.ts'

/** The DID of the node at a URL. */
export type Locate = (url: string) => Promise<string>

export interface Hub {
  url: string
  did: string
  peerId: string
  routes: Route[]
}

const routesAt = (texts: string[] | undefined, word: Route['word']): Route[] =>
  dialable(texts ?? []).map((address) => ({ address, word }))

export const routesThrough = ({ peerId: relay, routes }: Hub): Route[] =>
  routes.map(({ address, word }) => ({ address: { ...address, relay }, word }))

/** Works out the ways to a peer: from the address book, its document, and the document of its hub. */
export class Directions {
  readonly #core: Core
  readonly #book: AddressBook
  readonly #locate: Locate

  constructor(core: Core, book: AddressBook, locate: Locate) {
    this.#core = core
    this.#book = book
    this.#locate = locate
  }

  /** Those that need no look-up, best first. */
  direct(did: string, { peerId, multiaddrs }: Libp2pPlace): Route[] {
    const entry = this.#book.get(peerId)
    const heard = entry?.isLocal ? 'local' : 'foreign'
    const isLocal = multiaddrs.length > 0 && new URL(documentUrl(did)).hostname === 'localhost'
    const routes = [
      ...routesAt(entry?.typed, 'typed'),
      ...routesAt(multiaddrs, isLocal ? 'local' : 'foreign'),
      ...routesAt(entry?.named, heard),
      ...routesAt(entry?.told, heard),
    ]
    const keys = routes.map(({ address }) => JSON.stringify(address))
    return routes.filter((_route, at) => keys.indexOf(keys[at] as string) === at)
  }

  /** `sources` are the DIDs whose documents gave the routes. */
  async to({ did }: DidDocument, place: Libp2pPlace): Promise<{ routes: Route[]; sources: string[] }> {
    const direct = { routes: this.direct(did, place), sources: did.startsWith('did:key:') ? [] : [did] }
    if (place.hub === undefined) return direct
    try {
      // Otherwise any document could send this node to any URL.
      if (!documentUrl(did).startsWith(`${place.hub.replace(/^http:/, 'https:')}/`))
        throw new Refusal(
          'forbidden',
          `its document names the hub ${quote(place.hub)}, which does not host it`,
        )
      if (place.hub === this.#core.self.url)
        throw new Refusal('unreachable', 'it is not connected to this node')
      const hub = await this.hubAt(place.hub)
      return { routes: [...direct.routes, ...routesThrough(hub)], sources: [did, hub.did] }
    } catch (error) {
      if (direct.routes.length > 0) return direct
      const { code, hint } = error as Refusal
      const message = `cannot reach ${did} through its hub: ${messageOf(error)}`
      throw new DeliveryFailure(code === 'forbidden' ? code : 'unreachable', message, false, { hint })
    }
  }

  async hubAt(url: string): Promise<Hub> {
    const document = await this.#core.documents.follow(await this.#locate(url))
    const place = libp2pPlaceOf(document)
    const routes = place === undefined ? [] : this.direct(document.did, place)
    if (place === undefined || routes.length === 0) {
      this.recheck(document.did)
      throw new Refusal('unreachable', `the node at ${url} lists no libp2p address, so it is not a hub`)
    }
    // An operator who typed the hub's host, or a tenant's there, means the relay on that host too.
    const at = new URL(url)
    const typedHost = this.#core.policy.reachOf(at, at) === 'any' ? at.hostname : undefined
    return {
      url,
      did: document.did,
      peerId: place.peerId,
      routes: routes
        .filter(({ address }) => address.relay === undefined)
        .map((route) => (route.address.host === typedHost ? { ...route, word: 'typed' } : route)),
    }
  }

  /** An address that fails may have changed. */
  recheck(did: string): void {
    this.#core.jobs.run('recheck addresses', () => this.#core.documents.recheck(did))
  }
}
