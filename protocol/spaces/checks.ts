import { timestamp } from '../../did/time.ts'
import type { Action, Operation, Proposal } from './proposal.ts'
import { isGoverned } from './record.ts'
import type { Context, GrantState, Objection, PreState } from './state.ts'

export type Check = (proposal: Proposal, pre: PreState, context: Context) => Objection | undefined

export const MAX_CHAIN = 8

const forbidden = (reason: string): Objection => ({ code: 'forbidden', reason })
const stale = (reason: string): Objection => ({ code: 'stale', reason })

/** The id is this principal's, is still live, and has not been used for anything else. */
const ownership: Check = ({ id, proposer, token, expires }, pre, { principal, meaning, nowMs }) => {
  if (proposer !== principal.did || token !== principal.token)
    return forbidden(`the proposal ${id} is another's`)
  if (pre.meaning !== undefined) {
    if (pre.meaning === meaning) return undefined
    return { code: 'idempotency_conflict', reason: `the id ${id} was used for another proposal` }
  }
  if (expires === undefined || Date.parse(expires) > Math.max(nowMs, pre.retiredUntilMs)) return undefined
  return { code: 'expired', reason: `the proposal ${id} has expired, and its id is retired` }
}

/** A grant and those above it, the nearest first. */
function chainOf(id: string, pre: PreState): [string, GrantState][] {
  const chain: [string, GrantState][] = []
  for (let next: string | undefined = id; next !== undefined && chain.length <= MAX_CHAIN; ) {
    const grant = pre.grant(next)
    if (grant === undefined) break
    chain.push([next, grant])
    next = grant.parent
  }
  return chain
}

const NEEDS: Partial<Record<Operation['op'], Action>> = {
  put: 'write',
  merge: 'write',
  remove: 'write',
  forget: 'forget',
  grant: 'delegate',
  revoke: 'delegate',
}

export const actionsNeeded = (operations: Operation[]): Action[] =>
  operations.flatMap(({ op }) => NEEDS[op] ?? [])

export function findLack(needed: Action[], granted: Action[]): Objection | undefined {
  const lacking = needed.find((action) => !granted.includes(action))
  return lacking && forbidden(`the grant lacks the action ${lacking}`)
}

function underGrant(
  { authority, proposer, operations }: Proposal,
  pre: PreState,
  { same, nowMs, lapse }: Context,
): Objection | undefined {
  const chain = chainOf(authority, pre)
  const grant = chain[0]?.[1]
  if (grant === undefined || !same(grant.audience, proposer))
    return forbidden('the proposer holds no such grant')
  if (chain.some(([id, { epoch }]) => pre.isRevoked(id) || epoch !== pre.space?.epoch)) {
    if (lapse?.code === 'grant_revoked') return lapse
    return {
      code: 'grant_revoked',
      reason: 'the grant, or one above it, has been revoked or voided by a handoff',
    }
  }
  // A link never outlasts its parent, so this one's end is that of the chain.
  if (grant.expiresAtMs <= nowMs) return { code: 'grant_expired', reason: 'the grant has expired' }
  if (lapse !== undefined) return lapse
  for (const operation of operations) {
    const needed = NEEDS[operation.op]
    if (needed === undefined) return forbidden(`only the owner may ${operation.op}`)
    const lack = findLack([needed], grant.actions)
    if (lack !== undefined) return lack
    if (operation.op === 'put' && operation.author !== undefined)
      return forbidden('a peer writes in its own name')
    if (operation.op === 'grant') {
      const wider = operation.actions.find((one) => !grant.actions.includes(one))
      if (wider !== undefined)
        return forbidden(`the grant lacks the action ${wider}, so it cannot pass that on`)
      if (!(Date.parse(operation.expiresAt) <= grant.expiresAtMs))
        return forbidden(`a grant that is passed on cannot last beyond ${timestamp(grant.expiresAtMs)}`)
      if (chain.length >= MAX_CHAIN) return forbidden(`a chain of grants has at most ${MAX_CHAIN} links`)
    }
    if (
      operation.op === 'revoke' &&
      !chainOf(operation.grant, pre).some(([, { issuer }]) => same(issuer, proposer))
    ) {
      return forbidden('a grant is revoked by its issuer, or by one above')
    }
  }
  return undefined
}

const AGENT_OPERATIONS: Operation['op'][] = ['create', 'put', 'remove']

/** Judged on the state before the proposal, so that nothing in it can authorise the rest. */
const authority: Check = (proposal, pre, context) => {
  const { authority, operations } = proposal
  const { principal, kernel, same } = context
  if (authority !== 'owner' && authority !== 'agent') return underGrant(proposal, pre, context)
  if (principal.standing !== authority || !same(principal.did, kernel)) {
    return forbidden(`the proposer is not this space's ${authority}`)
  }
  if (authority === 'owner') return undefined
  for (const operation of operations) {
    if (!AGENT_OPERATIONS.includes(operation.op)) return forbidden(`only the owner may ${operation.op}`)
    // Adding evidence to the owner's record leaves it the owner's, and that always names a revision.
    if (operation.op === 'put' && operation.author?.trust === 'owner' && !operation.ifRevision)
      return forbidden("an agent cannot make a record with the owner's trust")
  }
  return undefined
}

function checkLifecycle(
  { operations: [first] }: Proposal,
  { space }: PreState,
  { kernel, same }: Context,
): Objection | undefined {
  if (first?.op === 'create') return space && stale('the space exists already')
  if (space === undefined) return { code: 'not_found', reason: 'there is no such space' }
  if (first?.op === 'activate' || first?.op === 'decline') {
    return space.handoff !== undefined && same(space.handoff.target, kernel)
      ? undefined
      : stale('the space is not being handed to this node')
  }
  if (space.writer === null)
    return { code: 'fenced', reason: `the space has been handed to ${space.handoff?.target}` }
  return same(space.writer, kernel)
    ? undefined
    : { code: 'fenced', reason: `the space's writer is ${space.writer}` }
}

function checkRecord(
  operation: Operation,
  { base, operations }: Proposal,
  pre: PreState,
): Objection | undefined {
  if (!('key' in operation) || operation.op === 'forget') return undefined
  const { key, ifRevision } = operation
  const { revision = 0, state } = pre.record(key) ?? {}
  if (state === 'forgotten') return { code: 'forgotten', reason: `${key} has been forgotten, which is final` }
  if (operations[0]?.op === 'restore' && isGoverned(key))
    return forbidden(`a restore cannot bring back ${key}`)
  const isLive = state === 'live'
  const isExpected =
    ifRevision === undefined
      ? base !== undefined || !isLive || operation.op === 'merge'
      : ifRevision === revision || (ifRevision === 0 && !isLive)
  if (!isExpected) {
    const expected =
      ifRevision === undefined
        ? 'and the proposal names no revision or head, so it may only create'
        : `not ${ifRevision}`
    return stale(`${key} is at revision ${revision}, ${expected}`)
  }
  return operation.op === 'remove' && !isLive
    ? { code: 'not_found', reason: `there is no record ${key}` }
    : undefined
}

/** This node is the writer, and all that the proposal expects still stands. */
const freshness: Check = (proposal, pre, context) => {
  const { space } = pre
  const objection = checkLifecycle(proposal, pre, context)
  if (objection !== undefined || space === undefined) return objection
  const { base, epoch = space.epoch, schema = space.schema, operations } = proposal
  if (proposal.space !== space.id) return { code: 'not_found', reason: 'the proposal is for another space' }
  if (base !== undefined && base !== space.head) return stale(`the head is ${space.head}, not ${base}`)
  if (epoch !== space.epoch) return stale(`the space is in epoch ${space.epoch}, not ${epoch}`)
  if (schema !== space.schema) return stale(`the space has schema ${space.schema}, not ${schema}`)
  for (const operation of operations) {
    if (operation.op === 'restore' && !pre.isCommit(operation.head)) {
      return { code: 'not_found', reason: `${operation.head} is not a commit of this space` }
    }
    if (operation.op === 'migrate' && operation.to !== space.schema + 1) {
      return stale(`the space has schema ${space.schema}, so the next is ${space.schema + 1}`)
    }
    if (operation.op === 'grant' && pre.isRevoked(operation.grant)) {
      return { code: 'grant_revoked', reason: 'that grant has been revoked, which is final' }
    }
    const fault = checkRecord(operation, proposal, pre)
    if (fault !== undefined) return fault
  }
  return undefined
}

/** No effect happens twice. A grant's id counts as one, or a second grant could take the place of the first. */
const effects: Check = ({ operations }, pre) => {
  const seen = new Set<string>()
  const isRepeated = (id: string): boolean => seen.size === seen.add(id).size
  for (const operation of operations) {
    const { effect } = operation
    if (effect !== undefined && (isRepeated(effect) || pre.isBound(effect))) {
      return { code: 'duplicate_effect', reason: `the effect ${effect} has happened already` }
    }
    if (
      operation.op === 'grant' &&
      (isRepeated(` ${operation.grant}`) || pre.grant(operation.grant) !== undefined)
    ) {
      return { code: 'duplicate_effect', reason: 'that grant has been made already' }
    }
  }
  return undefined
}

export const CHECKS = { ownership, authority, freshness, effects } as const
export type Checks = Record<keyof typeof CHECKS, Check>
