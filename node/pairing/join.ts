import { z } from 'zod'
import { PublicUrl } from '../../config/settings.ts'
import { parseHostedDid } from '../../did/did.ts'
import { Refusal } from '../../did/refusal.ts'
import { WireRefusal } from '../../protocol/errors.ts'
import {
  JOIN,
  JoinResult,
  type Link,
  MAX_MULTIADDRS,
  PAIRING_PROFILE,
  readLink,
} from '../../protocol/invitation.ts'
import { readShape } from '../../protocol/shape.ts'
import { defineOperation } from '../core/api/operation.ts'
import { befriend, checkWishes } from './befriend.ts'
import { Wishes } from './operations.ts'
import type { Pairing } from './pairing.ts'

const ASK_AGAIN = 'Ask for a new link.'
const HINTS: Record<string, string> = {
  conflict: `${ASK_AGAIN} If you did not use this one, tell its sender: someone else has.`,
  expired: ASK_AGAIN,
  forbidden: ASK_AGAIN,
  not_found: ASK_AGAIN,
  did_unresolvable:
    'The inviter must be able to fetch this node\'s document. Check that with "anp-node doctor", then use the same link again.',
}

function explain(error: unknown): never {
  if (!(error instanceof Refusal)) throw error
  const again = error.retryable ? 'Use the same link again once the inviter can be reached.' : undefined
  const hint = (error instanceof WireRefusal ? HINTS[error.code] : error.hint) ?? again
  throw new Refusal(error.code, error.message, { hint, retryAfterMs: error.retryAfterMs })
}

/** Takes the place at a hub that the link gives. A node of another DID method can have none, and only pairs. */
async function applyAtHub({ core, hub }: Pairing, link: Link): Promise<string | undefined> {
  if (link.hub === undefined || core.settings.didMethod !== 'wba') return undefined
  const url = PublicUrl.safeParse(link.hub).data
  if (url === undefined || new URL(url).host !== parseHostedDid(link.did)?.host) {
    throw new Refusal('invalid_input', 'the link names a hub that is not its maker', { hint: ASK_AGAIN })
  }
  await hub.applyWith(url, link.secret, link.did)
  return url
}

export const joinOperations = {
  'invitations.join': defineOperation({
    route: 'POST /v1/join',
    summary: "Use another node's invitation: each side saves the other as a peer",
    scope: 'admin',
    input: z.strictObject({ link: z.string().max(16_384), ...Wishes }),
    output: z.object({
      name: z.string().describe('The name under which the inviter is saved'),
      did: z.string(),
      offers: z.array(z.string()).describe('Those of the inviter to which this node was admitted'),
      offered: z.array(z.string()).describe('Those of this node to which the inviter was admitted'),
      hub: z.string().optional().describe('The hub that has admitted this node as a tenant'),
    }),
    async handle({ link: text, ...wishes }, { principal }, pairing: Pairing) {
      const { core, peers } = pairing
      const link = readLink(text)
      if (core.lineage.same(link.did, core.self.did)) {
        throw new Refusal('invalid_input', 'this node made that invitation itself', {
          hint: 'Use it on the other node, which --home chooses.',
        })
      }
      const to = await peers.resolve(link.did, principal)
      peers.checkUnblocked(to)
      checkWishes(pairing, wishes, to)
      core.intake.check()

      // The operator gave this link, and only the holder of the DID's key can answer at its addresses.
      await core.transact((work) => core.p2p.pin(work, to, link.multiaddrs ?? [], true))
      const hub = await applyAtHub(pairing, link).catch(explain)
      const multiaddrs = core.self.url === undefined ? core.p2p.multiaddrs.slice(0, MAX_MULTIADDRS) : []
      const body = { secret: link.secret, name: core.settings.name, multiaddrs }
      const answer = await core.wire.call({ to, method: JOIN, profile: PAIRING_PROFILE, body }).catch(explain)
      const { name: claimed, offers } = readShape(
        JoinResult,
        answer,
        "the inviter's answer",
        'invalid_output',
      )
      const did = core.lineage.latest(to)
      const friend = { did, chosen: wishes.name, claimed, offers: wishes.offers, by: principal.name }
      const { name, offers: offered } = await core.transact((work) => befriend(pairing, work, friend))
      await core.documents.remember(did)
      return { name, did, offers, offered, hub }
    },
  }),
}
