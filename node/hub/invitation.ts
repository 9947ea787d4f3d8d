import { Refusal } from '../../did/refusal.ts'
import { isLink, readLink } from '../../protocol/invitation.ts'

/** Holds the invitation of `--via LINK` until the hub has admitted the node. */
export const INVITATION_KEY = 'hub-invitation'

export interface Invitation {
  secret: string
  /** The inviter, who alone may hear the secret. */
  did?: string | undefined
}

/** What `--via` was given: a hub's URL, or the link of its invitation. */
export function readVia(given: string | undefined): { via: string | undefined; invitation?: Invitation } {
  if (given === undefined || !isLink(given)) return { via: given }
  const { hub, did, secret } = readLink(given)
  if (hub !== undefined) return { via: hub, invitation: { did, secret } }
  throw new Refusal('invalid_input', 'that invitation is not to be a tenant of a hub', {
    hint: 'Take it with "anp-node join LINK". A hub invites a tenant with: anp-node invite --tenant',
  })
}
