import { LRUCache } from 'lru-cache'
import { MULTIADDR_FORM, readMultiaddr, writeMultiaddr } from '../../../config/multiaddr.ts'
import { didOfPeerId, libp2pPlaceOf } from '../../../did/peer-id.ts'
import { quote, Refusal } from '../../../did/refusal.ts'
import type { Core } from '../core.ts'
import type { Route } from './routes.ts'
import type { Runtime } from './runtime.ts'

const MAX_REMEMBERED = 1000
const IDENTIFIED_MS = 60_000

/** Finds the DID at a multiaddress: a did:key, or a hosted DID whose document lists that peer id. */
export class Identifier {
  readonly #core: Core
  readonly #typed = new LRUCache<string, true>({ max: MAX_REMEMBERED })
  /** The peer ids at addresses that name none. */
  readonly #found = new LRUCache<string, string>({ max: MAX_REMEMBERED, ttl: IDENTIFIED_MS })

  constructor(core: Core) {
    this.#core = core
  }

  trust(multiaddr: string): void {
    this.#typed.set(multiaddr, true)
  }

  async identify(runtime: Runtime, multiaddr: string): Promise<string> {
    const given = readMultiaddr(multiaddr)
    if (given === undefined || given.port === 0) throw malformed(multiaddr)
    const isTyped = this.#typed.has(multiaddr)
    const known = this.known(runtime, multiaddr, isTyped)
    if (known !== undefined) return known
    const route: Route = { address: { ...given, peerId: undefined }, word: isTyped ? 'typed' : 'local' }
    const text = writeMultiaddr(route.address)
    const host = await runtime.load()
    const link = await host.dialer.dial(given.peerId, [route], 'a node')
    const { did } = (await host.callerOn(link, multiaddr)).hello
    await this.#check(did, link.peerId, multiaddr)
    await this.#core.transact((work) => runtime.book.pin(work, link.peerId, did, [text], isTyped))
    this.#found.set(text, link.peerId)
    return did
  }

  /** An address that is in the book serves while its peer is down, as the DID would. */
  known({ peerId, book }: Runtime, multiaddr: string, mustBeTyped: boolean): string | undefined {
    const { self, lineage } = this.#core
    const given = readMultiaddr(multiaddr)
    if (given === undefined) return undefined
    if (given.peerId === peerId) return self.did
    const text = writeMultiaddr({ ...given, peerId: undefined })
    const entry = book.get(given.peerId ?? this.#found.get(text) ?? '')
    const isThere = entry?.typed.includes(text) || (!mustBeTyped && entry?.named.includes(text))
    return entry && isThere ? lineage.latest(entry.did) : undefined
  }

  async #check(did: string, peerId: string, multiaddr: string): Promise<void> {
    if (did === didOfPeerId(peerId)) return
    await this.#core.documents.check(did, (document) => {
      if (libp2pPlaceOf(document)?.peerId === peerId) return
      const message = `the node at ${multiaddr} claims to be ${quote(did, 200)}, whose document does not list its peer id`
      throw new Refusal('bad_signature', message, { hint: 'Name the peer by its DID or URL.' })
    })
  }
}

function malformed(multiaddr: string): Refusal {
  const ids = [...multiaddr.matchAll(/\/p2p\/([^/]*)/g)].map(([, id = '']) => id)
  const bad = ids.find((id) => didOfPeerId(id) === undefined)
  const message =
    bad === undefined
      ? `${quote(multiaddr, 200)} is not ${MULTIADDR_FORM}`
      : `the peer id ${quote(bad)} is cut short or mistyped: one has 52 characters, and begins with 12D3KooW`
  return new Refusal('invalid_input', message, {
    hint: 'Give a multiaddress as "anp-node status" shows it on that node.',
  })
}
