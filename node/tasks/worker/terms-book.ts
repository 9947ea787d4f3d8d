import { isDeepStrictEqual } from 'node:util'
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

/** Terms, and the credential on which they were given, if it took one. */
interface Agreed {
  terms: Terms
  shown?: Json[] | undefined
}

const CACHE = {
  maxSize: 16 * 2 ** 20,
  sizeCalculation: (agreed: Agreed): number => JSON.stringify(agreed).length,
}

const termsKey = (digest: string): string => `terms/${digest}`
const shownKey = (digest: string): string => `terms-shown/${digest}`

/** The terms that this node has signed. A submit cites them by digest, so they are stored until they lapse. */
export class TermsBook {
  readonly #core: Core
  readonly #byDigest = new LRUCache<string, Agreed>(CACHE)
  readonly #latest = new LRUCache<string, Agreed>(CACHE)

  constructor(core: Core) {
    this.#core = core
  }

  /**
   * Asking again gets the same terms for half of their life, so that it costs no signature and no room.
   * `own` are the credentials of this node that the requester asked for.
   */
  async issue(work: Work, requester: string, { offer, proof }: Admitted, own: Json[]): Promise<Terms> {
    const { self, settings } = this.#core
    const { termsLifetime } = settings.tasks
    const credentials = own.length === 0 ? undefined : own
    const name = `${requester} ${offer.name} ${credentials && digestOf(credentials)}`
    const last = this.#latest.get(name)
    const shown = proof && [proof.credential.secured]
    const leftMs = last === undefined ? 0 : Date.parse(last.terms.validUntil) - work.now
    const isYoung = leftMs > termsLifetime / 2 && leftMs <= termsLifetime
    if (
      last !== undefined &&
      isYoung &&
      this.#fits(last.terms, offer) &&
      isDeepStrictEqual(last.shown, shown)
    ) {
      return last.terms
    }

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
    if (shown !== undefined) work.keep(shownKey(digest), shown, termsLifetime)
    // The audit log is for ever, and strangers can ask under new DIDs without end. Their tasks are audited.
    if (this.#core.standing(requester) !== undefined) {
      const facts = { peer: requester, capability: offer.name, price: terms.price, terms: digest }
      work.audit('terms.issued', { ...facts, ...factsOf(proof) })
    }
    work.onEnd((committed) => {
      if (!committed) return
      this.#latest.set(name, { terms, shown })
      this.#byDigest.delete(digest)
    })
    return terms
  }

  /** The cited terms, if they were given to this requester. Whether they still hold is for `honour`. */
  async find(digest: string, requester: string): Promise<Agreed | undefined> {
    const { store } = this.#core
    let agreed = this.#byDigest.get(digest)
    if (agreed === undefined) {
      const terms = await readJson<Terms>(store, termsKey(digest))
      if (terms?.requester !== requester) return undefined
      agreed = { terms, shown: await readJson<Json[]>(store, shownKey(digest)) }
      this.#byDigest.set(digest, agreed)
    }
    return agreed.terms.requester === requester ? agreed : undefined
  }

  /** Refuses terms that were not found, have lapsed, or are no longer what the offer says. */
  honour(terms: Terms | undefined, offer: Offer, nowMs: number): Terms & JsonObject {
    let fault: string
    if (terms === undefined) fault = 'are not known here'
    else if (Date.parse(terms.validUntil) <= nowMs) fault = 'have lapsed'
    else if (!this.#fits(terms, offer)) fault = 'were withdrawn by a change to the offer or the key'
    else return terms
    throw new Refusal('terms_required', `the terms that the task cites ${fault}; call anp.negotiate again`)
  }

  #fits(terms: Terms, offer: Offer): boolean {
    return (
      hasConditions(terms, offer.conditions) &&
      terms.proof.verificationMethod === this.#core.self.signer.keyId
    )
  }
}
