import type { DidDocument } from '../../did/document.ts'
import type { JsonObject } from '../../did/json.ts'
import type { Store } from './store/store.ts'
import { Table } from './store/table.ts'
import type { Work } from './work.ts'

/** One verified succession, with the last document of `did` as its proof. */
export interface Tie {
  did: string
  successor: string
  document: JsonObject
}

export const tieOf = ({ did, json }: DidDocument, successor: string): Tie => ({
  did,
  successor,
  document: json,
})

/**
 * Which DIDs are one party. Rules, blocks and tasks keep the DID that they were made with, and are read
 * through this, so a succession rewrites nothing. The first tie seen for a DID stands for good.
 */
export class Lineage {
  readonly #table = new Table<Tie>('succession/')
  readonly #from = new Map<string, Tie>()
  readonly #to = new Map<string, Tie>()

  async load(store: Store): Promise<void> {
    this.#table.onChange((tie) => tie && this.learn(tie))
    await this.#table.load(store)
  }

  successorOf(did: string): string | undefined {
    return this.#from.get(did)?.successor
  }

  /** The party's present DID, as far as is known here. */
  latest(did: string): string {
    for (let tie = this.#from.get(did); tie !== undefined; tie = this.#from.get(did)) did = tie.successor
    return did
  }

  /** Every DID of the party, the latest first. */
  namesOf(did: string): string[] {
    const latest = this.latest(did)
    return this.#to.has(latest) ? [latest, ...this.tiesTo(latest).map((tie) => tie.did)] : [latest]
  }

  same(one: string, other: string): boolean {
    return one === other || this.latest(one) === this.latest(other)
  }

  /** Whether `later` is `earlier`, or has succeeded it. */
  leadsTo(earlier: string, later: string): boolean {
    return earlier === later || this.tiesTo(later).some(({ did }) => did === earlier)
  }

  /** The ties that lead to a DID, the nearest first. */
  tiesTo(did: string): Tie[] {
    const ties: Tie[] = []
    for (let tie = this.#to.get(did); tie !== undefined; tie = this.#to.get(tie.did)) ties.push(tie)
    return ties
  }

  /** The last documents that lead from one DID of a party to a later one, oldest first. */
  between(earlier: string, later: string): JsonObject[] {
    const ties = this.tiesTo(later)
    const count = ties.findIndex(({ did }) => did === earlier) + 1
    return ties
      .slice(0, count)
      .map(({ document }) => document)
      .reverse()
  }

  /** Takes a tie into memory, unless it would make a fork, a merge or a circle. */
  learn(tie: Tie): void {
    if (this.#from.has(tie.did) || this.#to.has(tie.successor) || this.same(tie.did, tie.successor)) return
    this.#from.set(tie.did, tie)
    this.#to.set(tie.successor, tie)
  }

  unstored(did: string): Tie[] {
    return this.tiesTo(did).filter((tie) => this.#table.get(tie.did) === undefined)
  }

  store(work: Work, tie: Tie): void {
    work.put(this.#table.keyOf(tie.did), tie)
  }

  /** Strangers can make successions without end, so theirs last only as long as their cached document. */
  forget(did: string): void {
    if (this.#from.has(did)) return
    for (const tie of this.unstored(did)) {
      this.#from.delete(tie.did)
      this.#to.delete(tie.successor)
    }
  }

  /** The earliest DID that the party is known to have had. */
  first(did: string): string {
    return this.namesOf(did).at(-1) as string
  }
}
