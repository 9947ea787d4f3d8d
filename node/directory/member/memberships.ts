import { ed25519 } from '../../../did/ed25519.ts'
import type { JsonObject } from '../../../did/json.ts'
import { toMultikey } from '../../../did/public-key.ts'
import { Refusal } from '../../../did/refusal.ts'
import { seedSigner } from '../../../did/signer.ts'
import {
  DIRECTORY_PROFILE,
  MAX_LIFETIME_MS,
  REGISTER,
  Standing,
  WITHDRAW,
} from '../../../protocol/listing.ts'
import { readShape } from '../../../protocol/shape.ts'
import { Table } from '../../core/store/table.ts'
import { sleep } from '../../core/world.ts'
import type { Directory } from '../directory.ts'
import { Link } from '../link.ts'
import { isUnadmitted } from '../trouble.ts'
import { Author } from './author.ts'

export interface Joined {
  did: string
  /** As the operator gave it. */
  address: string
  joinedAt: string
  /** `none` is a directory that the node has left, and has yet to tell. */
  use: 'listed' | 'search' | 'none'
  /** The types of credential that were made public in joining it. */
  show: string[]
  /** The DID under which the directory may hold a listing. It is stored before one is sent. */
  listedAs?: string | undefined
  unlistedAtMs?: number | undefined
  withdrawal?: JsonObject | undefined
}

/** How often it looks for what no write announces: a renewal that is due, or a credential that has expired. */
const LOOK_MS = 60_000
/** So often in a lifetime, a listing is sent again, in case the directory has lost or dropped it. */
const REPEATS = 12
/** Lets a burst of changes become one listing. */
const GATHER_MS = 100

/**
 * Keeps the directories that this node has joined in step with it. What is owed is worked out from the store in each
 * round, so there is no queue to lose.
 */
export class Memberships {
  readonly table = new Table<Joined>('directory-joined/')
  readonly links = new Map<string, Link>()
  /** What each directory was last seen to hold. */
  readonly held = new Map<string, { seq: string; validUntil: string; atTick: number }>()
  readonly author: Author
  readonly #directory: Directory
  #isWatching = false

  constructor(directory: Directory) {
    this.#directory = directory
    this.author = new Author(directory)
    this.author.onSigned = this.nudge
  }

  async load(): Promise<void> {
    const { core, identity } = this.#directory
    this.table.onChange((row) => row && identity.peers.trust(row.did))
    await this.table.load(core.store)
    core.documents.watches.push((did) => this.table.get(did) !== undefined)
  }

  start(): void {
    this.table.onChange((row) => {
      if (row !== undefined) this.#open(row)
      this.nudge()
    })
    for (const row of this.table.all()) this.#open(row)
  }

  find(did: string): Joined | undefined {
    return this.table.all().find((row) => this.#directory.core.lineage.same(row.did, did))
  }

  readonly nudge = (): void => {
    for (const link of this.links.values()) link.nudge()
  }

  #open({ did, listedAs }: Joined): void {
    const { core, tasks } = this.#directory
    if (listedAs === undefined || this.links.has(did)) return
    this.links.set(
      did,
      new Link(
        core,
        did,
        () => this.#round(did),
        () => this.links.delete(did),
      ),
    )
    // Only now, since every watcher costs each write of the node a little.
    if (this.#isWatching) return
    this.#isWatching = true
    tasks.offers.table.onChange(this.nudge)
    for (const prefix of ['credential-held/', 'identity/current']) core.store.watch(prefix, this.nudge)
  }

  async #round(did: string): Promise<number | undefined> {
    const { clock, jobs, self, settings } = this.#directory.core
    await sleep(clock, GATHER_MS, jobs.signal)
    let row = this.table.get(did)
    if (row?.listedAs !== undefined && (row.listedAs !== self.did || self.isDeactivated)) {
      await this.#sendLast(row)
      await this.#update(row, row.use === 'listed' && !self.isDeactivated ? self.did : undefined)
      row = this.table.get(did)
    }
    if (row?.listedAs === undefined || jobs.signal.aborted) return undefined
    if (row.use === 'listed') {
      await this.#register(did)
      return Math.min(LOOK_MS, settings.directory.lifetime / 4)
    }
    await this.#withdraw(row)
    return 0
  }

  async #register(did: string): Promise<void> {
    const { core, identity } = this.#directory
    let listing = await this.author.listing()
    const held = this.held.get(did)
    const repeatMs = Math.max(core.settings.directory.lifetime / REPEATS, LOOK_MS)
    if (held !== undefined && held.seq === listing.seq && core.clock.monotonic() < held.atTick + repeatMs)
      return
    this.held.delete(did)
    // A directory that looked before a hub had the document would remember the failure.
    await identity.announce()
    const send = async (): Promise<string> =>
      readShape(Standing, await this.#directory.ask(did, REGISTER, { listing }), "the directory's answer").seq
    let seq = await send()
    if (seq !== listing.seq) {
      listing = await this.author.listing(Number(seq))
      seq = await send()
    }
    if (seq !== listing.seq) throw new Refusal('stale', 'it does not keep the listing that it is sent')
    this.held.set(did, { seq, validUntil: listing.validUntil as string, atTick: core.clock.monotonic() })
  }

  async #withdraw({ did, unlistedAtMs = 0 }: Joined): Promise<void> {
    const { clock } = this.#directory.core
    this.held.delete(did)
    const isLive = clock.now() < unlistedAtMs + MAX_LIFETIME_MS
    const withdrawal = isLive ? await this.author.withdrawal(did) : undefined
    const row = this.table.get(did)
    if (row === undefined || row.use === 'listed' || (isLive && withdrawal === undefined)) return
    try {
      if (withdrawal !== undefined) await this.#directory.ask(did, WITHDRAW, { withdrawal })
    } catch (error) {
      // Only one of whom it holds nothing is asked for admission.
      if (!isUnadmitted(error)) throw error
    }
    await this.#update(row, undefined)
  }

  /** The keys of a DID that has ended are gone, but its last document speaks for it. */
  async #sendLast({ did, listedAs }: Joined): Promise<void> {
    const { core, identity } = this.#directory
    const { former = [], last: own } = identity.own.published
    const last = former.find((one) => one.did === listedAs)?.document ?? own
    this.held.delete(did)
    if (last === undefined) return
    await identity.announce()
    if (!core.self.isDeactivated || core.lineage.same(did, core.self.did)) {
      await this.#directory.ask(did, WITHDRAW, { last })
      return
    }
    // A deactivated node has no name left to call by, and any will do.
    const seed = core.random(32)
    const key = toMultikey(ed25519.keyPair(seed).publicKey)
    const as = { did: `did:key:${key}`, signer: seedSigner(seed, `did:key:${key}#${key}`) }
    await core.wire.call({ to: did, method: WITHDRAW, profile: DIRECTORY_PROFILE, body: { last }, as })
  }

  /** Unless the operator has changed the row meanwhile, which the next round will see. */
  #update(row: Joined, listedAs: string | undefined): Promise<void> {
    const key = this.table.keyOf(row.did)
    return this.#directory.core.transact(async (work) => {
      if ((await work.getText(key)) !== JSON.stringify(row)) return
      if (listedAs === undefined && row.use !== 'search') work.delete(key)
      else work.put(key, { ...row, listedAs, withdrawal: undefined, unlistedAtMs: undefined })
    })
  }
}
