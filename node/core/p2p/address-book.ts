import { dialable, writeMultiaddr } from '../../../config/multiaddr.ts'
import type { Core } from '../core.ts'
import { Table } from '../store/table.ts'
import type { Work } from '../work.ts'

/** Where a peer id is, beyond what a document says. */
export interface Entry {
  peerId: string
  did: string
  /** The operator gave these, and so means them wherever they lead. */
  typed: string[]
  /** An agent or a third party gave these. */
  named: string[]
  /** What the peer last said of itself. */
  told: string[]
  /** Whether it said so from this machine. */
  isLocal: boolean
  atMs: number
}

const MAX_EACH = 16
/** Anyone can make a did:key and connect. */
export const MAX_STRANGERS = 1000

const tidy = (texts: string[]): string[] =>
  [...new Set(dialable(texts).map(writeMultiaddr))].slice(0, MAX_EACH)

export class AddressBook {
  readonly #core: Core
  readonly #table = new Table<Entry>('p2p-address/')

  constructor(core: Core) {
    this.#core = core
  }

  load(): Promise<void> {
    return this.#table.load(this.#core.store)
  }

  get(peerId: string): Entry | undefined {
    return this.#table.get(peerId)
  }

  /** The latest come first, and push the oldest out. */
  pin(work: Work, peerId: string, did: string, multiaddrs: string[], isTyped: boolean): Promise<void> {
    const list = isTyped ? 'typed' : 'named'
    return this.#change(work, peerId, did, (entry) => ({
      did,
      [list]: tidy([...multiaddrs, ...entry[list]]),
    }))
  }

  /** Keeps what a did:key said of itself, on a connection that proved its key. */
  async hear(peerId: string, did: string, multiaddrs: string[], isLocal: boolean): Promise<void> {
    const told = tidy(multiaddrs)
    const known = this.get(peerId)
    if (known?.isLocal === isLocal && known.told.join() === told.join()) return
    await this.#core.transact((work) => this.#change(work, peerId, did, () => ({ told, isLocal })))
  }

  async #change(
    work: Work,
    peerId: string,
    did: string,
    edit: (entry: Entry) => Partial<Entry>,
  ): Promise<void> {
    const key = this.#table.keyOf(peerId)
    const stored = await work.get<Entry>(key)
    if (stored === undefined) this.#makeRoom(work)
    const entry = stored ?? { peerId, did, typed: [], named: [], told: [], isLocal: false, atMs: 0 }
    work.put(key, { ...entry, ...edit(entry), atMs: work.now })
  }

  #makeRoom(work: Work): void {
    const all = this.#table.all()
    if (all.length < MAX_STRANGERS) return
    const strangers = all.filter(
      ({ did, typed }) => typed.length === 0 && this.#core.standing(did) !== 'named',
    )
    const oldest = strangers.sort((a, b) => b.atMs - a.atMs).slice(MAX_STRANGERS - 1)
    for (const { peerId } of oldest) work.delete(this.#table.keyOf(peerId))
  }
}
