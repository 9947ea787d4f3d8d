import { LRUCache } from 'lru-cache'
import { Deactivated, type DidDocument, UnlistedKey } from '../../did/document.ts'
import { checkPlace, placeIdsIn } from '../../did/place.ts'
import { Refusal } from '../../did/refusal.ts'
import { successorOf } from '../../did/succession.ts'
import { WireRefusal } from '../../protocol/errors.ts'
import { Coalescer } from './coalesce.ts'
import type { Base } from './core.ts'
import { checkDate, DATE_PREFIX, dateKey } from './document-dates.ts'
import { fetchDocument } from './egress/fetch-document.ts'
import type { Tie } from './lineage.ts'
import { traceBack, walkForward } from './successions.ts'
import { isWithin } from './world.ts'

const MAX_AGE_MS = 5 * 60_000
const FAILURE_AGE_MS = 2000
// A forged signature must not be able to make us fetch the document again and again.
const REFRESH_COOLDOWN_MS = 10_000
const MAX_CACHED = 10_000
const MAX_CACHED_BYTES = 32 * 2 ** 20
const EXPIRED = Number.NEGATIVE_INFINITY

interface Cached {
  document: DidDocument
  atMs: number
  /** The same moment on the monotonic clock. That one stands still in sleep, and the other can be set back. */
  atTick?: number
  refreshedAtMs?: number | undefined
  doubtedAtMs?: number | undefined
  claim?: string | undefined
}

const isHosted = (did: string): boolean => placeIdsIn(did).length > 0

function superseded(did: string, successor: string): Refusal {
  return new Refusal('did_superseded', `${did} has been succeeded by ${successor}`)
}

/** Peers' DID documents: cached, looked up once at a time, and never rolled back. */
export class Documents {
  /** Features say here whose successions must be stored though they have no standing, such as the blocked. */
  readonly watches: ((did: string) => boolean)[] = []
  readonly #base: Base
  readonly #isKnown: (did: string) => boolean
  readonly #lookups = new Coalescer<DidDocument>()
  readonly #walks = new Coalescer<DidDocument>()
  readonly #listeners: ((document: DidDocument) => void)[] = []
  readonly #failures = new LRUCache<string, { refusal: Refusal; atMs: number }>({ max: MAX_CACHED })
  readonly #cache = new LRUCache<string, Cached>({
    max: MAX_CACHED,
    maxSize: MAX_CACHED_BYTES,
    sizeCalculation: ({ document }) =>
      JSON.stringify([document.json, this.#base.lineage.unstored(document.did)]).length,
    dispose: (_cached, did, reason) => reason === 'evict' && this.#base.lineage.forget(did),
  })

  constructor(base: Base, isKnown: (did: string) => boolean) {
    this.#base = base
    const isWatched = (name: string): boolean => this.watches.some((watch) => watch(name))
    this.#isKnown = (did) => isKnown(did) || base.lineage.namesOf(did).some(isWatched)
    // Another replica has seen a later document, perhaps without a stolen key.
    if (base.store.shared !== undefined)
      base.store.watch(DATE_PREFIX, (key, date) => this.#outdate(key, Number(date)))
  }

  /** The ages of the documents that are in use. */
  agesMs(): number[] {
    const now = this.#base.clock.now()
    return [...this.#cache.values()].map(({ atMs }) => now - atMs).filter((ageMs) => ageMs < MAX_AGE_MS)
  }

  #outdate(key: string, signedAtMs: number): void {
    for (const [did, { document }] of this.#cache.entries())
      if ((document.signedAtMs ?? signedAtMs) < signedAtMs && dateKey(did) === key) return this.expire(did)
  }

  /** The document, if it is at hand without a look-up. */
  peek(did: string): DidDocument | undefined {
    const { clock } = this.#base
    const cached = this.#cache.get(did)
    if (cached === undefined || !isWithin(clock, cached.atMs, MAX_AGE_MS)) return undefined
    return clock.monotonic() - (cached.atTick ?? 0) < MAX_AGE_MS ? cached.document : undefined
  }

  /** The document of exactly this DID. One that has a successor is refused as `did_superseded`. */
  async resolve(did: string): Promise<DidDocument> {
    const cached = this.peek(did)
    if (cached !== undefined) return cached
    const successor = this.#base.lineage.successorOf(did)
    if (successor !== undefined) throw superseded(did, successor)
    const failure = this.#failures.get(did)
    if (failure !== undefined && isWithin(this.#base.clock, failure.atMs, FAILURE_AGE_MS))
      throw failure.refusal
    return this.#lookUp(did)
  }

  /** The present document of the party that has, or had, this DID. */
  async follow(did: string): Promise<DidDocument> {
    const latest = this.#base.lineage.latest(did)
    try {
      return await this.resolve(latest)
    } catch (error) {
      if (!(error instanceof Refusal) || error.code !== 'did_superseded') throw error
      return this.#walks.run(latest, () => this.#walk(latest))
    }
  }

  /**
   * Runs a check of a signature. If it fails on a cached document, the key may be new: look once more.
   * `isRecent` says that the signature may be only a moment old.
   */
  async check<T>(
    did: string,
    verify: (document: DidDocument) => T | Promise<T>,
    { isRecent = true } = {},
  ): Promise<T> {
    const cached = this.peek(did)
    // A look-up that is already under way may have been answered before the key was made.
    let isFresh = cached === undefined && this.#lookups.running(did) === undefined
    try {
      if (cached === undefined) return await verify(await this.resolve(did))
      try {
        const verified = verify(cached)
        return verified instanceof Promise ? await verified : verified
      } catch (error) {
        if (!(error instanceof Refusal) || error.code !== 'bad_signature') throw error
        const isRunning = this.#lookups.running(did) !== undefined
        const again = this.#refresh(did)
        if (again === undefined) throw error
        isFresh = !isRunning
        return await verify(await again)
      }
    } catch (error) {
      // Without a fresh look, a key that is a moment old cannot be told from one that never was.
      // Nor can it at a hub, which a tenant tells of a new key only after it has begun to use it.
      if (!(error instanceof UnlistedKey) || (isFresh && !(isRecent && isHosted(did)))) throw error
      throw new WireRefusal(error.code, error.message, { retryable: true })
    }
  }

  /** The DID that a cached document says it succeeds, for as long as that is neither proven nor disproven. */
  claimOf(did: string): string | undefined {
    return this.#cache.get(did)?.claim
  }

  /** Stores the date and ties of a cached document, for a peer that was a stranger when it was looked up. */
  async remember(did: string): Promise<void> {
    const cached = this.#cache.get(did)
    if (cached === undefined) return
    await this.#checkDate(cached.document, true)
    await this.#storeTies(did)
  }

  /** Tells of each document that a look-up finds new or changed. */
  onChange(listener: (document: DidDocument) => void): void {
    this.#listeners.push(listener)
  }

  /** Looks a cached document up early if it would not last this long. A failure leaves it as it is. */
  async freshen(did: string, forMs: number): Promise<void> {
    const cached = this.#cache.get(did)
    const lastsMs = MAX_AGE_MS - Math.min(forMs, MAX_AGE_MS / 2)
    if (this.peek(did) !== undefined && !isWithin(this.#base.clock, cached?.atMs, lastsMs))
      await this.#lookUp(did).catch(() => {})
  }

  /** Looks it up again, no more often than a failed signature would. A failure leaves the cached one as it is. */
  async recheck(did: string): Promise<void> {
    if (this.peek(did) !== undefined) await this.#refresh(did)?.catch(() => {})
  }

  /** As `expire`, on a peer's word, and so no more often than a failed signature would. */
  doubt(did: string): void {
    const { clock } = this.#base
    const cached = this.#cache.get(did)
    if (cached === undefined || isWithin(clock, cached.doubtedAtMs, REFRESH_COOLDOWN_MS)) return
    cached.doubtedAtMs = clock.now()
    cached.atMs = EXPIRED
  }

  /** Makes the next use look it up again. Its date is still remembered. */
  expire(did: string): void {
    const cached = this.#cache.get(did)
    if (cached !== undefined) cached.atMs = EXPIRED
  }

  #refresh(did: string): Promise<DidDocument> | undefined {
    const { clock } = this.#base
    const cached = this.#cache.get(did)
    if (isWithin(clock, cached?.refreshedAtMs, REFRESH_COOLDOWN_MS)) return this.#lookups.running(did)
    if (cached !== undefined) cached.refreshedAtMs = clock.now()
    return this.#lookUp(did)
  }

  #lookUp(did: string): Promise<DidDocument> {
    return this.#lookups.run(did, () => this.#fetch(did).catch((error: unknown) => this.#fail(did, error)))
  }

  async #fetch(did: string): Promise<DidDocument> {
    const { egress, settings, clock, lineage } = this.#base
    // The age counts from the asking, so that a slow answer cannot stretch it.
    const [atMs, atTick] = [clock.now(), clock.monotonic()]
    const document = await fetchDocument(did, egress, settings).catch((error: unknown) =>
      error instanceof Deactivated ? this.#retire(error) : Promise.reject(error as Error),
    )
    const { ties, doubt } = await traceBack(this.#base, document)
    // Taken for a stranger, it would be told that its tasks do not exist.
    if (doubt !== undefined && this.#isKnown(doubt.did) && !this.#isKnown(did)) {
      const cure = 'that address must serve the handover, or this node must save the new DID as a peer'
      const message = `${did} claims to succeed ${doubt.did}, ${doubt.reason}; ${cure}`
      throw new Refusal('did_unresolvable', message)
    }
    const known = lineage.tiesTo(ties.at(-1)?.did ?? did)
    checkPlace(did, [did, ...[...ties, ...known].map((tie) => tie.did)])
    await this.#checkDate(document, this.#isKnown(did))
    const successor = lineage.successorOf(did)
    if (successor !== undefined) throw superseded(did, successor)
    this.#base.meters.lookUps.inc({ outcome: 'found' })
    this.#failures.delete(did)
    await this.#keep({ ...this.#cache.get(did), document, atMs, atTick, claim: doubt?.did }, ties)
    return document
  }

  /** The last document takes the place of the cached one, so that its date bars all earlier ones. */
  async #retire(error: Deactivated): Promise<never> {
    const { last } = error
    await this.#checkDate(last, this.#isKnown(last.did))
    this.#cache.set(last.did, { document: last, atMs: EXPIRED })
    const successor = successorOf(last)
    throw successor === undefined ? error : superseded(last.did, successor)
  }

  async #walk(did: string): Promise<DidDocument> {
    const ties = await walkForward(this.#base, did).catch((error: unknown) => {
      throw explain(did, error)
    })
    this.#failures.delete(did)
    const document = await this.resolve(ties.at(-1)?.successor ?? did)
    await this.#keep({ atMs: EXPIRED, ...this.#cache.get(document.did), document }, ties)
    if (this.#base.lineage.same(did, document.did)) return document
    throw new Refusal('did_unresolvable', `the successions of ${did} contradict those seen before`)
  }

  async #keep(cached: Cached, ties: Tie[]): Promise<void> {
    const { did, digest } = cached.document
    const isNew = ties.length > 0 || this.#cache.get(did)?.document.digest !== digest
    for (const tie of ties) {
      this.#base.lineage.learn(tie)
      this.expire(tie.did)
    }
    // The cooldown is against look-ups in vain. A known peer that really did change may change again.
    if (isNew && this.#isKnown(did)) cached.refreshedAtMs = cached.doubtedAtMs = undefined
    this.#cache.set(did, cached)
    if (this.#base.lineage.unstored(did).length > 0 && this.#isKnown(did)) await this.remember(did)
    if (isNew) for (const listener of this.#listeners) listener(cached.document)
  }

  async #storeTies(did: string): Promise<void> {
    const { lineage, transact } = this.#base
    await transact((work) => {
      for (const tie of lineage.unstored(did).reverse()) {
        lineage.store(work, tie)
        work.audit('peer.succeeded', { peer: tie.did, successor: tie.successor })
      }
    })
  }

  #fail(did: string, error: unknown): never {
    const refusal = explain(did, error)
    this.#base.meters.lookUps.inc({ outcome: 'failed' })
    if (refusal.code === 'gone') this.expire(did)
    this.#failures.set(did, { refusal, atMs: this.#base.clock.now() })
    throw refusal
  }

  #checkDate(document: DidDocument, isKnown: boolean): Promise<void> {
    return checkDate(this.#base, document, () => this.#cache.get(document.did)?.document, isKnown)
  }
}

/** A failed look-up, in one of the few codes that callers act on. */
function explain(did: string, error: unknown): Refusal {
  if (!(error instanceof Refusal)) throw error
  const { code, message, hint } = error
  // Only a tenant's signed last document ends its tasks for good. Its hub's bare 410 does not.
  const isHearsay = code === 'gone' && isHosted(did) && !(error instanceof Deactivated)
  return !isHearsay && ['gone', 'did_superseded', 'did_unresolvable', 'unavailable'].includes(code)
    ? new Refusal(code, message, { hint })
    : new Refusal('did_unresolvable', `cannot resolve ${did}: ${message}`, { hint, cause: error })
}
