import { LRUCache } from 'lru-cache'
import { digestOf } from '../../../did/digest.ts'
import type { Json, JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import { NEGOTIATION_PROFILE, NegotiateResult } from '../../../protocol/negotiation.ts'
import { isWithin } from '../../../protocol/price.ts'
import { readShape } from '../../../protocol/shape.ts'
import {
  type Capability,
  conditionsOf,
  hasConditions,
  type Terms,
  verifyTerms,
} from '../../../protocol/terms.ts'
import { checkReach } from '../../identity/index.ts'
import { checkSchema, validatorOf } from '../payload.ts'
import type { Tasks } from '../tasks.ts'

/** Verified terms for one offer of one worker, with the schemas that they name. */
export interface Plan {
  worker: string
  offer: Capability
  terms: Terms
  /** The terms exactly as signed, with any members that this version does not know. */
  signed: JsonObject
  digest: string
  usableUntil: number
}

export interface Wish {
  address: string
  reach?: string[] | undefined
  capability: string
  maxPrice?: string | undefined
}

const MAX_PLANS = 256
// Terms are renewed a little early, so that they do not lapse between here and the worker.
const SHARE_OF_LIFETIME = 0.9

/** Finds the worker, agrees terms, and checks them against the requester's own limits. */
export class Plans {
  readonly #tasks: Tasks
  readonly #cache = new LRUCache<string, Plan>({ max: MAX_PLANS })
  readonly #pending = new Map<string, Promise<Plan>>()

  constructor(tasks: Tasks) {
    this.#tasks = tasks
  }

  /** Terms under which this input may be sent. Nothing of the input leaves here. */
  make(wish: Wish, input: Json): Promise<Plan> {
    return this.#make(wish, input, true)
  }

  async #make(wish: Wish, input: Json, mayFollow: boolean): Promise<Plan> {
    const { peers, core } = this.#tasks
    const worker = await peers.didAt(wish.address)
    checkReach(wish.reach, worker)
    if (peers.isBlocked(worker)) {
      throw new Refusal('forbidden', `${worker} is on this node's block list`, {
        hint: 'Lift it with "anp-node peer unblock".',
      })
    }
    const cached = this.#cache.get(`${worker} ${wish.capability}`)
    if (cached !== undefined && cached.usableUntil > core.clock.now()) {
      try {
        return check(cached, wish, input)
      } catch {
        // The offer may have changed since. Only fresh terms are a reason to refuse.
      }
    }
    try {
      return check(await this.agree(worker, wish.capability), wish, input)
    } catch (error) {
      // A new node may have taken the place of the one that the URL led to.
      const replaced =
        error instanceof WireRefusal && error.code === 'wrong_recipient' && worker !== wish.address
      if (!replaced) throw error
      this.forget(wish, worker)
      // Only once: a URL can name another DID each time it is asked.
      if (!mayFollow || (await peers.didAt(wish.address)) === worker) throw error
      return this.#make(wish, input, false)
    }
  }

  forget({ address, capability }: Wish, worker: string): void {
    this.#cache.delete(`${worker} ${capability}`)
    this.#tasks.peers.locator.forget(address)
    this.#tasks.core.documents.expire(worker)
  }

  /** Fresh terms. Those who ask at the same time share one negotiation. */
  agree(worker: string, capability: string): Promise<Plan> {
    const key = `${worker} ${capability}`
    let pending = this.#pending.get(key)
    if (pending === undefined) {
      pending = this.#negotiate(worker, capability).finally(() => this.#pending.delete(key))
      this.#pending.set(key, pending)
    }
    return pending
  }

  /** The worker's offers that meet a need and admit this node, best first. */
  async candidates(worker: string, need: string): Promise<Capability[]> {
    return (await this.#ask(worker, { intent: { description: need } })).x_candidates
  }

  async #negotiate(worker: string, capability: string): Promise<Plan> {
    const { documents, self, clock } = this.#tasks.core
    const key = `${worker} ${capability}`
    this.#cache.delete(key)
    const result = await this.#ask(worker, {
      intent: { name: capability },
      requiredCapabilities: [capability],
    })
    const {
      x_terms: signed,
      x_candidates: [offer],
    } = result
    if (signed === undefined || offer === undefined) {
      throw new Refusal('unsupported', `${worker} gave no signed terms for ${capability}`)
    }
    const terms = await documents.check(worker, (document) =>
      verifyTerms(signed, document, self.did, capability),
    )
    if (!hasConditions(terms, conditionsOf(offer))) {
      throw new Refusal(
        'bad_signature',
        `the terms that ${worker} signed are not those of the offer that it described`,
      )
    }
    await documents.remember(worker)
    const leftMs = Date.parse(terms.validUntil) - clock.now()
    const plan = {
      worker,
      offer,
      terms,
      signed,
      digest: digestOf(signed),
      usableUntil: clock.now() + leftMs * SHARE_OF_LIFETIME,
    }
    this.#cache.set(key, plan)
    return plan
  }

  async #ask(to: string, body: JsonObject): Promise<ReturnType<typeof NegotiateResult.parse>> {
    const result = await this.#tasks.core.wire.call({
      to,
      method: 'anp.negotiate',
      profile: NEGOTIATION_PROFILE,
      body,
    })
    return readShape(NegotiateResult, result, `the answer of ${to} to anp.negotiate`, 'unsupported')
  }
}

function check(plan: Plan, { capability, maxPrice }: Wish, input: Json): Plan {
  const { price, inputSchemaDigest, outputSchemaDigest } = plan.terms
  if (!isWithin(price, maxPrice)) {
    const limit =
      maxPrice === undefined ? 'and no maximum price was given' : `which is not within ${maxPrice}`
    throw new Refusal('price_exceeded', `${capability} costs ${price}, ${limit}`, {
      hint: `To agree to it, give --max-price "${price}" (maxPrice in the API).`,
    })
  }
  checkSchema('input', input, plan.offer.inputSchema, inputSchemaDigest)
  // An output schema that cannot be enforced must be refused now, not once the work has been paid for.
  validatorOf(plan.offer.outputSchema, outputSchemaDigest)
  return plan
}
