import { LRUCache } from 'lru-cache'
import { formatSize } from '../../../config/units.ts'
import { digestOf } from '../../../did/digest.ts'
import type { DidDocument } from '../../../did/document.ts'
import type { Json, JsonObject } from '../../../did/json.ts'
import { quote, Refusal } from '../../../did/refusal.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import { NEGOTIATION_PROFILE, NegotiateResult } from '../../../protocol/negotiation.ts'
import { FREE, isWithin } from '../../../protocol/price.ts'
import { readShape } from '../../../protocol/shape.ts'
import type { AttachmentLimits } from '../../../protocol/task-files.ts'
import {
  type Capability,
  conditionsOf,
  hasConditions,
  type Terms,
  verifyTerms,
} from '../../../protocol/terms.ts'
import { Coalescer } from '../../core/coalesce.ts'
import type { Proof } from '../../trust/index.ts'
import type { Purchase } from '../hooks.ts'
import { checkSchema, validatorOf } from '../payload.ts'
import type { Cargo } from '../record.ts'
import type { Tasks } from '../tasks.ts'
import { type Demands, screen, vet } from './vetting.ts'

/** Verified terms for one offer of one worker, with the schemas that they name. */
export interface Plan {
  /** The worker's document, under which the terms were verified. */
  worker: DidDocument
  offer: Capability
  terms: Terms
  /** The terms exactly as signed, with any members that this version does not know. */
  signed: JsonObject
  digest: string
  usableUntil: number
  /** The handles of this node's credentials on which the terms were given. */
  shown: string[]
  /** A worker that gives none takes no attachments. */
  attachmentLimits: AttachmentLimits | undefined
  /** What the worker proved, for one task. */
  proofs?: Proof[]
}

export interface Wish extends Demands {
  address: string
  capability: string
  maxPrice?: string | undefined
  inputs?: Cargo | undefined
}

const MAX_OFFERS = 256
const MAX_PLANS_EACH = 8
// Terms are renewed a little early, so that they do not lapse between here and the worker.
const SHARE_OF_LIFETIME = 0.9

/** Finds the worker, agrees terms, and checks them against the requester's own limits. */
export class Plans {
  readonly #tasks: Tasks
  /** By worker and capability, then by what the worker was asked to prove. */
  readonly #cache = new LRUCache<string, Map<string, Plan>>({ max: MAX_OFFERS })
  readonly #negotiations = new Coalescer<Plan>()

  constructor(tasks: Tasks) {
    this.#tasks = tasks
  }

  /** Terms under which this input may be sent. Nothing of the input leaves here. */
  make(wish: Wish, input: Json): Promise<Plan> {
    return this.#make(wish, input, true)
  }

  /** As `make`, on terms that the worker gives now. So it is also known to be up. */
  makeAfresh(wish: Wish, input: Json): Promise<Plan> {
    this.#cache.delete(`${wish.address} ${wish.capability}`)
    return this.make(wish, input)
  }

  async #make(wish: Wish, input: Json, mayFollow: boolean): Promise<Plan> {
    const { peers } = this.#tasks
    const worker = await peers.didAt(wish.address)
    const toProve = screen(this.#tasks, wish, worker)
    const cached = this.#cache.get(`${worker} ${wish.capability}`)?.get(toProve.join())
    if (cached !== undefined && this.#isUsable(cached)) {
      try {
        return await this.#check(cached, wish, toProve, input)
      } catch {
        // The offer, or the worker's credentials, may have changed since. Only fresh terms are a reason to refuse.
      }
    }
    try {
      const plan = await this.agree(worker, wish.capability, toProve)
      // The worker may have turned out to have a new DID, on another domain.
      return await this.#check(plan, wish, screen(this.#tasks, wish, plan.worker.did), input)
    } catch (error) {
      // A new node may have taken the place of the one that the URL led to.
      const replaced =
        error instanceof WireRefusal && error.code === 'wrong_recipient' && !wish.address.startsWith('did:')
      if (!replaced) throw error
      this.forget(wish, worker)
      // Only once: a URL can name another DID each time it is asked.
      if (!mayFollow || (await peers.didAt(wish.address)) === worker) throw error
      return this.#make(wish, input, false)
    }
  }

  #isUsable({ usableUntil, terms, shown }: Plan): boolean {
    const { core, trust } = this.#tasks
    const isStillHeld = shown.length === 0 || trust.wallet.secured(shown).length === shown.length
    return usableUntil > core.clock.now() && terms.requester === core.self.did && isStillHeld
  }

  async #check(plan: Plan, wish: Wish, toProve: string[][], input: Json): Promise<Plan> {
    const { worker, terms } = plan
    const { capability, maxPrice } = wish
    await checkPrice(this.#tasks, { peer: worker.did, capability, price: terms.price, maxPrice })
    checkLimits(plan, wish, input)
    if (toProve.length === 0) return plan
    return { ...plan, proofs: await vet(this.#tasks, toProve, worker.did, terms.credentials) }
  }

  forget({ address, capability }: Wish, worker: string): void {
    this.#cache.delete(`${worker} ${capability}`)
    this.#tasks.peers.locator.forget(address)
    this.#tasks.core.documents.expire(worker)
  }

  /** Fresh terms. Those who ask at the same time share one negotiation. */
  agree(worker: string, capability: string, toProve: string[][] = []): Promise<Plan> {
    return this.#negotiations.run(`${worker} ${capability} ${toProve.join()}`, () =>
      this.#negotiate(worker, capability, toProve),
    )
  }

  /** The worker's offers that meet a need and admit this node, best first. */
  async candidates(worker: string, need: string): Promise<Capability[]> {
    return (await this.#ask(worker, { intent: { description: need } })).x_candidates
  }

  async #negotiate(to: string, capability: string, toProve: string[][]): Promise<Plan> {
    const { core, trust } = this.#tasks
    const { documents, self, clock, lineage } = core
    this.#cache.get(`${to} ${capability}`)?.delete(toProve.join())
    const requester = self.did
    const body: JsonObject = { intent: { name: capability }, requiredCapabilities: [capability] }
    if (toProve.length > 0) body.x_require = trust.admission.asksOf(toProve.flat())
    const {
      x_terms: signed,
      x_candidates: offers,
      x_attachments: attachmentLimits,
      shown,
    } = await this.#ask(to, body)
    const [offer] = offers
    if (signed === undefined || offer === undefined) {
      throw new Refusal('unsupported', `${to} gave no signed terms for ${capability}`)
    }
    if (requester !== self.did) throw new Refusal('did_superseded', 'this node took a new DID meanwhile')
    const { terms, worker } = await documents.check(lineage.latest(to), (worker) => ({
      worker,
      terms: verifyTerms(signed, worker, requester, capability),
    }))
    if (!hasConditions(terms, conditionsOf(offer))) {
      throw new Refusal(
        'bad_signature',
        `the terms that ${worker.did} signed are not those of the offer that it described`,
      )
    }
    await documents.remember(worker.did)
    const usableUntil = clock.now() + (Date.parse(terms.validUntil) - clock.now()) * SHARE_OF_LIFETIME
    const plan: Plan = {
      worker,
      offer,
      terms,
      signed,
      digest: digestOf(signed),
      usableUntil,
      shown,
      attachmentLimits,
    }
    const key = `${worker.did} ${capability}`
    const others = [...(this.#cache.get(key) ?? [])].slice(1 - MAX_PLANS_EACH)
    this.#cache.set(key, new Map(others).set(toProve.join(), plan))
    return plan
  }

  async #ask(
    to: string,
    body: JsonObject,
  ): Promise<ReturnType<typeof NegotiateResult.parse> & Pick<Plan, 'shown'>> {
    const outgoing = { to, method: 'anp.negotiate', profile: NEGOTIATION_PROFILE, body }
    const { result, shown } = await this.#tasks.trust.presenter.call(outgoing)
    return {
      ...readShape(NegotiateResult, result, `the answer of ${to} to anp.negotiate`, 'unsupported'),
      shown,
    }
  }
}

/** A worker that knows nothing of attachments might run the task without them, so it is sent none. */
function checkInputsFit({ worker, attachmentLimits: limits }: Plan, { files, value }: Cargo): void {
  if (limits === undefined) {
    const what = files.length > 0 ? 'files' : 'input that is larger than an envelope (limits.envelope)'
    throw new Refusal(files.length > 0 ? 'unsupported' : 'too_large', `${worker.did} takes no ${what}`, {
      hint: 'Nothing was sent. Its operator can upgrade anp-node.',
    })
  }
  const check = (what: string, size: number, most: string, setting: string): void => {
    if (size <= Number(most)) return
    const message = `${what} is larger than the ${formatSize(Number(most))} that the worker takes`
    throw new Refusal('too_large', message, { hint: `Send less, or ask its operator to raise ${setting}.` })
  }
  for (const { name, size } of files) check(quote(name), size, limits.max_size, 'attachments.size')
  check('the input', value?.size ?? 0, limits.max_value_size, 'limits.value')
}

/** Refuses a price that the task's maximum, or the budgets, would not agree to just now. */
export async function checkPrice({ purse }: Tasks, purchase: Purchase & { price: string }): Promise<void> {
  const { peer, capability, price, maxPrice } = purchase
  if (price === FREE) return
  if (maxPrice !== undefined && !isWithin(price, maxPrice)) throw overPrice(capability, price, maxPrice)
  // First, since a maximum is no cure for a price that the budgets refuse.
  await purse.check(purchase)
  if (maxPrice === undefined && !(await purse.covers(peer, price)))
    throw overPrice(capability, price, undefined)
}

export function overPrice(capability: string, price: string, maxPrice: string | undefined): Refusal {
  const limit = maxPrice === undefined ? 'and no maximum price was given' : `which is not within ${maxPrice}`
  const budget = maxPrice === undefined ? ', or have the operator run "anp-node budget set"' : ''
  return new Refusal('price_exceeded', `${capability} costs ${price}, ${limit}`, {
    hint: `To agree to it, give --max-price "${price}" (maxPrice in the API)${budget}.`,
  })
}

function checkLimits(plan: Plan, { inputs }: Wish, input: Json): void {
  const { inputSchemaDigest, outputSchemaDigest } = plan.terms
  if (inputs !== undefined) checkInputsFit(plan, inputs)
  checkSchema('input', input, plan.offer.inputSchema, inputSchemaDigest)
  // An output schema that cannot be enforced must be refused now, not once the work has been paid for.
  validatorOf(plan.offer.outputSchema, outputSchemaDigest)
}
