import { digestOf } from '../../did/digest.ts'
import { Refusal } from '../../did/refusal.ts'
import { isCredentialRule } from '../../protocol/credential-rule.ts'
import { Bell } from '../core/bell.ts'
import { Serial } from '../core/serial.ts'
import { type Entry, pages, readJson } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'
import type { Directory } from './directory.ts'
import { hopOf } from './listing-kind.ts'
import { putRow, reroute, stateOf } from './listings.ts'
import { DIRECT, LISTING_PREFIX, type ListingRow, listingKey, MEMBER_PREFIX, type Member } from './row.ts'

/** The digest of the rules that every row was last held to. It is written last, so a crash repeats the review. */
const REVIEWED = 'directory-reviewed'
const UNDER_WAY = 'under way'

/** Drops those whom the directory no longer admits, though they never call again, and restores those whom it does. */
export class Review {
  readonly #directory: Directory
  readonly #wake: Bell
  readonly #turns = new Serial()
  #isAsked = false

  constructor(directory: Directory) {
    this.#directory = directory
    this.#wake = new Bell(directory.core)
  }

  readonly nudge = (): void => {
    this.#isAsked = true
    this.#wake.ring()
  }

  async keepUp(): Promise<void> {
    const { jobs, settings } = this.#directory.core
    for (this.#isAsked = false; !jobs.signal.aborted; ) {
      await jobs.persist(() => this.run())
      await this.#wake.until(() => this.#isAsked, settings.trust.statusMaxAge / 2)
    }
  }

  /** For a write that changes which rows should stand, though the rules may come to read as they did. */
  require(work: Work): void {
    work.delete(REVIEWED)
  }

  run(): Promise<void> {
    return this.#turns.run(async () => {
      const { core, access, identity } = this.#directory
      const barred = [...access.bars.all(), ...identity.peers.blocked.all()].map(({ rule }) => rule)
      const digest = digestOf([access.rules.toSorted(), barred.toSorted()])
      const wasAsked = this.#isAsked
      this.#isAsked = false
      const hasChanged = wasAsked || digest !== (await readJson(core.store, REVIEWED))
      if (hasChanged) await core.transact((work) => work.put(REVIEWED, UNDER_WAY))
      if (hasChanged || access.rules.some(isCredentialRule))
        await this.#each(MEMBER_PREFIX, (page) => this.#reviewMembers(page))
      if (!hasChanged) return
      await this.#each(LISTING_PREFIX, (page) => this.#reviewRows(page))
      await core.transact(async (work) => {
        if (!core.jobs.signal.aborted && (await work.get(REVIEWED)) === UNDER_WAY) work.put(REVIEWED, digest)
      })
    })
  }

  async #each(prefix: string, review: (page: Entry[]) => Promise<void>): Promise<void> {
    const { store, jobs } = this.#directory.core
    for await (const page of pages(store, { prefix })) {
      if (jobs.signal.aborted) return
      await review(page)
    }
  }

  async #reviewMembers(page: Entry[]): Promise<void> {
    const { core, access } = this.#directory
    const changes: ((work: Work) => Promise<void>)[] = []
    const review = async ([key, text]: Entry): Promise<void> => {
      const member = JSON.parse(text) as Member
      if (member.untilMs <= core.clock.now()) return
      const lapse = await access.checkMember(member.did).then(
        () => undefined,
        (error: unknown) => (error instanceof Refusal ? error.code : Promise.reject(error as Error)),
      )
      // A node that is stopping can fetch no status list, and that is no fault of the member's.
      if (lapse === member.lapse || core.jobs.signal.aborted) return
      changes.push(async (work) => {
        if ((await work.getText(key)) !== text) return
        work.put(key, { ...member, lapse })
        const row = await work.get<ListingRow>(listingKey(member.did))
        if (row?.digest === member.digest)
          await reroute(this.#directory, work, row, DIRECT, lapse ? undefined : [])
        const facts = { peer: member.did, code: lapse }
        work.audit(lapse ? 'member.dropped' : 'member.restored', facts)
        work.event(lapse ? 'member.dropped' : 'member.restored', facts)
      })
    }
    await Promise.all(page.map(review))
    await core.transact(async (work) => {
      for (const change of changes) await change(work)
    })
  }

  #reviewRows(page: Entry[]): Promise<void> {
    const directory = this.#directory
    return directory.core.transact(async (work) => {
      const sources = [DIRECT, ...directory.following.table.all().map(({ did }) => hopOf(did))]
      const revise = (row: ListingRow): ListingRow | undefined => {
        const kept = Object.entries(row.routes).filter(([source]) => sources.includes(source))
        const isRight =
          kept.length === Object.keys(row.routes).length && stateOf(directory, row) === row.state
        return isRight ? undefined : { ...row, routes: Object.fromEntries(kept) }
      }
      for (const [key, text] of page) {
        // Only a row that is to change is read through the work, so that renewals of the rest are no conflict.
        const row = revise(JSON.parse(text) as ListingRow) && (await work.get<ListingRow>(key))
        const revised = row && revise(row)
        if (revised !== undefined) await putRow(directory, work, row, revised)
      }
    })
  }
}
