import { z } from 'zod'
import { AnyJson, AnyObject } from '../../protocol/shape.ts'
import type { Score } from '../reputation/index.ts'
import type { Signed, Unsigned } from './ask.ts'
import { gather, isSigned, type Match, problemOf, Report } from './gather.ts'
import { Deadline, type Hiring, type Quest } from './hiring.ts'
import { type Proven, proveByTerms, proveListed } from './prove.ts'
import { byTurns } from './turns.ts'

const Evidence = z.object({
  listing: AnyObject.optional().describe("The agent's own signed statement, verified by its DID document"),
  url: z.string().optional().describe('Where the directory says that it crawled an unsigned agent'),
  directories: z.array(z.string()).describe('Those that gave it'),
  credentials: z
    .array(
      z.object({
        rule: z.string(),
        issuer: z.string(),
        shownIn: z.enum(['listing', 'terms']),
        credential: AnyJson,
      }),
    )
    .describe('Those that were required, verified with their status'),
})

const Item = z.object({
  did: z.string().nullable().describe('Only an unsigned agent can lack it, or a capability or a price'),
  capability: z.string().nullable(),
  price: z.string().nullable(),
  signed: z
    .boolean()
    .describe("If not, all of it is the directory's word, and it is never hired by a search"),
  name: z.string().describe("The agent's"),
  description: z.string().describe("The offer's, or else the agent's"),
  tags: z.array(z.string()),
  deadline: z.string().optional().describe('As in terms, such as PT3600S'),
  relevance: z.number().describe('Up to 1, as this node ranks it'),
  reputation: z.object({ value: z.number(), reasons: z.array(z.string()) }).optional(),
  evidence: Evidence,
})
type Item = z.output<typeof Item>

export const Found = z.object({
  items: z.array(Item).describe('One for each offer, best first'),
  ...Report.shape,
  unproven: z
    .array(z.object({ did: z.string(), code: z.string(), message: z.string() }))
    .describe('Agents that were asked for a required credential, and did not prove it'),
  unasked: z.number().optional().describe('How many more matched, and were too many to ask for it'),
})

// Some will not verify, and others should take their places.
const SPARE = 10

export async function find(hiring: Hiring, quest: Quest, limit: number): Promise<z.output<typeof Found>> {
  const deadline = new Deadline(hiring.core)
  const { matches, report, answered } = await gather(hiring, quest, limit + SPARE, deadline)
  const signed = matches.filter(isSigned)
  const proven = await proveListed(hiring, signed, deadline)
  const rest = signed.filter(({ lead }) => !proven.has(lead))
  const toAsk = signed.length - rest.length >= limit ? [] : rest
  const refusals = await proveByTerms(hiring, toAsk, proven, deadline)
  const shown = byTurns(
    matches.filter((match) => !isSigned(match) || proven.has(match.lead)),
    limit,
  )
  const scores = await scoresOf(hiring, shown.filter(isSigned), answered, deadline)
  const items = shown.map((match) =>
    isSigned(match)
      ? listed(match, proven.get(match.lead) as Proven, scores.get(match.lead) as Score)
      : crawled(match as Match<Unsigned>),
  )
  const repute = ({ reputation }: Item): number => reputation?.value ?? 0
  items.sort(
    (a, b) => Number(b.signed) - Number(a.signed) || b.relevance - a.relevance || repute(b) - repute(a),
  )
  const unproven = [...refusals].map(([{ lead }, refusal]) => ({
    did: lead.listing.issuer,
    ...problemOf(refusal),
  }))
  const left = new Set(toAsk.map(({ lead }) => lead).filter((lead) => !proven.has(lead)))
  return { items, ...report, unproven, unasked: left.size - refusals.size || undefined }
}

export async function scoresOf(
  { reputation, core }: Hiring,
  matches: Match<Signed>[],
  directories: string[],
  deadline: Deadline,
): Promise<Map<Signed, Score>> {
  const leads = [...new Set(matches.map(({ lead }) => lead))]
  if (leads.length === 0) return new Map()
  // An agent that never answers must not be able to use up the time in which the others' ratings are fetched.
  const withinMs = Math.max(deadline.leftMs('all'), core.settings.find.timeout / 4)
  const workers = leads.map(({ listing }) => listing.issuer)
  const scores = await reputation.scores(workers, directories, withinMs)
  return new Map(leads.map((lead, at) => [lead, scores[at] as Score]))
}

function listed({ lead, id, relevance, directories }: Match<Signed>, proven: Proven, score: Score): Item {
  const { issuer, name, description, offers } = lead.listing
  const offer = offers.find((one) => one.id === id) as (typeof offers)[number]
  const credentials = proven.proofs.map(({ rule, credential }) => ({
    rule,
    issuer: credential.issuer,
    shownIn: proven.shownIn,
    credential: credential.secured,
  }))
  return {
    did: issuer,
    capability: id,
    price: offer.price,
    signed: true,
    name,
    description: offer.description || description,
    tags: offer.tags,
    deadline: offer.deadline,
    relevance,
    reputation: { value: score.value, reasons: score.reasons },
    evidence: { listing: lead.json, directories, credentials },
  }
}

function crawled({ lead, id, relevance, directories }: Match<Unsigned>): Item {
  const { did = null, url, name, description, capabilities } = lead.crawled
  return {
    did,
    capability: id || null,
    price: null,
    signed: false,
    name,
    description: capabilities.find((one) => one.id === id)?.description || description,
    tags: [],
    relevance,
    evidence: { url, directories, credentials: [] },
  }
}
