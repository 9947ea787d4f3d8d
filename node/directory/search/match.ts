import type { Crawled, SearchRequest } from '../../../protocol/directory-search.ts'
import type { Listing } from '../../../protocol/listing.ts'
import { isWithin } from '../../../protocol/price.ts'
import { matches } from '../../../protocol/rules.ts'
import { answers, claimsOf, foldTag, type Subject, subjectOf } from './subject.ts'
import { STRONGEST, strengthsOf, wantedBy } from './words.ts'

export interface OfferMatch {
  id: string
  /** Above 0, and 1 if every word is in its id or no text was asked. It depends on no other listing. */
  relevance: number
  /** The words of the text that it lacks. */
  missing: string[]
}

export interface AgentMatch {
  /** That of its best offer. */
  relevance: number
  /** Best first. It is empty only for an agent that offers nothing. */
  offers: OfferMatch[]
}

export const isNamedBy = (did: string | undefined, rules: string[] = []): boolean =>
  rules.every((rule) => did !== undefined && matches(rule, did))

export const isAffordable = (price: string | undefined, limit: string | undefined): boolean =>
  limit === undefined || (price !== undefined && isWithin(price, limit))

function passes(offer: Subject['offers'][number], request: SearchRequest): boolean {
  const { capability = offer.id, tags = [] } = request
  return (
    offer.id === capability &&
    isAffordable(offer.price, request.max_price) &&
    tags.every((tag) => offer.tags.some((own) => foldTag(own) === foldTag(tag)))
  )
}

/** How an agent answers a request, if it does. Its credentials are taken at their word. */
export function matchAgent(agent: Listing | Crawled, request: SearchRequest): AgentMatch | undefined {
  const subject = subjectOf(agent)
  if (!isNamedBy(subject.did, request.agents)) return undefined
  if (request.required?.length) {
    const claims = claimsOf(subject)
    if (!request.required.every((ask) => claims.some((claim) => answers(claim, ask)))) return undefined
  }
  const wanted = wantedBy(request.text)
  const strengths = wanted && strengthsOf(subject)
  const offers = subject.offers.flatMap((offer, at): OfferMatch[] => {
    if (!passes(offer, request)) return []
    if (wanted === undefined) return [{ id: offer.id, relevance: 1, missing: [] }]
    let sum = 0
    const missing: string[] = []
    for (const [stem, word] of wanted) {
      const strength = strengths?.[at]?.get(stem)
      if (strength === undefined) missing.push(word)
      else sum += strength
    }
    return sum === 0 ? [] : [{ id: offer.id, relevance: sum / (STRONGEST * wanted.size), missing }]
  })
  const [best] = offers.sort((a, b) => b.relevance - a.relevance)
  return best && { relevance: best.relevance, offers: offers.filter(({ id }) => id !== '') }
}
