import { fingerprintOf } from '../../did/did.ts'
import { keyOfDid } from '../../did/document.ts'
import { Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import type { Work } from '../core/work.ts'
import type { Pairing } from './pairing.ts'

export interface Invitation {
  id: string
  /** Where it lies in the store. */
  key: string
  /** What to call the one who joins. */
  name?: string | undefined
  offers: string[]
  admitsTenant: boolean
  createdAtMs: number
  expiresAtMs: number
  isRevoked?: true
  joined?: { did: string; name: string; offers: string[] }
  /** The root key, as a did:key, of the node that took its place at this hub. */
  tenantRoot?: string
}

export const STATES = ['open', 'used', 'expired', 'revoked'] as const

export function stateOf(invitation: Invitation, nowMs: number): (typeof STATES)[number] {
  if (invitation.isRevoked) return 'revoked'
  if (invitation.joined !== undefined || invitation.tenantRoot !== undefined) return 'used'
  return nowMs < invitation.expiresAtMs ? 'open' : 'expired'
}

export async function findInvitation(
  { invitations }: Pairing,
  work: Work,
  secret: string,
): Promise<Invitation> {
  const invitation = await work.get<Invitation>(invitations.keyOf(secret))
  if (invitation !== undefined) return invitation
  throw new Refusal('not_found', 'this node knows no such invitation')
}

/** Refuses an invitation that has ended, or that another party has taken. */
export function checkOpen({ isRevoked, expiresAtMs }: Invitation, nowMs: number, isTaken: boolean): void {
  if (isRevoked) throw new Refusal('forbidden', 'the invitation has been revoked')
  if (isTaken) throw new Refusal('conflict', 'the invitation has already been used')
  if (nowMs >= expiresAtMs)
    throw new Refusal('expired', `the invitation expired at ${timestamp(expiresAtMs)}`)
}

/** A tenant applies as its root key and joins as its DID, and both must be one party. */
export function hasRoot({ core }: Pairing, did: string, root: string): boolean {
  const { fingerprint } = keyOfDid(root)
  return core.lineage.namesOf(did).some((name) => name === root || fingerprintOf(name)?.value === fingerprint)
}

/** Spends the place at this hub that an invitation gives. One who was removed since cannot come back with it. */
export async function redeem(pairing: Pairing, work: Work, secret: string, root: string): Promise<boolean> {
  const invitation = await findInvitation(pairing, work, secret)
  const { id, key, admitsTenant, joined, tenantRoot } = invitation
  if (!admitsTenant) return false
  checkOpen(
    invitation,
    work.now,
    tenantRoot !== undefined || (!!joined && !hasRoot(pairing, joined.did, root)),
  )
  work.put(key, { ...invitation, tenantRoot: root } satisfies Invitation)
  work.audit('invitation.used', { invitation: id, root })
  return true
}

/** They are kept for a while after their end, to tell a late joiner why it is refused. */
export async function prune({ core, invitations }: Pairing, cutoffMs: number): Promise<void> {
  const old = invitations.all().filter(({ expiresAtMs }) => expiresAtMs < cutoffMs)
  await core.transact((work) => {
    for (const { key } of old) work.delete(key)
  })
}
