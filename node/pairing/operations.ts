import { z } from 'zod'
import { quote, Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { type Link, MAX_MULTIADDRS, MAX_OFFERS, SECRET_BYTES, writeLink } from '../../protocol/invitation.ts'
import { Name } from '../../protocol/shape.ts'
import { defineOperation, listOf, Paging, PositiveDuration, pageOf } from '../core/api/operation.ts'
import { sortable } from '../core/store/store.ts'
import { randomHex } from '../core/world.ts'
import { PeerName } from '../identity/index.ts'
import { checkWishes } from './befriend.ts'
import { type Invitation, STATES, stateOf } from './invitation.ts'
import type { Pairing } from './pairing.ts'

const LONGEST_MS = 30 * 86_400_000

/** What either side may say of the other. */
export const Wishes = {
  name: PeerName.optional().describe(
    'The name under which to save the other node. By default, what it calls itself',
  ),
  offers: z.array(Name).max(MAX_OFFERS).default([]).describe("This node's offers that it may then use"),
}

const InvitationView = z.object({
  id: z.string(),
  state: z.enum(STATES),
  name: z.string().optional(),
  offers: z.array(z.string()),
  tenant: z.boolean(),
  createdAt: z.string(),
  expiresAt: z.string(),
  usedBy: z.string().optional(),
})

function viewOf(invitation: Invitation, nowMs: number): z.output<typeof InvitationView> {
  const { id, name, offers, admitsTenant, createdAtMs, expiresAtMs, joined, tenantRoot } = invitation
  return {
    id,
    state: stateOf(invitation, nowMs),
    name: joined?.name ?? name,
    offers,
    tenant: admitsTenant,
    createdAt: timestamp(createdAtMs),
    expiresAt: timestamp(expiresAtMs),
    usedBy: joined?.did ?? tenantRoot,
  }
}

/** How a joiner is to find this node. */
function placeOf({ core, hub }: Pairing, admitsTenant: boolean): Omit<Link, 'secret'> {
  const { did, url } = core.self
  if (admitsTenant && !hub.isHub) {
    throw new Refusal('invalid_input', 'this node is no hub, so it has no tenants', {
      hint: 'Leave out --tenant, or set hub.allow to invited in anp-node.yaml and restart it.',
    })
  }
  if (url !== undefined) return { did, hub: admitsTenant ? url : undefined }
  const multiaddrs = core.p2p.multiaddrs.slice(0, MAX_MULTIADDRS)
  if (multiaddrs.length > 0) return { did, multiaddrs }
  throw new Refusal('unsupported', 'this node has no address at which a joiner could reach it', {
    hint: 'Start it with --p2p MULTIADDR, or let the other side invite.',
  })
}

export const invitationOperations = {
  'invitations.create': defineOperation({
    route: 'POST /v1/invitations',
    summary: 'Make a link by which one other node can pair with this one. It is shown only now',
    scope: 'admin',
    input: z.strictObject({
      ...Wishes,
      for: PositiveDuration.refine((ms) => ms <= LONGEST_MS, 'must be at most 30d').prefault('1d'),
      tenant: z.boolean().default(false).describe('At a hub: it admits the other node as a tenant too'),
    }),
    output: InvitationView.extend({ link: z.string() }),
    async handle({ for: forMs, tenant, ...wishes }, { principal }, pairing: Pairing) {
      const { core, invitations } = pairing
      core.intake.check()
      checkWishes(pairing, wishes)
      const secret = randomHex(core.random, SECRET_BYTES)
      const link = writeLink({ ...placeOf(pairing, tenant), secret })
      return core.transact((work) => {
        const invitation: Invitation = {
          id: randomHex(core.random, 6),
          key: invitations.keyOf(secret),
          name: wishes.name,
          offers: [...new Set(wishes.offers)],
          admitsTenant: tenant,
          createdAtMs: work.now,
          expiresAtMs: work.now + forMs,
        }
        const view = viewOf(invitation, work.now)
        const { id, name, offers, expiresAt } = view
        work.put(invitation.key, invitation)
        work.audit('invitation.created', {
          invitation: id,
          name,
          offers,
          tenant,
          expiresAt,
          by: principal.name,
        })
        return { ...view, link }
      })
    },
  }),

  'invitations.list': defineOperation({
    route: 'GET /v1/invitations',
    summary: 'List the invitations, oldest first',
    scope: 'admin',
    input: z.strictObject(Paging),
    output: listOf(InvitationView),
    handle(paging, _asker, { core, invitations }: Pairing) {
      const { items, next } = pageOf(invitations.all(), (one) => sortable(one.createdAtMs) + one.id, paging)
      return { items: items.map((one) => viewOf(one, core.clock.now())), next }
    },
  }),

  'invitations.revoke': defineOperation({
    route: 'DELETE /v1/invitations/{id}',
    summary: 'Revoke an invitation by which nobody has paired yet',
    scope: 'admin',
    input: z.strictObject({ id: z.string().regex(/^[0-9a-f]{12}$/, 'must be the id of an invitation') }),
    output: InvitationView,
    handle: ({ id }, { principal }, { core, invitations }: Pairing) =>
      core.transact(async (work) => {
        const key = invitations.all().find((one) => one.id === id)?.key
        const before = key === undefined ? undefined : await work.get<Invitation>(key)
        if (before === undefined) {
          throw new Refusal('not_found', `there is no invitation ${quote(id)}`, {
            hint: 'See "anp-node invite list".',
          })
        }
        if (before.joined !== undefined) {
          const { did, name } = before.joined
          throw new Refusal('conflict', `the invitation has already been used by ${did}`, {
            hint: `To shut that node out, run "anp-node peer block ${name}".`,
          })
        }
        const invitation: Invitation = { ...before, isRevoked: true }
        work.put(before.key, invitation)
        if (!before.isRevoked) work.audit('invitation.revoked', { invitation: id, by: principal.name })
        return viewOf(invitation, work.now)
      }),
  }),
}
