import { formatDuration } from '../../../config/units.ts'
import type { Json } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { type Grant, grantId, grantOperation, inOrder } from '../../../protocol/spaces/grant.ts'
import type { Action } from '../../../protocol/spaces/proposal.ts'
import type { SpaceState } from '../../../protocol/spaces/state.ts'
import type { Principal } from '../../core/api/operation.ts'
import { OPERATOR } from '../../core/api/tokens.ts'
import type { Core } from '../../core/core.ts'
import type { Work } from '../../core/work.ts'
import { randomHex } from '../../core/world.ts'
import { existing } from '../operations/inputs.ts'
import { requireCommit } from '../outcome.ts'
import type { Space } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { readState, requireWriter } from '../standing.ts'
import { type GrantRow, shownKey } from './book.ts'

export const WEEK_MS = 7 * 86_400_000

export const usualLifetimeMs = ({ settings }: Core): number =>
  Math.min(WEEK_MS, settings.limits.grantLifetime)

/** With the others it could have a peer do what its own token may not, or reach peers that its token does not name. */
const AGENT_ACTIONS: Action[] = ['read', 'export', 'write']

export interface Terms
  extends Pick<Grant, 'audience' | 'actions' | 'purpose' | 'require' | 'task' | 'request'> {
  forMs: number
}

type Place = Pick<Grant, 'owner' | 'space' | 'name' | 'parent'>

export function draftGrant({ self, random }: Core, place: Place, terms: Terms, nowMs: number): Grant {
  const { forMs, actions, require, ...rest } = terms
  return {
    type: 'Grant',
    version: '1',
    issuer: self.did,
    ...place,
    ...rest,
    actions: inOrder(actions),
    require: require?.length ? [...new Set(require)] : undefined,
    issuedAt: timestamp(nowMs),
    expiresAt: timestamp(nowMs + forMs),
    nonce: randomHex(random, 16),
  }
}

/** The space, if this principal may let another do that much with it. It sends nothing. */
export async function authorizeSharing(
  spaces: Spaces,
  principal: Principal,
  name: string,
  { actions, forMs = 0 }: { actions: Action[]; forMs?: number },
): Promise<Space> {
  const { core } = spaces
  if (principal.scope !== 'admin') {
    const refuse = (what: string, hint: string): Refusal =>
      new Refusal('forbidden', `this token may not ${what}`, { hint })
    if (principal.scope !== 'agent' || !principal.mayShare)
      throw refuse('share', 'A token shares only if it was made with "token create --may-share".')
    const beyond = actions.find((action) => !AGENT_ACTIONS.includes(action))
    if (beyond !== undefined) throw refuse(`grant the action ${beyond}`, 'Ask the operator.')
    if (forMs > WEEK_MS) throw refuse('share for longer than 7d', 'Ask the operator.')
  }
  const space = existing(spaces, principal, name)
  requireWriter(core, name, await readState(core.store, space), 'share it')
  const { grantLifetime } = core.settings.limits
  if (forMs > grantLifetime) {
    const message = `a grant lasts at most ${formatDuration(grantLifetime)} (limits.grantLifetime)`
    throw new Refusal('invalid_input', message, {
      hint: 'Give a shorter --for, and share again when it ends.',
    })
  }
  if (!core.wire.reaches(core.self.document)) {
    throw new Refusal('unsupported', 'this node has no address, so no peer could read from it', {
      hint: 'Start it with --p2p, or keep the space on a node with a URL and have that share it with this one.',
    })
  }
  return space
}

export function noteGiven(work: Work, { id, grant, by }: GrantRow, more: { rule?: string } = {}): void {
  const { name: space, issuer, audience: peer, actions, expiresAt, require, task, parent } = grant
  const facts = { grant: id, space, issuer, peer, actions, expiresAt, require, task, parent }
  work.audit('grant.given', { ...facts, by, ...more })
  work.event('grant.given', { grant: id, space, peer })
}

export interface Occasion {
  /** A token, or the rule that answers a request by itself. */
  by: Principal | string
  shown?: Json[] | undefined
  /** May refuse, in the work that would commit the grant. */
  check?: (work: Work) => Promise<void>
  /** Adds to the work that commits the grant. It must not refuse. */
  also?: (work: Work, row: GrantRow) => Promise<void> | void
}

/** Commits a grant on a space that this node writes. */
export function give(
  spaces: Spaces,
  space: Space,
  terms: Terms,
  { by, shown, check, also }: Occasion,
): Promise<GrantRow> {
  const { core, queue, proposer, grants, peers } = spaces
  const principal = typeof by === 'string' ? OPERATOR : by
  if (core.lineage.same(terms.audience, core.self.did))
    throw new Refusal('invalid_input', 'that peer is this node itself', {
      hint: 'Name the node that is to read.',
    })
  peers.checkUnblocked(terms.audience)
  core.intake.check()
  return queue.run(space, async (turn) => {
    const { work } = turn
    await check?.(work)
    grants.checkRoom(terms.audience, typeof by !== 'string')
    requireWriter(core, space.name, turn.state, 'share it')
    await proposer.begin(turn, principal)
    const place = { owner: core.self.did, space: (turn.state as SpaceState).id, name: space.name }
    const grant = draftGrant(core, place, terms, work.now)
    const outcome = await proposer.propose(
      turn,
      { principal, asOwner: true },
      { steps: [grantOperation(grant)] },
    )
    requireCommit(outcome)
    const row: GrantRow = { id: grantId(grant), grant, role: 'given' }
    if (typeof by !== 'string')
      Object.assign(row, { by: by.name, isTyped: by.scope === 'admin' || undefined })
    await grants.save(work, row)
    if (shown !== undefined) work.put(shownKey(row.id), shown)
    noteGiven(work, row, typeof by === 'string' ? { rule: by } : {})
    await also?.(work, row)
    return row
  })
}
