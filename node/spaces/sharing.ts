// Registers all by which a space is lent to, copied by or handed to another node.
import type { Finding, Identity } from '../identity/index.ts'
import { LENDER, lendArtifacts } from './bytes/lend.ts'
import { type GrantRow, peerOf } from './grants/book.ts'
import { commitEnd, sweepGrants } from './grants/end.ts'
import { addNoticeCourier } from './grants/notices.ts'
import { addDoneCourier } from './handoff/done.ts'
import { addOfferCourier } from './handoff/give.ts'
import { artifact } from './methods/artifact.ts'
import { deposit } from './methods/deposit.ts'
import { grant } from './methods/grant.ts'
import { grants as listGrants } from './methods/grants.ts'
import { handoff } from './methods/handoff.ts'
import { propose } from './methods/propose.ts'
import { get, list, search } from './methods/read.ts'
import { request } from './methods/request.ts'
import { revoke } from './methods/revoke.ts'
import { sync } from './methods/sync.ts'
import type { Spaces } from './spaces.ts'

export async function addSharing(spaces: Spaces, { steward }: Identity): Promise<void> {
  const { core, peers, grants, requests, copies, handoffs, sender } = spaces
  const { gate, store, retention } = core
  grants.onChange(({ isTyped, grant: { audience, require = [] } }) => {
    if (isTyped) for (const typed of [audience, ...require]) peers.trust(typed)
  })
  await grants.load()
  for (const table of [requests.table, copies.table, handoffs.givings, handoffs.takings])
    await table.load(store)
  for (const { table } of [spaces.deposits, spaces.loans]) await table.load(store)
  await sender.load()

  gate.add(request, spaces)
  gate.add(grant, spaces)
  gate.add(listGrants, spaces)
  gate.add(revoke, spaces)
  gate.add(search, spaces)
  gate.add(list, spaces)
  gate.add(get, spaces)
  gate.add(propose, spaces)
  gate.add(sync, spaces)
  gate.add(handoff, spaces)
  gate.add(artifact, spaces)
  gate.add(deposit, spaces)
  spaces.attachments.lenders.set(LENDER, lendArtifacts(spaces))
  addNoticeCourier(spaces)
  addOfferCourier(spaces)
  addDoneCourier(spaces)

  // One whom a rule such as `anyone` let in stays a stranger, with the budget that strangers share.
  const isNamed = ({ role, by }: GrantRow): boolean => role === 'given' && by !== undefined
  const isLink = ({ role, grant: { parent } }: GrantRow): boolean => role === 'given' && parent !== undefined
  core.acquaintances.push((did) =>
    grants.has(did, isNamed) ? 'named' : grants.has(did, isLink) ? 'grouped' : undefined,
  )
  core.documents.watches.push((did) => grants.has(did))
  steward.contacts.push(() => grants.all().map(peerOf))
  core.api.eventFilters.push(
    (principal, { from }) => typeof from !== 'string' || peers.reach(principal, from)?.length !== 0,
  )
  retention.add(async (cutoffMs, nowMs) => {
    await sweepGrants(spaces, true)
    await requests.prune(nowMs)
    await sender.prune(cutoffMs)
  })
}

export function startSharing(spaces: Spaces): void {
  const { core, grants, follower } = spaces
  grants.onChange((row) => row.ended?.isDue && core.jobs.run('revoke', () => commitEnd(spaces, row)))
  core.jobs.run('grants', () => core.jobs.persist(() => sweepGrants(spaces, false)))
  for (const part of [spaces.deposits, spaces.loans, spaces.stocker, follower]) part.start()
}

/** The copies that have stopped taking from their owners. */
export function examineCopies({ copies }: Spaces): Finding[] {
  return copies.table.all().flatMap(({ name, kind, fault }): Finding[] => {
    if (fault === undefined || kind === 'erasing') return []
    const hint = `It keeps what it had. See "anp-node space show ${name}".`
    return [{ name: `copy ${name}`, status: 'warn', message: fault.message, hint }]
  })
}
