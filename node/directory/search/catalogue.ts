import type { SearchRequest } from '../../../protocol/directory-search.ts'
import { bestOf, type Scored, type Word } from './best.ts'
import * as keys from './keys.ts'
import { isAffordable, isNamedBy } from './match.ts'
import { Shelves } from './shelves.ts'
import type { SlotSet } from './slot-set.ts'
import { answers, type Claim, claimsOf, type Subject } from './subject.ts'
import { STRONGEST, strengthsOf, wantedBy } from './words.ts'

export interface Filed {
  /** Where the store has it. */
  key: string
  digest: string
  untilMs: number
}

export interface Entry extends Filed {
  did: string | undefined
  /** None are kept where they are too large. Then only the stored listing can say whether it passes. */
  claims: Claim[] | undefined
  offers: { slot: number; price: string | undefined; shelves: string }[]
}

const MAX_CLAIMS_LENGTH = 2048
const NO_CLAIMS: Claim[] = []
const SEPARATOR = '\n'

/** A rare word counts for more. It is a whole number, so that equal scores are equal. */
export const rarityOf = (having: number, all: number): number => Math.ceil(8 * Math.log2(1 + all / having))

/** Agents in memory, with a slot for each offer. Of equal matches, the one in the lower slot comes first. */
export class Catalogue {
  readonly #entries = new Map<string, Entry>()
  readonly #bySlot: (Entry | undefined)[] = []
  readonly #freeSlots: number[] = []
  readonly #shelves = new Shelves()
  /** The keys of the price bands in use, by currency. */
  readonly #bands = new Map<string, Set<string>>()

  /** An agent that was there keeps its slots, so a renewal does not move it. */
  put({ key, digest, untilMs }: Filed, subject: Subject): void {
    const before = this.#entries.get(key)
    if (before?.digest === digest) {
      before.untilMs = untilMs
      return
    }
    this.delete(key)
    const { did } = subject
    const claims = claimsOf(subject)
    const common = new Set([keys.EVERY, ...(did === undefined ? [] : keys.agentKeys(did))])
    for (const { types, issuer } of claims) for (const type of types) common.add(keys.claimKey(type, issuer))
    const strengths = strengthsOf(subject)
    const offers = subject.offers.map(({ id, tags, price }, at) => {
      const shelves = [...common, keys.capabilityKey(id), ...new Set(tags.map(keys.tagKey))]
      if (price !== undefined) shelves.push(keys.priceKey(price))
      for (const [stem, strength] of strengths[at] ?? []) shelves.push(keys.wordKey(stem, strength))
      const slot = this.#freeSlots.pop() ?? this.#bySlot.push(undefined) - 1
      for (const shelf of shelves) this.#shelve(shelf, slot)
      return { slot, price, shelves: shelves.join(SEPARATOR) }
    })
    const entry: Entry = { key, digest, untilMs, did, claims: keptOf(claims), offers }
    for (const { slot } of offers) this.#bySlot[slot] = entry
    this.#entries.set(key, entry)
  }

  delete(key: string): void {
    for (const { slot, shelves } of this.#entries.get(key)?.offers.toReversed() ?? []) {
      for (const shelf of shelves.split(SEPARATOR)) this.#unshelve(shelf, slot)
      this.#bySlot[slot] = undefined
      this.#freeSlots.push(slot)
    }
    this.#entries.delete(key)
  }

  /** The best `count` of those that `mayShow`, best first. */
  search(request: SearchRequest, count: number, mayShow: (entry: Entry) => boolean): Scored<Entry>[] {
    const { max_price: limit, required = [], agents } = request
    const admit = (slot: number): Entry | undefined => {
      const entry = this.#bySlot[slot] as Entry
      const passes =
        isAffordable(entry.offers.find((offer) => offer.slot === slot)?.price, limit) &&
        required.every((ask) => entry.claims?.some((claim) => answers(claim, ask)) ?? true) &&
        isNamedBy(entry.did, agents) &&
        mayShow(entry)
      return passes ? entry : undefined
    }
    return bestOf({ words: this.#wordsOf(request), filters: this.#filtersOf(request), admit, count })
  }

  #wordsOf({ text }: SearchRequest): Word[] {
    const every = this.#shelves.get(keys.EVERY)
    if (every === undefined) return []
    const wanted = wantedBy(text)
    if (wanted === undefined) return [[{ set: every, worth: 1 }]]
    const words = [...wanted.keys()].map((stem) => {
      const word: Word = []
      for (let strength = STRONGEST; strength > 0; strength--) {
        const set = this.#shelves.get(keys.wordKey(stem, strength))
        if (set !== undefined) word.push({ set, worth: strength })
      }
      const having = word.reduce((sum, { set }) => sum + set.size, 0)
      for (const lane of word) lane.worth *= rarityOf(having, every.size)
      return word
    })
    return words.filter((word) => word.length > 0).sort((a, b) => (b[0]?.worth ?? 0) - (a[0]?.worth ?? 0))
  }

  #filtersOf(request: SearchRequest): SlotSet[][] {
    const { capability, tags = [], max_price: limit, required = [], agents = [] } = request
    const filters = [
      ...tags.map((tag) => [keys.tagKey(tag)]),
      ...agents.map((rule) => [keys.ruleKey(rule)]),
      ...required.map(({ type, issuers }) => issuers.map((issuer) => keys.claimKey(type, issuer))),
    ]
    if (capability !== undefined) filters.push([keys.capabilityKey(capability)])
    if (limit !== undefined) {
      const last = keys.priceKey(limit)
      const bands = [...(this.#bands.get(keys.currencyOf(last)) ?? [])]
      filters.push([keys.FREE_KEY, ...bands.filter((band) => band <= last)])
    }
    return filters.map((any) => [...new Set(any)].flatMap((shelf) => this.#shelves.get(shelf) ?? []))
  }

  #shelve(shelf: string, slot: number): void {
    if (!this.#shelves.add(shelf, slot) || !keys.isPriceKey(shelf)) return
    const currency = keys.currencyOf(shelf)
    this.#bands.set(currency, (this.#bands.get(currency) ?? new Set<string>()).add(shelf))
  }

  #unshelve(shelf: string, slot: number): void {
    if (!this.#shelves.delete(shelf, slot) || !keys.isPriceKey(shelf)) return
    const bands = this.#bands.get(keys.currencyOf(shelf))
    bands?.delete(shelf)
    if (bands?.size === 0) this.#bands.delete(keys.currencyOf(shelf))
  }
}

function keptOf(claims: Claim[]): Claim[] | undefined {
  if (claims.length === 0) return NO_CLAIMS
  const text = JSON.stringify(claims)
  // A copy, since parts of a credential's text would keep all of it alive.
  return text.length > MAX_CLAIMS_LENGTH ? undefined : (JSON.parse(text) as Claim[])
}
