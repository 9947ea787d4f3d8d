import type { JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { keyParty } from '../../../did/signer.ts'
import { isUnadmitted, WireRefusal } from '../../../protocol/errors.ts'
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
/** No directory takes a statement from much more than a minute ahead, so after this, it is not telling the truth. */
const OUTBID_FOR_MS = 600_000

const outbid = (): Refusal =>
  new Refusal('stale', 'it holds a later statement from this node', {
    hint: "That passes within minutes. If not, check this node's clock, and that no copy of it is running.",
  })

/**
 * Keeps the directories that this node has joined in step with it. What is owed is worked out from the store in each
 * round, so there is no queue to lose.
 */
export class Memberships {
  readonly table = new Table<Joined>('directory-joined/')
  readonly links = new Map<string, Link>()
  /** What each directory was last seen to hold. */
  readonly held = new Map<string, { seq: string; validUntil: string; doubts: number; atTick: number }>()
  readonly author: Author
  readonly #directory: Directory
  /** When each directory first answered a withdrawal by saying that it holds a later statement. */
  readonly #outbidAtTick = new Map<string, number>()
  #isWatching = false
  #doubts = 0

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

  /** Has the listing sent to every directory again, which shows whether each still takes it. */
  readonly doubt = (): void => {
    this.#doubts++
    this.nudge()
  }

  /** As `doubt`, and waits for the answers. */
  async confirm(withinMs: number): Promise<void> {
    this.doubt()
    await Promise.all([...this.links.values()].map((link) => link.settle(withinMs)))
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
    core.store.watch('identity/current', this.nudge)
    // A directory must see a new credential before the one that it admitted the node by runs out.
    core.store.watch('credential-held/', this.doubt)
  }

  async #round(did: string): Promise<number | undefined> {
    const { clock, jobs, self, settings } = this.#directory.core
    await sleep(clock, GATHER_MS, jobs.signal)
    let row = this.table.get(did)
    if (row?.listedAs !== undefined && (row.listedAs !== self.did || self.isDeactivated)) {
      await this.#sendLast(row).catch((error: unknown) => {
        // If the directory cannot be convinced, the old listing runs out. That must not keep a new one from it.
        const isAgain = error instanceof WireRefusal && error.code === this.links.get(did)?.fault?.code
        if (!isAgain || ['rate_limited', 'unavailable'].includes(error.code)) throw error
      })
      await this.#update(row, row.use === 'listed' && !self.isDeactivated ? self.did : undefined)
      row = this.table.get(did)
    }
    if (row?.listedAs === undefined || jobs.signal.aborted) return undefined
    if (row.use === 'listed') {
      this.#outbidAtTick.delete(did)
      await this.#register(did)
      return Math.min(LOOK_MS, settings.directory.lifetime / 4)
    }
    await this.#withdraw(row)
    return 0
  }

  async #register(did: string): Promise<void> {
    const { core, identity } = this.#directory
    const listing = await this.author.listing(this.#wasOutbid(did))
    const { seq, validUntil } = listing as { seq: string; validUntil: string }
    const repeatMs = Math.max(core.settings.directory.lifetime / REPEATS, LOOK_MS)
    const held = this.held.get(did)
    const doubts = this.#doubts
    const isSure = held?.seq === seq && held.doubts === doubts && this.links.get(did)?.fault === undefined
    if (isSure && core.clock.monotonic() < held.atTick + repeatMs) return
    // A directory that looked before a hub had the document would remember the failure.
    await identity.announce()
    if (await this.#isOutbidBy(did, REGISTER, { listing })) throw outbid()
    this.held.set(did, { seq, validUntil, doubts, atTick: core.clock.monotonic() })
  }

  async #withdraw({ did, unlistedAtMs = 0 }: Joined): Promise<void> {
    const { clock, retention } = this.#directory.core
    this.held.delete(did)
    const ageMs = clock.now() - unlistedAtMs
    const isLive = ageMs < MAX_LIFETIME_MS || !retention.clockIsSteady()
    const withdrawal = isLive ? await this.author.withdrawal(did, this.#wasOutbid(did)) : undefined
    const row = this.table.get(did)
    if (row === undefined || row.use === 'listed' || (isLive && withdrawal === undefined)) return
    try {
      const isOutbid = withdrawal !== undefined && (await this.#isOutbidBy(did, WITHDRAW, { withdrawal }))
      if (isOutbid && this.#outbidForMs(did) < OUTBID_FOR_MS) throw outbid()
    } catch (error) {
      // Only one of whom it holds nothing is asked for admission.
      if (!isUnadmitted(error)) throw error
    }
    this.#outbidAtTick.delete(did)
    await this.#update(row, undefined)
  }

  /** Not counted from the leaving, since a wall clock that was behind then is the usual reason to be outbid. */
  #outbidForMs(did: string): number {
    const tick = this.#directory.core.clock.monotonic()
    if (!this.#outbidAtTick.has(did)) this.#outbidAtTick.set(did, tick)
    return tick - (this.#outbidAtTick.get(did) as number)
  }

  /** Sends a statement. The directory may hold a later one from before this node's clock or store was set back. */
  async #isOutbidBy(did: string, method: string, body: JsonObject): Promise<boolean> {
    const { seq } = readShape(
      Standing,
      await this.#directory.ask(did, method, body),
      "the directory's answer",
    )
    return this.author.isUnknown(Number(seq))
  }

  #wasOutbid(did: string): boolean {
    return this.links.get(did)?.fault?.code === 'stale'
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
    const as = keyParty(core.random(32))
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
