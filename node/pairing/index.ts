import { Table } from '../core/store/table.ts'
import type { Hub } from '../hub/index.ts'
import type { Identity } from '../identity/index.ts'
import type { Tasks } from '../tasks/index.ts'
import { accept } from './accept.ts'
import { prune, redeem } from './invitation.ts'
import { joinOperations } from './join.ts'
import { invitationOperations } from './operations.ts'
import type { Pairing } from './pairing.ts'

export const pairingOperations = { ...invitationOperations, ...joinOperations }

export async function addPairing({ core, peers }: Identity, { offers }: Tasks, hub: Hub): Promise<void> {
  const pairing: Pairing = { core, peers, offers, hub, invitations: new Table('invitation/') }
  await pairing.invitations.load(core.store)
  core.gate.add(accept, pairing)
  core.api.add(pairingOperations, pairing)
  core.api.eventFilters.push(
    (principal, { type, peer }) =>
      type !== 'peer.paired' || peers.reach(principal, peer as string)?.length !== 0,
  )
  core.retention.add((cutoffMs) => prune(pairing, cutoffMs))
  hub.redeem = (work, secret, root) => redeem(pairing, work, secret, root)
}
