import type { Json, JsonObject } from '../../did/json.ts'
import { codeOf, quote, Refusal } from '../../did/refusal.ts'
import type { Ask } from '../../protocol/credential-rule.ts'
import { WireRefusal } from '../../protocol/errors.ts'
import type { Facts } from '../core/work.ts'
import type { Visit } from '../identity/index.ts'
import { factsOf, type Proof } from '../trust/index.ts'
import type { Offer } from './offers.ts'
import type { Tasks } from './tasks.ts'

export interface Admitted {
  offer: Offer
  /** Given where it took a credential. */
  proof?: Proof
}

const MAX_NAMED = 10

/** The offer, if the caller may use it. To anyone else an unlisted offer does not exist. */
export function admit(
  tasks: Tasks,
  name: string,
  caller: string,
  shown: Json[] | undefined,
): Promise<Admitted> | Admitted {
  const offer = tasks.offers.get(name)
  if (offer !== undefined && tasks.peers.admits(offer.allow, caller)) return { offer }
  return admitByCredential(tasks, name, caller, shown)
}

async function admitByCredential(
  tasks: Tasks,
  name: string,
  caller: string,
  shown: Json[] | undefined,
): Promise<Admitted> {
  const { offers, peers, trust } = tasks
  const offer = offers.get(name)
  const mayProve =
    !peers.isBlocked(caller) && (offer?.unlisted === false || (await isInsider(tasks, caller, shown)))
  if (mayProve && offer !== undefined && offer.credentialRules.length > 0) {
    try {
      const proof = await trust.admission.admit(offer.credentialRules, caller, shown, `the offer ${name}`)
      // Fetching a status list takes time, in which the operator may have changed their mind.
      return offers.get(name) === offer && !peers.isBlocked(caller)
        ? { offer, proof }
        : admit(tasks, name, caller, shown)
    } catch (error) {
      if (!offer.unlisted || !marksOutsider(error)) throw error
    }
  }
  if (offer !== undefined && !offer.unlisted)
    throw new Refusal('forbidden', `the offer ${name} does not admit ${caller}`)
  const names = offers
    .all()
    .filter(({ unlisted, allow }) => !unlisted || peers.admits(allow, caller))
    .map((other) => other.name)
  const others =
    names.length === 0 ? 'nothing is offered' : `the offers are ${names.slice(0, MAX_NAMED).join(', ')}`
  // The same for every name, so that it tells what would help and not which unlisted offers there are.
  const required = asksFor(
    tasks,
    offers.all().filter(({ unlisted }) => unlisted),
    caller,
  )
  throw new WireRefusal(
    'not_found',
    `there is no offer named ${quote(name)}; ${others}${names.length > MAX_NAMED ? ', …' : ''}`,
    {
      details: required.length === 0 ? undefined : ({ required } as JsonObject),
    },
  )
}

const marksOutsider = (error: unknown): boolean =>
  error instanceof Refusal && ['credential_required', 'credential_invalid'].includes(error.code)

/**
 * Whether the caller holds, or held, a credential for any unlisted offer. A forger can bring about a
 * `status_unknown`, so that must come from here, where it is the same whichever name was asked for.
 */
async function isInsider(
  { offers, trust }: Tasks,
  caller: string,
  shown: Json[] | undefined,
): Promise<boolean> {
  if (shown === undefined) return false
  const rules = offers.all().flatMap(({ unlisted, credentialRules }) => (unlisted ? credentialRules : []))
  try {
    await trust.admission.prove(rules, caller, shown, 'an unlisted offer')
    return true
  } catch (error) {
    if (codeOf(error) === 'credential_revoked') return true
    if (marksOutsider(error)) return false
    throw error
  }
}

/** Which of some offers the caller may use, and which credentials would open others of them. */
export async function sift(
  tasks: Tasks,
  offers: Offer[],
  { caller, shown, work }: Visit,
): Promise<{ usable: Offer[]; asks: Ask[] }> {
  const { core, peers, trust } = tasks
  const usable: Offer[] = []
  const decisions: Facts[] = []
  for (const offer of offers) {
    if (peers.admits(offer.allow, caller)) usable.push(offer)
    else if (shown !== undefined && offer.credentialRules.length > 0 && !peers.isBlocked(caller)) {
      try {
        const proof = await trust.admission.admit(offer.credentialRules, caller, shown, offer.name)
        usable.push(offer)
        decisions.push({ capability: offer.name, ...factsOf(proof) })
      } catch (error) {
        if (!(error instanceof Refusal)) throw error
        decisions.push({ capability: offer.name, code: error.code })
      }
    }
  }
  // The audit log is for ever, and a stranger can show made-up credentials without end.
  if (decisions.length > 0 && core.standing(caller) !== undefined) {
    work.audit('offer.shown', { peer: caller, decisions: decisions as Json })
  }
  const closed = offers.filter((offer) => !usable.includes(offer))
  return { usable, asks: asksFor(tasks, closed, caller) }
}

function asksFor({ peers, trust }: Tasks, offers: Offer[], caller: string): Ask[] {
  const closed = peers.isBlocked(caller) ? [] : offers.filter(({ allow }) => !peers.admits(allow, caller))
  return trust.admission.asksOf(closed.flatMap(({ credentialRules }) => credentialRules))
}

/** What a caller, or the public, may know of. */
export async function listFor(
  tasks: Tasks,
  visit: Visit | undefined,
): Promise<{ offers: Offer[]; asks: Ask[] }> {
  const all = tasks.offers.all()
  const hidden = all.filter(({ unlisted }) => unlisted)
  const { usable = [], asks = [] } = visit === undefined ? {} : await sift(tasks, hidden, visit)
  return { offers: all.filter((offer) => !offer.unlisted || usable.includes(offer)), asks }
}
