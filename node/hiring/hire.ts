// Finds the workers for a task, and agrees terms with the best few. Nothing of the input leaves here.
import type { Json } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { WireRefusal } from '../../protocol/errors.ts'
import { spanMs } from '../../protocol/terms.ts'
import { wantedBy } from '../directory/index.ts'
import type { Score } from '../reputation/index.ts'
import {
  checkPrice,
  checkRoom,
  type Needs,
  type PassedOver,
  passedOver,
  type Search,
} from '../tasks/index.ts'
import type { Signed } from './ask.ts'
import { scoresOf } from './find.ts'
import { gather, isSigned, type Match, type Report } from './gather.ts'
import { Deadline, type Hiring, type Quest } from './hiring.ts'
import { type Bid, isRelevant, lacks, rank } from './pick.ts'
import { learnAddresses, proveListed } from './prove.ts'
import { byTurns } from './turns.ts'

type Offer = Match<Signed> & Bid & { did: string }

const MAX_CONSIDERED = 30
const AT_ONCE = 5
const MAX_PASSED_OVER = 20
const MAX_IN_MESSAGE = 3

/** `wantedMs` is the task's own deadline. */
export async function findWorkers(
  hiring: Hiring,
  quest: Quest,
  { needs, input, wantedMs }: { needs: Needs; input: Json; wantedMs: number | undefined },
): ReturnType<Search['run']> {
  const refused: [Offer, Refusal][] = []
  const { offers, report } = await shortlist(hiring, quest, wantedMs)
  const { relevant, others } = sift(offers, quest)
  let waiting: Offer[] = []
  for (const offer of relevant) {
    // Asking for terms that nothing could agree to would use up a place.
    const purchase = { peer: offer.did, capability: offer.id, price: offer.price, maxPrice: needs.maxPrice }
    try {
      await checkPrice(hiring.tasks, purchase)
      waiting.push(offer)
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
      refused.push([offer, error])
    }
  }
  const bids: Offer[] = []
  // Offers are closed by default, so the first few may well refuse this node.
  while (bids.length === 0 && waiting.length > 0) {
    const asked = byTurns(waiting, AT_ONCE)
    waiting = waiting.filter((offer) => !asked.includes(offer))
    const deadline = new Deadline(hiring.core)
    const outcomes = await Promise.all(
      asked.map((offer) => deadline.outcome('search', 'it', negotiate(hiring, offer, needs, input))),
    )
    outcomes.forEach((one, at) =>
      one instanceof Refusal ? refused.push([asked[at] as Offer, one]) : bids.push(one),
    )
  }
  const passed = [
    ...refused.map(([{ did, id }, refusal]) => passedOver(did, id, refusal)),
    ...others.map((offer) => ({
      did: offer.did,
      capability: offer.id,
      code: 'not_relevant',
      reason: lacks(offer),
    })),
  ].slice(0, MAX_PASSED_OVER)
  // A worker that refuses has refused the task's id, so it is a candidate only once.
  const [first, ...next] = rank(bestOfEach(rank(bids, wantedMs)), wantedMs).map(({ did, id, lead, why }) => ({
    did,
    capability: id,
    reach: lead.reach,
    why,
  }))
  if (first === undefined) throw nobody(hiring, quest, passed, refused[0]?.[1], report)
  return { fit: [first, ...next], passedOver: passed }
}

/** In the order in which they would be picked if their terms were as listed. */
async function shortlist(
  hiring: Hiring,
  quest: Quest,
  wantedMs: number | undefined,
): Promise<{ offers: Offer[]; report: Report }> {
  const deadline = new Deadline(hiring.core)
  const { matches, report, answered } = await gather(hiring, quest, MAX_CONSIDERED, deadline)
  const signed = matches.filter(isSigned).filter(({ lead }) => lead.listing.issuer !== hiring.core.self.did)
  const proven = await proveListed(hiring, signed, deadline)
  const provenFirst = (a: Match<Signed>, b: Match<Signed>): number =>
    Number(proven.has(b.lead)) - Number(proven.has(a.lead))
  const considered = byTurns(signed.sort(provenFirst), MAX_CONSIDERED)
  const scores = await scoresOf(hiring, considered, answered, deadline)
  const offers = considered.map((match): Offer => {
    const { issuer: did, offers: listed } = match.lead.listing
    const { price, deadline: span } = listed.find(({ id }) => id === match.id) as (typeof listed)[number]
    return {
      ...match,
      did,
      price,
      deadlineMs: spanMs(span),
      reputation: (scores.get(match.lead) as Score).value,
    }
  })
  return { offers: rank(offers, wantedMs).sort(provenFirst), report }
}

function sift(offers: Offer[], { query }: Quest): { relevant: Offer[]; others: Offer[] } {
  const words = wantedBy(query)?.size ?? 0
  const fewest = Math.min(...offers.map(({ missing }) => missing.length))
  const relevant = offers.filter((offer) => isRelevant(offer, words, fewest))
  return { relevant, others: offers.filter((offer) => !relevant.includes(offer)) }
}

/** The offer as its signed terms give it, if the task fits those. */
async function negotiate(hiring: Hiring, offer: Offer, needs: Needs, input: Json): Promise<Offer> {
  const { tasks } = hiring
  const { did, id: capability, lead } = offer
  await checkRoom(tasks, 'requester', did)
  await learnAddresses(hiring, lead)
  const wish = { ...needs, address: did, capability, reach: lead.reach }
  const { worker, terms } = await tasks.plans.makeAfresh(wish, input)
  return { ...offer, did: worker.did, price: terms.price, deadlineMs: spanMs(terms.deadline) }
}

const bestOfEach = (ranked: Offer[]): Offer[] =>
  ranked.filter((offer) => ranked.find(({ did }) => did === offer.did) === offer)

function nobody(
  { core }: Hiring,
  { maxPrice }: Quest,
  passed: PassedOver[],
  first: Refusal | undefined,
  report: Report,
): Refusal {
  const { dropped, directories, beyondReach } = report
  const reasons = [
    ...passed.map(({ did, capability, reason }) => `${capability} of ${did}: ${reason}`),
    ...(beyondReach ? [`this token may not reach ${beyondReach} of those that match`] : []),
    ...directories.flatMap(({ directory, error }) => (error ? [`${directory} did not answer`] : [])),
    ...dropped.map(({ directory, message }) => `a listing from ${directory} was dropped: ${message}`),
  ]
  const more = reasons.length > MAX_IN_MESSAGE ? [`and ${reasons.length - MAX_IN_MESSAGE} more`] : []
  const head =
    passed.length === 0
      ? `no signed listing has an offer that matches${maxPrice === undefined ? '' : ` within ${maxPrice}`}`
      : 'no agent that was found can take the task'
  const message = [head, ...reasons.slice(0, MAX_IN_MESSAGE), ...more].join('; ')
  const isClosed = first instanceof WireRefusal && first.code === 'forbidden'
  return new Refusal(first?.code ?? 'not_found', message, {
    hint: isClosed
      ? `An agent's operator can admit this node, by adding the offer again with --allow ${core.self.did}`
      : (first?.hint ?? 'Nothing of the input was sent. Try fewer words or filters with "anp-node find".'),
  })
}
