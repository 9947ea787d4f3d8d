import { z } from 'zod'
import { formatDuration } from '../../../config/units.ts'
import type { Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { ACTIONS } from '../../../protocol/spaces/proposal.ts'
import type { Core } from '../../core/core.ts'
import { endingOf, type GrantRow } from './book.ts'
import { lapsesAt, type RequestRow } from './requests.ts'

export const GrantView = z.object({
  id: z.string(),
  state: z.enum(['active', 'revoked', 'expired', 'requested', 'denied', 'queued']),
  role: z
    .enum(['given', 'held', 'passed'])
    .describe("On a space that this node writes; to this node; or by this node on another's space"),
  issuer: z.string(),
  audience: z.string(),
  owner: z.string().describe("The space's writer"),
  space: z.string().describe("Its writer's name for it"),
  actions: z.array(z.enum(ACTIONS)),
  issuedAt: z.string(),
  expiresAt: z.string().describe('Of a request, when it lapses unanswered'),
  for: z.string().optional().describe('How long a request asks for'),
  purpose: z.string().optional(),
  require: z.array(z.string()).optional(),
  task: z.string().optional().describe('The task that it ends with'),
  parent: z.string().optional().describe('The grant under which it was passed on'),
  by: z.string().optional().describe('The token that made it'),
  reason: z.string().optional().describe('Why it has ended'),
  delivery: z
    .enum(['taken', 'refused', 'pending'])
    .optional()
    .describe('What the other side said of it, or of its end'),
  deliveryNote: z.string().optional(),
})
export type GrantView = z.output<typeof GrantView>

export function grantView({ clock, lineage }: Core, row: GrantRow, trouble?: Refusal): GrantView {
  const { id, role, by, delivery, grant } = row
  const { name: space, actions, issuedAt, expiresAt, purpose, require, task, parent } = grant
  const ended = endingOf(row, clock.now())
  const isTold =
    trouble !== undefined || (ended === undefined && role !== 'held' && by !== undefined && !task)
  return {
    id,
    state: ended === undefined ? 'active' : ended.code === 'grant_expired' ? 'expired' : 'revoked',
    role,
    issuer: lineage.latest(grant.issuer),
    audience: lineage.latest(grant.audience),
    owner: lineage.latest(grant.owner),
    space,
    actions,
    issuedAt,
    expiresAt,
    purpose,
    require,
    task: row.task ?? task,
    parent,
    by,
    reason: ended?.reason,
    delivery: delivery?.state ?? (isTold ? 'pending' : undefined),
    deliveryNote: delivery?.reason ?? trouble?.message,
  }
}

export function requestView({ self, lineage }: Core, row: RequestRow): GrantView {
  const { id, role, state, wish, rule, at } = row
  const peer = lineage.latest(row.peer)
  const [owner, audience] = role === 'given' ? [self.did, peer] : [peer, self.did]
  return {
    id,
    state,
    role,
    issuer: owner,
    audience,
    owner,
    space: wish.name,
    actions: wish.actions,
    issuedAt: timestamp(at),
    expiresAt: timestamp(lapsesAt(row)),
    for: wish.seconds === undefined ? undefined : formatDuration(wish.seconds * 1000),
    purpose: wish.purpose,
    require: rule === undefined ? undefined : [rule],
  }
}
