// The grants that others have given this node.

import { hostedDid, parseHostedDid } from '../../../did/did.ts'
import { hashText } from '../../../did/digest.ts'
import { didOfPeerId } from '../../../did/peer-id.ts'
import { Refusal } from '../../../did/refusal.ts'
import { readShape } from '../../../protocol/shape.ts'
import { type Grant, grantId } from '../../../protocol/spaces/grant.ts'
import type { Action } from '../../../protocol/spaces/proposal.ts'
import { GrantsAnswer, SPACE_PROFILE } from '../../../protocol/spaces/wire.ts'
import type { Principal } from '../../core/api/operation.ts'
import type { Work } from '../../core/work.ts'
import { isUrl, outOfReach } from '../../identity/index.ts'
import { bare } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { endingOf, type GrantRow } from './book.ts'

/** Marks a grant that this party ended before it was known here. */
export const barKey = (party: string, id: string): string => `grant-bar/${hashText(party)}/${bare(id)}`

export async function isBarred({ core }: Spaces, work: Work, grant: Grant): Promise<boolean> {
  const id = grantId(grant)
  for (const party of [grant.issuer, grant.owner].flatMap((did) => core.lineage.namesOf(did)))
    if ((await work.getText(barKey(party, id))) !== undefined) return true
  return false
}

/** Stores a grant that its issuer or its owner has brought. One that has ended stays so. */
export async function take(
  spaces: Spaces,
  work: Work,
  grant: Grant,
  { isKnown, task }: { isKnown: boolean; task?: string },
): Promise<GrantRow> {
  const { core, grants, requests } = spaces
  const { audience, owner, issuer, name, actions, expiresAt } = grant
  if (!core.lineage.same(audience, core.self.did) || core.lineage.same(owner, core.self.did))
    throw new Refusal('wrong_recipient', `the grant is not one to ${core.self.did} on another's space`)
  const id = grantId(grant)
  const known = await grants.read(work, id)
  if (known !== undefined) return known
  grants.checkRoom(owner, isKnown)
  const row: GrantRow = { id, grant, role: 'held', task }
  if (await isBarred(spaces, work, grant))
    row.ended = { code: 'grant_revoked', reason: 'it was revoked before it arrived', at: work.now }
  await grants.save(work, row)
  if (await requests.awaits(work, grant)) requests.drop(work, grant.request as string)
  work.audit('grant.received', { grant: id, space: name, peer: owner, issuer, actions, expiresAt, task })
  work.event('grant.received', { grant: id, from: owner, name })
  return row
}

/** Asks an owner which grants this node has there, since a notice may have been refused, be late, or have no way here. */
export async function refresh(spaces: Spaces, owner: string): Promise<void> {
  const { core, grants } = spaces
  const body = { max_bytes: core.settings.limits.envelope }
  const answer = await core.wire.call({
    to: owner,
    method: 'anpnode.space.grants',
    profile: SPACE_PROFILE,
    body,
  })
  const known = new Set(grants.with(owner, 'held').map(({ id }) => id))
  const fresh = readShape(GrantsAnswer, answer, `the answer of ${owner}`, 'unsupported').grants.filter(
    (grant) => core.lineage.same(grant.owner, owner) && !known.has(grantId(grant)),
  )
  for (const grant of fresh) await core.transact((work) => take(spaces, work, grant, { isKnown: true }))
}

/** The owner as a principal may deal with it. */
export interface Lender {
  did: string
  /** Whether only the grants of tasks count, which are not asked for. */
  isByTask: boolean
  /** Those that the principal may use, ended ones too. */
  held(): GrantRow[]
}

const isAt = (url: string, did: string): boolean => {
  if (!url.startsWith('http')) return didOfPeerId(url.split('/').at(-1) ?? '') === did
  const hosted = parseHostedDid(did)
  return hosted !== undefined && did === hostedDid(hosted.method, url, hosted.segments.at(-1)?.slice(3) ?? '')
}

/** A handler reaches the owner of its task's grants and no other. An agent reaches those of tasks that it has claimed too. */
export async function findLender(spaces: Spaces, principal: Principal, peer: string): Promise<Lender> {
  const { core, peers, grants } = spaces
  if (principal.scope === 'attempt' && principal.taskId === undefined) {
    throw new Refusal(
      'grant_revoked',
      "this token's attempt has ended, and with it the use of its task's grants",
      {
        hint: 'Stop working on the task.',
      },
    )
  }
  const address = peers.addressOf(peer)
  const isReached = peers.reach(principal, address)?.length !== 0
  // A copy must be readable while the node at that URL is away.
  const known = (): string | undefined =>
    grants.all().find(({ role, grant }) => role === 'held' && isAt(address, grant.owner))?.grant.owner
  const found = !isUrl(address)
    ? address
    : !isReached
      ? known()
      : await peers.resolve(peer, principal).catch((error: unknown) => {
          const did = error instanceof Refusal && error.retryable ? known() : undefined
          return did ?? Promise.reject(error as Error)
        })
  if (found === undefined) throw outOfReach(address)
  const did = core.lineage.latest(found)
  if (core.lineage.same(did, core.self.did))
    throw new Refusal('invalid_input', 'that peer is this node itself', { hint: 'Leave the peer out.' })
  if (principal.scope === 'admin') peers.trust(did)
  const isByTask = peers.reach(principal, did)?.length === 0
  const itsTasks = new Set<string | undefined>()
  for (const { task } of isByTask ? grants.with(did, 'held') : [])
    if (task !== undefined && (await spaces.isWorkOf(principal, task))) itsTasks.add(task)
  const mayUse = ({ task }: GrantRow): boolean => !isByTask || itsTasks.has(task)
  const held = (): GrantRow[] => grants.with(did, 'held').filter(mayUse)
  if (isByTask && held().length === 0) throw outOfReach(address)
  peers.checkUnblocked(did)
  return { did, isByTask, held }
}

/** The likeliest to be honoured first: live, with the action, straight from the owner, and the latest. */
export function bestFirst(rows: GrantRow[], action: Action, nowMs: number): GrantRow[] {
  const rank = (row: GrantRow): number =>
    (endingOf(row, nowMs) ? 0 : 4) + (row.grant.actions.includes(action) ? 2 : 0) + (row.grant.parent ? 0 : 1)
  const time = ({ grant }: GrantRow): number => Date.parse(grant.issuedAt)
  return rows.toSorted((a, b) => rank(b) - rank(a) || time(b) - time(a))
}

export const allows = (row: GrantRow, action: Action, nowMs: number): boolean =>
  endingOf(row, nowMs) === undefined && row.grant.actions.includes(action)

export function nothingGranted({ did }: Lender, name: string | undefined, action: Action): Refusal {
  const where = name === undefined ? 'any space' : `a space named ${name}`
  return new Refusal('forbidden', `${did} has not granted this node the action ${action} on ${where}`, {
    hint: 'See "anp-node grant list", or ask with "anp-node memory request PEER SPACE --purpose TEXT".',
  })
}
