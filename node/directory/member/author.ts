import { digestOf } from '../../../did/digest.ts'
import type { JsonObject } from '../../../did/json.ts'
import { addProof, keyIdOf } from '../../../did/proof.ts'
import { timestamp } from '../../../did/time.ts'
import { MAX_LIFETIME_MS } from '../../../protocol/listing.ts'
import { Serial } from '../../core/serial.ts'
import { readJson } from '../../core/store/store.ts'
import type { Directory } from '../directory.ts'
import { type Draft, draftListing } from './draft.ts'

/** The node's last statement. */
interface Latest {
  seq: number
  statement: JsonObject
  /** The digest of all that a listing was made from. */
  source?: string | undefined
}

const LATEST = 'directory-statement'
/** Nothing binds a directory to the truth, and it must not be able to keep the node signing. */
const OUTBID_PAUSE_MS = 60_000

/** Signs the node's statements, one at a time. Each is stored before it is sent, so no `seq` is used twice. */
export class Author {
  /** Called when there is a new one. */
  onSigned = (): void => {}
  readonly #directory: Directory
  readonly #turns = new Serial()

  constructor(directory: Directory) {
    this.#directory = directory
  }

  draft(): Draft {
    const listed = this.#directory.memberships.table.all().filter(({ use }) => use === 'listed')
    return draftListing(this.#directory, [...new Set(listed.flatMap(({ show }) => show))].sort())
  }

  /** The listing that should stand. `isOutbid` is a directory's word that it holds a later statement. */
  listing(isOutbid = false): Promise<JsonObject> {
    return this.#turns.run(async () => {
      const { store, self, settings, transact } = this.#directory.core
      const { lifetime } = settings.directory
      const latest = await readJson<Latest>(store, LATEST)
      const { content } = this.draft()
      const source = digestOf([self.document.digest, lifetime, content])
      if (latest?.source === source && this.#stands(latest.seq, lifetime / 2, isOutbid))
        return latest.statement
      const next = await this.#sign('Listing', content, this.#floorOf(latest), lifetime)
      await transact((work) => work.put(LATEST, { ...next, source }))
      this.onSigned()
      return next.statement
    })
  }

  /**
   * The withdrawal for a directory that the node has left. It is signed once, and the listing for the others is then
   * signed anew, so that however late it arrives, it hides the node from none of them.
   */
  withdrawal(did: string, isOutbid = false): Promise<JsonObject | undefined> {
    return this.#turns.run(async () => {
      const { core, memberships } = this.#directory
      const { table } = memberships
      const row = table.get(did)
      if (row === undefined || row.use === 'listed') return undefined
      const made = row.withdrawal
      const isUsable = made !== undefined && keyIdOf(made) === core.self.signer.keyId
      if (isUsable && this.#stands(Number(made.seq), MAX_LIFETIME_MS, isOutbid)) return made
      const floor = this.#floorOf(await readJson<Latest>(core.store, LATEST))
      const next = await this.#sign('Withdrawal', {}, floor, MAX_LIFETIME_MS)
      const isStored = await core.transact(async (work) => {
        if ((await work.getText(table.keyOf(did))) !== JSON.stringify(row)) return false
        work.put(table.keyOf(did), { ...row, withdrawal: next.statement })
        work.put(LATEST, next)
        return true
      })
      this.onSigned()
      return isStored ? next.statement : undefined
    })
  }

  /** Whether this node has signed nothing as late as that, as far as it remembers. */
  async isUnknown(seq: number): Promise<boolean> {
    return seq > ((await readJson<Latest>(this.#directory.core.store, LATEST))?.seq ?? 0)
  }

  #stands(seq: number, forMs: number, isOutbid: boolean): boolean {
    const ageMs = this.#directory.core.clock.now() - seq
    return !this.#isAhead(seq) && ageMs < Math.min(forMs, isOutbid ? OUTBID_PAUSE_MS : forMs)
  }

  /** What was signed while the clock was wrong, no directory took. Counting on from it would keep the node out. */
  #isAhead(seq: number): boolean {
    const { clock, settings } = this.#directory.core
    return seq > clock.now() + settings.limits.clockAhead
  }

  #floorOf(latest: Latest | undefined): number {
    return latest === undefined || this.#isAhead(latest.seq) ? 0 : latest.seq
  }

  async #sign(type: string, content: object, floor: number, forMs: number): Promise<Latest> {
    const { self, clock } = this.#directory.core
    // By the clock, it goes on rising after the store has been lost.
    const seq = Math.max(floor + 1, clock.now())
    const head = {
      type,
      version: '1',
      issuer: self.did,
      seq: String(seq),
      validUntil: timestamp(seq + forMs),
    }
    return { seq, statement: await addProof({ ...head, ...content }, self.signer, clock.now()) }
  }
}
