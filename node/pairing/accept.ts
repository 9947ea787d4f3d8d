import { Refusal } from '../../did/refusal.ts'
import { JOIN, JoinRequest, PAIRING_PROFILE } from '../../protocol/invitation.ts'
import { defineMethod } from '../core/gate/method.ts'
import { befriend } from './befriend.ts'
import { checkOpen, findInvitation, hasRoot, type Invitation } from './invitation.ts'
import type { Pairing } from './pairing.ts'

/** The invitation records who took it, so a repeat has no second effect and no result need be kept. */
export const accept = defineMethod({
  name: JOIN,
  profile: PAIRING_PROFILE,
  input: JoinRequest,
  changesState: false,
  async handle({ caller: { did }, input }, work, pairing: Pairing) {
    const { core, peers } = pairing
    const invitation = await findInvitation(pairing, work, input.secret)
    const { id, key, joined, tenantRoot } = invitation
    if (peers.isBlocked(did)) throw new Refusal('forbidden', `this node does not pair with ${did}`)
    if (joined !== undefined && core.lineage.same(joined.did, did))
      return { name: core.settings.name, offers: joined.offers }
    const isAnothers = tenantRoot !== undefined && !hasRoot(pairing, did, tenantRoot)
    checkOpen(invitation, work.now, joined !== undefined || isAnothers)
    core.intake.check()

    const { name, offers } = await befriend(pairing, work, {
      did,
      chosen: invitation.name,
      claimed: input.name,
      offers: invitation.offers,
      by: `invitation ${id}`,
    })
    await core.p2p.pin(work, did, input.multiaddrs ?? [], false)
    work.put(key, { ...invitation, joined: { did, name, offers } } satisfies Invitation)
    work.audit('invitation.used', { invitation: id, peer: did })
    return { name: core.settings.name, offers }
  },
  async answer({ caller }, result, { core }) {
    // It was a stranger when its document was looked up.
    await core.documents.remember(caller.did)
    return JSON.stringify(result)
  },
})
