// Asks one directory, and keeps of its answer only what this node finds to match. Nothing is verified yet.

import { z } from 'zod'
import { digestOf } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { isCredentialRule } from '../../protocol/credential-rule.ts'
import { type Crawled, SEARCH, SearchHit, type SearchRequest } from '../../protocol/directory-search.ts'
import { fits, Listing, MAX_LISTING_BYTES } from '../../protocol/listing.ts'
import { ANYONE } from '../../protocol/rules.ts'
import { AnyJson, readShape } from '../../protocol/shape.ts'
import { matchAgent, type OfferMatch } from '../directory/index.ts'
import { screen } from '../tasks/index.ts'
import type { Hiring, Quest } from './hiring.ts'

export interface Signed {
  /** The same for two directories only if both gave the very same thing. */
  digest: string
  offers: OfferMatch[]
  listing: Listing
  /** The listing exactly as it came, with any members that this version does not know. */
  json: JsonObject
  /** The rules of the token that asked, as they bear on this agent. */
  reach: string[] | undefined
  /** Of each group of credential rules, it must still prove one. */
  toProve: string[][]
}

export interface Unsigned extends Pick<Signed, 'digest' | 'offers'> {
  crawled: Crawled
}

export type Lead = Signed | Unsigned

/** What one directory has said so far, which stands if it then falls silent. */
export interface Answer {
  leads: Map<string, Lead>
  unreadable: number
  /** The DIDs that the token may not reach. */
  beyondReach: Set<string>
  pages: number
}

const MAX_PAGES = 3
const MAX_RULE_LENGTH = 500

// Its items are read one by one, so that a bad one costs only itself.
const Page = z.object({ items: z.array(AnyJson), next: z.string().max(300).optional() })

/** The filters that this node applies too. Credentials are not among them, since they are proven. */
function requestOf({ query, capability, tags, maxPrice }: Quest): SearchRequest {
  return { text: query, capability, tags, max_price: maxPrice }
}

/** Fills `answer` with at most `most` agents, and as many again that claim a credential which is required. */
export async function askDirectory(
  hiring: Hiring,
  quest: Quest,
  directory: string,
  most: number,
  answer: Answer,
): Promise<void> {
  const { require = [] } = quest
  const agents = require
    .filter((rule) => !isCredentialRule(rule) && rule.length <= MAX_RULE_LENGTH)
    .map((rule) => hiring.core.lineage.latest(rule))
  const request = {
    ...requestOf(quest),
    agents: agents.length === 0 ? undefined : agents,
    limit: String(most),
  }
  const required = hiring.tasks.trust.admission.asksOf(require)
  const read = async (filters: SearchRequest): Promise<void> => {
    let room = most
    let cursor: string | undefined
    for (let pages = 0; pages < MAX_PAGES && room > 0 && (pages === 0 || cursor !== undefined); pages++) {
      const body = JSON.parse(JSON.stringify({ ...filters, cursor })) as JsonObject
      const result = await hiring.directory.ask(directory, SEARCH, body)
      const { items, next } = readShape(Page, result, `the answer of ${directory}`, 'unsupported')
      answer.pages++
      for (const item of items.slice(0, most)) {
        const lead = room > 0 ? readLead(hiring, quest, item, answer) : undefined
        if (lead === undefined) continue
        answer.leads.set(lead.digest, lead)
        room--
      }
      cursor = next
    }
  }
  // Most agents keep their credentials out of their listings, and must be found without that filter.
  await Promise.all([read(request), required.length > 0 && read({ ...request, required })])
}

function readLead(hiring: Hiring, quest: Quest, item: unknown, answer: Answer): Lead | undefined {
  const { listing: json, unsigned: crawled } = SearchHit.safeParse(item).data ?? {}
  const listing = json && fits(json, MAX_LISTING_BYTES) ? Listing.safeParse(json).data : undefined
  if (listing === undefined) {
    if (crawled !== undefined && fits(crawled as JsonObject, MAX_LISTING_BYTES))
      return readCrawled(hiring, quest, crawled)
    answer.unreadable++
    return undefined
  }
  const { tasks } = hiring
  const { principal, require } = quest
  const did = listing.issuer
  // Otherwise an offer could pass the filters on one price, and be shown with another.
  listing.offers = listing.offers.filter(({ id }, at, all) => all.findIndex((one) => one.id === id) === at)
  const offers = matchAgent(listing, requestOf(quest))?.offers ?? []
  if (offers.length === 0 || tasks.peers.isBlocked(did)) return undefined
  let reach: string[] | undefined
  try {
    // For an admin, `authorize` would take the DID's host for one that the operator typed.
    reach = principal.scope === 'admin' ? undefined : tasks.peers.authorize(principal, did, true)
    const toProve = screen(tasks, { reach, require }, did)
    return { digest: digestOf(json as JsonObject), offers, listing, json: json as JsonObject, reach, toProve }
  } catch (error) {
    if (!(error instanceof Refusal)) throw error
    if (principal.scope !== 'admin' && reach === undefined) answer.beyondReach.add(did)
    return undefined
  }
}

/** Nothing of it can be checked, so it meets no rule but `anyone`. */
function readCrawled({ core, tasks: { peers } }: Hiring, quest: Quest, crawled: Crawled): Lead | undefined {
  const { principal, require = [] } = quest
  const { did = '', url } = crawled
  const isOpen =
    principal.scope === 'admin' || (principal.scope === 'agent' && principal.peers.includes(ANYONE))
  if (!URL.canParse(url) || !isOpen || require.some((rule) => rule !== ANYONE)) return undefined
  if (peers.isBlockedPlace(url) || peers.isBlocked(did) || core.lineage.same(did, core.self.did))
    return undefined
  const match = matchAgent(crawled, requestOf(quest))
  if (match === undefined) return undefined
  // One that names no capability is still worth showing.
  const offers =
    match.offers.length > 0 ? match.offers : [{ id: '', relevance: match.relevance, missing: [] }]
  return { digest: digestOf(crawled as JsonObject), offers, crawled }
}
