import type { Connection, Stream } from '@libp2p/interface'
import type { Caller } from './envelopes.ts'

/** A connection, and what this node has running on it. */
export interface Link {
  connection: Connection
  peerId: string
  /** Aborts when the connection ends. */
  closed: AbortSignal
  caller?: Caller | undefined
  opening?: Promise<Caller> | undefined
  /** The stream on which the peer asks. */
  asking?: Stream | undefined
  /** Whether this node has had a request of its own for the peer. */
  isKnown: boolean
  isGreeted?: boolean
  usedAtMs: number
}

const MAX_PER_PEER = 4

/** The open connections, by peer id, within their bounds. */
export class Links {
  readonly #max: number
  readonly #isKept: (link: Link) => boolean
  readonly #all = new Map<Connection, Link>()
  readonly #byPeer = new Map<string, Link[]>()

  /** Those that `isKept` picks, between a tenant and its hub, are outside the bound and never idle. */
  constructor(max: number, isKept: (link: Link) => boolean) {
    this.#max = max
    this.#isKept = isKept
  }

  /** The newest, since a peer that connects again may have lost the others. */
  to(peerId: string): Link | undefined {
    return this.#byPeer.get(peerId)?.findLast(({ connection }) => connection.status === 'open')
  }

  of(connection: Connection): Link {
    return this.#all.get(connection) ?? this.#add(connection)
  }

  /** Closes those that have carried nothing for so long. */
  sweep(idleMs: number): void {
    for (const link of this.#all.values()) {
      const own = (link.asking?.status === 'open' ? 1 : 0) + (link.caller?.isOpen ? 1 : 0)
      if (link.caller?.isBusy || link.connection.streams.length > own) link.usedAtMs = performance.now()
      else if (performance.now() - link.usedAtMs > idleMs && !this.#isKept(link)) drop(link, 'it was idle')
    }
  }

  #add(connection: Connection): Link {
    const peerId = connection.remotePeer.toString()
    const closed = new AbortController()
    const isKnown = connection.direction === 'outbound'
    const link: Link = { connection, peerId, closed: closed.signal, isKnown, usedAtMs: performance.now() }
    if (connection.status !== 'open') {
      closed.abort()
      return link
    }
    const earlier = this.#byPeer.get(peerId) ?? []
    this.#all.set(connection, link)
    this.#byPeer.set(peerId, [...earlier, link])
    connection.addEventListener('close', () => {
      this.#all.delete(connection)
      const rest = this.#byPeer.get(peerId)?.filter((other) => other !== link) ?? []
      if (rest.length > 0) this.#byPeer.set(peerId, rest)
      else this.#byPeer.delete(peerId)
      closed.abort()
    })
    if (earlier.length >= MAX_PER_PEER) this.#dropOne(earlier, 0, 'its peer has too many connections')
    if (this.#all.size > this.#max) {
      const others = [...this.#all.values()].filter((other) => other !== link)
      this.#dropOne(others, this.#max, 'there are too many connections (p2p.connections)')
    }
    return link
  }

  /** A stranger goes first, and of those the longest unused. */
  #dropOne(links: Link[], room: number, reason: string): void {
    const loose = links.filter((link) => !this.#isKept(link))
    if (loose.length < room) return
    const [first] = loose.sort((a, b) => Number(a.isKnown) - Number(b.isKnown) || a.usedAtMs - b.usedAtMs)
    if (first !== undefined) drop(first, reason)
  }
}

function drop({ connection }: Link, reason: string): void {
  connection.abort(new Error(reason))
}
