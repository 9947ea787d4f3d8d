import { LRUCache } from 'lru-cache'
import { digestOf } from '../../../did/digest.ts'
import type { Json, JsonObject } from '../../../did/json.ts'
import { addProof } from '../../../did/proof.ts'
import { Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { hasConditions, type Terms } from '../../../protocol/terms.ts'
import type { Core } from '../../core/core.ts'
import { readJson } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import { factsOf } from '../../trust/index.ts'
import type { Admitted } from '../access.ts'
import type { Offer } from '../offers.ts'

const MAX_CACHED_BYTES = 8 * 2 ** 20
const CACHE = {
  maxSize: MAX_CACHED_BYTES,
  sizeCalculation: (terms: Terms): number => JSON.stringify(terms).length,
}

const termsKey = (digest: string): string => `terms/${digest}`

/** The terms that this node has signed. A submit cites them by digest, so they are stored until they lapse. */
export class TermsBook {
  readonly #core: Core
  readonly #byDigest = new LRUCache<string, Terms>(CACHE)
  readonly #latest = new LRUCache<string, Terms>(CACHE)

  constructor(core: Core) {
    this.#core = core
  }

  /** Asking again gets the same terms for half of their life, so that it costs no signature and no room. */
  async issue(work: Work, requester: string, { offer, proof }: Admitted, own: Json[]): Promise<Terms> {
    const { self, settings } = this.#core
    const { termsLifetime } = settings.tasks
    const credentials = own.length === 0 ? undefined : own
    const name = `${requester} ${offer.name} ${credentials && digestOf(credentials)}`
    const last = this.#latest.get(name)
    const leftMs = last === undefined ? 0 : Date.parse(last.validUntil) - work.now
    if (
      last !== undefined &&
      leftMs > termsLifetime / 2 &&
      leftMs <= termsLifetime &&
      this.#fits(last, offer)
    )
      return last

    const parties = { issuer: self.did, worker: self.did, requester }
    const validUntil = timestamp(work.now + termsLifetime)
    const draft = {
      type: 'Terms',
      version: '1',
      ...parties,
      ...offer.conditions,
      validUntil,
      credentials,
    } as const
    const terms: Terms = await addProof(draft, self.signer, work.now)
    const digest = digestOf(terms)
    work.keep(termsKey(digest), terms, termsLifetime)
    // The audit log is for ever, and strangers can ask under new DIDs without end. Their tasks are audited.
    if (this.#core.standing(requester) !== undefined) {
      work.audit('terms.issued', {
        peer: requester,
        capability: offer.name,
        price: terms.price,
        terms: digest,
        ...factsOf(proof),
      })
    }
    work.onEnd((committed) => committed && this.#latest.set(name, terms))
    return terms
  }

  /** The cited terms, if they are this requester's, still valid, and still what the offer says. */
  async honour(digest: string, requester: string, offer: Offer, nowMs: number): Promise<Terms & JsonObject> {
    const terms = this.#byDigest.get(digest) ?? (await readJson<Terms>(this.#core.store, termsKey(digest)))
    let fault: string
    if (terms?.requester !== requester) fault = 'are not known here'
    else if (Date.parse(terms.validUntil) <= nowMs) fault = 'have lapsed'
    else if (!this.#fits(terms, offer)) fault = 'were withdrawn by a change to the offer or the key'
    else {
      if (!this.#byDigest.has(digest)) this.#byDigest.set(digest, terms)
      return terms
    }
    throw new Refusal('terms_required', `the terms that the task cites ${fault}; call anp.negotiate again`)
  }

  #fits(terms: Terms, offer: Offer): boolean {
    return (
      hasConditions(terms, offer.conditions) &&
      terms.proof.verificationMethod === this.#core.self.signer.keyId
    )
  }
}
