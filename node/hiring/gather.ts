// Asks every directory at once, verifies what they give, and merges it. No directory is trusted.
import { z } from 'zod'
import { parseHostedDid } from '../../did/did.ts'
import { Refusal } from '../../did/refusal.ts'
import { WireRefusal } from '../../protocol/errors.ts'
import { attributed } from '../core/limit-text.ts'
import { type OfferMatch, verifySigned } from '../directory/index.ts'
import { shorten } from '../tasks/index.ts'
import { type Answer, askDirectory, type Lead, type Signed } from './ask.ts'
import type { Deadline, Hiring, Quest } from './hiring.ts'

const Problem = { code: z.string(), message: z.string() }

export const Report = z.object({
  directories: z
    .array(z.object({ directory: z.string(), error: z.object(Problem).optional() }))
    .describe('Those that were asked. One that did not answer has an error'),
  dropped: z
    .array(z.object({ directory: z.string(), did: z.string().optional(), ...Problem }))
    .describe(
      'Listings that were altered, expired or could not be checked, with the directory that gave each',
    ),
  beyondReach: z.number().optional().describe('How many agents matched that this token may not reach'),
})
export type Report = z.output<typeof Report>

/** One offer of one agent. */
export interface Match<Kind extends Lead = Lead> extends OfferMatch {
  lead: Kind
  /** Those that gave this agent. */
  directories: string[]
}

interface Heard {
  directory: string
  error?: Refusal | undefined
  leads: Lead[]
  dropped: Report['dropped']
  beyondReach: Set<string>
}

const MAX_MESSAGE_LENGTH = 300

export const isSigned = (match: Match): match is Match<Signed> => 'listing' in match.lead

export function problemOf(refusal: Refusal): { code: string; message: string } {
  const { code, message } = attributed(refusal)
  return { code, message: shorten(message, MAX_MESSAGE_LENGTH) }
}

/** The most relevant come first. `most` is how many agents are taken from each directory. */
export async function gather(
  hiring: Hiring,
  quest: Quest,
  most: number,
  deadline: Deadline,
): Promise<{ matches: Match[]; report: Report; answered: string[] }> {
  const heard = await Promise.all(
    directoriesOf(hiring, quest).map((peer) => hear(hiring, quest, peer, most, deadline)),
  )
  const answered = heard.filter(({ error }) => error === undefined).map(({ directory }) => directory)
  if (answered.length === 0) throw noAnswer(heard)
  const report = {
    directories: heard.map(({ directory, error }) => ({ directory, error: error && problemOf(error) })),
    dropped: heard.flatMap(({ dropped }) => dropped),
    beyondReach: new Set(heard.flatMap(({ beyondReach }) => [...beyondReach])).size || undefined,
  }
  return { matches: merge(heard), report, answered: [...new Set(answered)] }
}

function directoriesOf({ directory, tasks: { peers } }: Hiring, { directories, principal }: Quest): string[] {
  const named = [...new Set(directories?.map((peer) => peers.addressOf(peer)))]
  for (const address of named) peers.authorize(principal, address)
  const all = named.length > 0 ? named : directory.used()
  if (all.length > 0) return all
  throw new Refusal('not_found', 'this node knows no directory to ask', {
    hint: 'Name one with --directory PEER, or keep using one with "anp-node directory join PEER".',
  })
}

function noAnswer(heard: Heard[]): Refusal {
  const reasons = heard.map(({ directory, error }) => `${directory}: ${problemOf(error as Refusal).message}`)
  const { code, hint } = (heard[0] as Heard).error as Refusal
  const isShared = heard.every(({ error }) => error?.code === code)
  return new Refusal(
    isShared && /^(forbidden|credential_|unsupported)/.test(code) ? code : 'unreachable',
    `no directory answered. ${reasons.join('; ')}`,
    { hint: hint ?? 'See "anp-node directory list", or name another with --directory PEER.' },
  )
}

function explain(refusal: Refusal): Refusal {
  if (!(refusal instanceof WireRefusal) || refusal.code !== 'unsupported') return refusal
  return new Refusal('unsupported', `it is not a directory, and says: ${refusal.message}`, {
    hint: 'A node is one if it was started with --directory WHO.',
  })
}

async function hear(
  hiring: Hiring,
  quest: Quest,
  address: string,
  most: number,
  deadline: Deadline,
): Promise<Heard> {
  const answer: Answer = { leads: new Map(), unreadable: 0, beyondReach: new Set(), pages: 0 }
  let directory = address
  const ask = async (): Promise<Answer> => {
    if (quest.directories?.length) directory = await hiring.tasks.peers.resolve(address, quest.principal)
    await askDirectory(hiring, quest, directory, most, answer)
    return answer
  }
  const outcome = await deadline.outcome('search', 'it', ask())
  const error = outcome instanceof Refusal && answer.pages === 0 ? explain(outcome) : undefined
  const heard: Heard = { directory, error, leads: [], dropped: [], beyondReach: answer.beyondReach }
  if (answer.unreadable > 0) {
    const message = `${answer.unreadable} of its results cannot be read as listings`
    heard.dropped.push({ directory, code: 'invalid_input', message })
  }
  const checked = await Promise.all(
    [...answer.leads.values()].map(async (lead) => ({
      lead,
      outcome:
        'listing' in lead && (await deadline.outcome('verify', 'its host', verify(hiring, lead, directory))),
    })),
  )
  for (const { lead, outcome: fault } of checked) {
    if (!(fault instanceof Refusal)) heard.leads.push(lead)
    else heard.dropped.push({ directory, did: (lead as Signed).listing.issuer, ...problemOf(fault) })
  }
  return heard
}

/** It is `undefined` for a DID that names no host. */
function isOnLocalhost(did: string): boolean | undefined {
  const host = parseHostedDid(did)?.host
  return host === undefined ? undefined : /^localhost(:|$)/i.test(host)
}

/** By the document that the agent itself serves, and never one that came through the directory. */
async function verify({ core }: Hiring, lead: Signed, directory: string): Promise<Signed> {
  const { issuer, validUntil } = lead.listing
  if (Date.parse(validUntil) <= core.clock.now())
    throw new Refusal('expired', `the listing expired at ${validUntil}`)
  if (isOnLocalhost(issuer) && isOnLocalhost(directory) === false && !core.policy.lists('localhost'))
    throw new Refusal('forbidden', 'a directory on another host may not point this node at localhost')
  await verifySigned(core, issuer, lead.json, 'the listing')
  return lead
}

const seqOf = (lead: Lead): number => ('listing' in lead ? Number(lead.listing.seq) : -1)

function merge(heard: Heard[]): Match[] {
  const agents = new Map<string, { lead: Lead; directories: string[] }>()
  for (const { directory, leads } of heard) {
    for (const lead of leads) {
      const name = 'listing' in lead ? lead.listing.issuer : `crawled ${lead.crawled.url}`
      const known = agents.get(name) ?? { lead, directories: [] }
      if (seqOf(lead) > seqOf(known.lead)) known.lead = lead
      if (!known.directories.includes(directory)) known.directories.push(directory)
      agents.set(name, known)
    }
  }
  return [...agents.values()]
    .filter(({ lead }) => 'listing' in lead || !agents.has(lead.crawled.did ?? ''))
    .flatMap((agent) => agent.lead.offers.map((offer) => ({ ...offer, ...agent })))
    .sort((a, b) => b.relevance - a.relevance)
}
