import { LRUCache } from 'lru-cache'
import type { Settings } from '../../config/settings.ts'
import { hashText } from '../../did/digest.ts'
import type { DidDocument } from '../../did/document.ts'
import { Refusal } from '../../did/refusal.ts'
import { resolveDid } from '../../did/resolve.ts'
import type { Base } from './core.ts'
import type { Egress } from './egress/egress.ts'
import { fetchJson, withLocalHttp } from './egress/fetch-json.ts'

const MAX_AGE_MS = 5 * 60_000
const FAILURE_AGE_MS = 2000
// A forged signature must not be able to make us fetch the document again and again.
const REFRESH_COOLDOWN_MS = 10_000
const MAX_CACHED = 10_000
const MAX_CACHED_BYTES = 32 * 2 ** 20

interface Cached {
  document: DidDocument
  atMs: number
  refreshedAtMs?: number
}

/** One look-up through the egress guard, with no cache. */
export function fetchDocument(
  did: string,
  egress: Egress,
  { limits, network }: Settings,
): Promise<DidDocument> {
  return resolveDid(did, (url) =>
    fetchJson(
      withLocalHttp(egress),
      { url, maxBytes: limits.document, timeoutMs: network.timeout },
      limits.depth,
    ),
  )
}

/** Peers' DID documents: cached, looked up once at a time, and never rolled back. */
export class Documents {
  readonly #base: Base
  readonly #isKnown: (did: string) => boolean
  readonly #lookups = new Map<string, Promise<DidDocument>>()
  readonly #failures = new LRUCache<string, { refusal: Refusal; atMs: number }>({ max: MAX_CACHED })
  readonly #cache = new LRUCache<string, Cached>({
    max: MAX_CACHED,
    maxSize: MAX_CACHED_BYTES,
    sizeCalculation: ({ document }) => JSON.stringify(document.json).length,
  })

  constructor(base: Base, isKnown: (did: string) => boolean) {
    this.#base = base
    this.#isKnown = isKnown
  }

  /** The document, if it is at hand without a look-up. */
  peek(did: string): DidDocument | undefined {
    const cached = this.#cache.get(did)
    return cached !== undefined && this.#isWithin(cached.atMs, MAX_AGE_MS) ? cached.document : undefined
  }

  async resolve(did: string): Promise<DidDocument> {
    const cached = this.peek(did)
    if (cached !== undefined) return cached
    const failure = this.#failures.get(did)
    if (failure !== undefined && this.#isWithin(failure.atMs, FAILURE_AGE_MS)) throw failure.refusal
    return this.#lookUp(did)
  }

  /** Runs a check of a signature. If it fails on a cached document, the key may be new: look once more. */
  async check<T>(did: string, verify: (document: DidDocument) => T): Promise<T> {
    const cached = this.peek(did)
    if (cached === undefined) return verify(await this.resolve(did))
    try {
      return verify(cached)
    } catch (error) {
      const fresh =
        error instanceof Refusal && error.code === 'bad_signature' ? this.#refresh(did) : undefined
      if (fresh === undefined) throw error
      return verify(await fresh)
    }
  }

  /** Stores the date of a cached document, for a peer that was still a stranger when it was looked up. */
  async remember(did: string): Promise<void> {
    const cached = this.#cache.get(did)
    if (cached !== undefined) await this.#checkDate(cached.document, true)
  }

  /** Makes the next use look it up again. Its date is still remembered. */
  expire(did: string): void {
    const cached = this.#cache.get(did)
    if (cached !== undefined) cached.atMs = Number.NEGATIVE_INFINITY
  }

  #refresh(did: string): Promise<DidDocument> | undefined {
    const cached = this.#cache.get(did) as Cached
    if (this.#isWithin(cached.refreshedAtMs, REFRESH_COOLDOWN_MS)) return this.#lookups.get(did)
    cached.refreshedAtMs = this.#base.clock.now()
    return this.#lookUp(did)
  }

  #lookUp(did: string): Promise<DidDocument> {
    let lookup = this.#lookups.get(did)
    if (lookup === undefined) {
      lookup = this.#fetch(did).finally(() => this.#lookups.delete(did))
      this.#lookups.set(did, lookup)
    }
    return lookup
  }

  async #fetch(did: string): Promise<DidDocument> {
    const { egress, settings, clock } = this.#base
    // The age counts from the asking, so that a slow answer cannot stretch it.
    const atMs = clock.now()
    try {
      const document = await fetchDocument(did, egress, settings)
      await this.#checkDate(document, this.#isKnown(did))
      this.#cache.set(did, { document, atMs, refreshedAtMs: this.#cache.get(did)?.refreshedAtMs })
      this.#failures.delete(did)
      return document
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
      if (error.code === 'gone') this.expire(did)
      const refusal = ['gone', 'did_unresolvable', 'unavailable'].includes(error.code)
        ? new Refusal(error.code, error.message, { hint: error.hint })
        : new Refusal('did_unresolvable', `cannot resolve ${did}: ${error.message}`, {
            hint: error.hint,
            cause: error,
          })
      this.#failures.set(did, { refusal, atMs: clock.now() })
      throw refusal
    }
  }

  /** An old document may list a key that has since been retired. */
  async #checkDate({ did, signedAtMs }: DidDocument, isKnown: boolean): Promise<void> {
    if (signedAtMs === undefined) return
    const { clock, settings, transact } = this.#base
    if (signedAtMs > clock.now() + settings.limits.clockAhead) {
      throw new Refusal(
        'did_unresolvable',
        `the document of ${did} is dated in the future; check both clocks`,
      )
    }
    await transact(async (work) => {
      const key = `document-date/${hashText(did)}`
      const stored = (await work.get<number>(key)) ?? 0
      if (signedAtMs < Math.max(stored, this.#cache.get(did)?.document.signedAtMs ?? 0)) {
        throw new Refusal('did_unresolvable', `the document of ${did} is older than one already seen`)
      }
      // Strangers can make DIDs without end, so theirs are remembered only while they are cached.
      if (signedAtMs > stored && (stored > 0 || isKnown)) work.put(key, signedAtMs)
    })
  }

  #isWithin(sinceMs: number | undefined, spanMs: number): boolean {
    const ageMs = this.#base.clock.now() - (sinceMs ?? Number.NEGATIVE_INFINITY)
    return ageMs >= 0 && ageMs < spanMs
  }
}
