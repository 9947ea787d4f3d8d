// The credentials that an agent must hold to be shown.
import { Refusal } from '../../did/refusal.ts'
import { vet } from '../tasks/index.ts'
import type { Proof } from '../trust/index.ts'
import type { Signed } from './ask.ts'
import type { Match } from './gather.ts'
import type { Deadline, Hiring } from './hiring.ts'
import { byTurns } from './turns.ts'

export interface Proven {
  proofs: Proof[]
  shownIn: 'listing' | 'terms'
}

const MAX_ASKED = 32

/** Notes where a did:key says that it is. That is a peer's word, so the egress guard holds for it. */
export async function learnAddresses({ core }: Hiring, { listing }: Signed): Promise<void> {
  const { issuer, multiaddrs } = listing
  if (multiaddrs?.length && issuer.startsWith('did:key:'))
    await core.transact((work) => core.p2p.pin(work, issuer, multiaddrs, false))
}

/** The agents whose listings prove all that is asked of them, status included. */
export async function proveListed(
  { tasks }: Hiring,
  matches: Match<Signed>[],
  deadline: Deadline,
): Promise<Map<Signed, Proven>> {
  const proven = new Map<Signed, Proven>()
  await Promise.all(
    [...new Set(matches.map(({ lead }) => lead))].map(async (lead) => {
      const { issuer, credentials } = lead.listing
      const proofs =
        lead.toProve.length === 0
          ? []
          : await deadline.outcome('all', issuer, vet(tasks, lead.toProve, issuer, credentials))
      if (!(proofs instanceof Refusal)) proven.set(lead, { proofs, shownIn: 'listing' })
    }),
  )
  return proven
}

/** Asks the best few agents themselves, which show their credentials in terms. Returns why any of those is left out. */
export async function proveByTerms(
  hiring: Hiring,
  matches: Match<Signed>[],
  proven: Map<Signed, Proven>,
  deadline: Deadline,
): Promise<Map<Match<Signed>, Refusal>> {
  const { tasks } = hiring
  const ask = async ({ lead, id }: Match<Signed>): Promise<Proof[]> => {
    await learnAddresses(hiring, lead)
    const { worker, terms } = await tasks.plans.agree(lead.listing.issuer, id, lead.toProve)
    return vet(tasks, lead.toProve, worker.did, terms.credentials)
  }
  const best = matches.filter((match) => matches.find(({ lead }) => lead === match.lead) === match)
  const refusals = new Map<Match<Signed>, Refusal>()
  await Promise.all(
    byTurns(best, MAX_ASKED).map(async (match) => {
      const proofs = await deadline.outcome('all', 'it', ask(match))
      if (proofs instanceof Refusal) refusals.set(match, proofs)
      else proven.set(match.lead, { proofs, shownIn: 'terms' })
    }),
  )
  return refusals
}
