import { CHECKS, type Checks } from './checks.ts'
import type { Operation, Proposal } from './proposal.ts'
import type { Context, GrantState, Objection, PreState, RecordState, SpaceState } from './state.ts'

export const DISPOSITIONS = ['commit', 'reject', 'quarantine', 'defer'] as const
export type Disposition = (typeof DISPOSITIONS)[number]

export type Stage = 'form' | 'authority' | 'freshness' | 'effects' | 'policy' | 'evidence'

/** All that one commit installs. */
export interface Transition {
  /** Its id and head follow from the commit that is made of this. */
  space: Omit<SpaceState, 'id' | 'head'>
  /** In the order of the operations that name them. */
  records: (RecordState & { key: string })[]
  effects: string[]
  grants: [id: string, grant: GrantState][]
  revoked: string[]
}

export type Decision =
  /** It is not this principal's to decide on, so nothing is stored and the id is not used up. */
  | ({ outcome: 'error' } & Objection)
  /** It has been decided, and that outcome stands. */
  | { outcome: 'repeat' }
  | ({ outcome: Exclude<Disposition, 'commit'>; stage: Stage } & Objection)
  | ({ outcome: 'commit' } & Transition)

/**
 * The continuity kernel: what becomes of a proposal, given the state before it. It reads no clock and no store.
 * The first objection decides. `checks` is for the search that shows each of the four to be needed.
 */
export function decide(
  proposal: Proposal,
  pre: PreState,
  context: Context,
  checks: Checks = CHECKS,
): Decision {
  const foreign = checks.ownership(proposal, pre, context)
  if (foreign !== undefined) return { outcome: 'error', ...foreign }
  if (pre.meaning === context.meaning) return { outcome: 'repeat' }
  const malformed = findFault(proposal)
  if (malformed !== undefined)
    return { outcome: 'reject', stage: 'form', code: 'invalid_input', reason: malformed }
  // Authority first, so that a stranger learns nothing of the state from the other two.
  for (const stage of ['authority', 'freshness', 'effects'] as const) {
    const objection = checks[stage](proposal, pre, context)
    if (objection !== undefined) return { outcome: 'reject', stage, ...objection }
  }
  const { refusal, missing, doubt } = context
  if (refusal !== undefined) return { outcome: 'reject', stage: 'policy', ...refusal }
  if (missing !== undefined) return { outcome: 'defer', stage: 'evidence', ...missing }
  if (doubt !== undefined) return { outcome: 'quarantine', stage: 'policy', ...doubt }
  return transition(proposal, pre, context)
}

const SOLITARY: Operation['op'][] = ['create', 'fence', 'activate', 'decline']
const LEADING: Operation['op'][] = ['restore', 'migrate']

function findFault({ space, base, operations }: Proposal): string | undefined {
  const lead = (operations[0] as Operation).op
  if ((space === null) !== (lead === 'create'))
    return 'a proposal names no space if, and only if, it creates one'
  if (base === undefined && lead !== 'create' && [...SOLITARY, ...LEADING].includes(lead)) {
    return `a proposal to ${lead} must name the head that it expects`
  }
  const keys = new Set<string>()
  for (const [at, operation] of operations.entries()) {
    const { op } = operation
    if (SOLITARY.includes(op) && operations.length > 1) return `${op} must be a proposal by itself`
    if (at > 0 && (LEADING.includes(op) || (LEADING.includes(lead) && op !== 'put' && op !== 'remove'))) {
      return 'restore and migrate come first, and only puts and removes follow them'
    }
    if ('key' in operation && keys.size === keys.add(operation.key).size)
      return `it names ${operation.key} twice`
  }
  return undefined
}

function transition(
  { operations, proposer, authority }: Proposal,
  pre: PreState,
  { kernel }: Context,
): Decision {
  const { seq = -1, epoch = 0, schema = 0, handoff } = pre.space ?? {}
  // The writer is named afresh, so that the state follows a node which has taken a new DID.
  const space: Transition['space'] = { seq: seq + 1, epoch, schema, writer: kernel }
  const result: Decision = { outcome: 'commit', space, records: [], effects: [], grants: [], revoked: [] }
  for (const operation of operations) {
    if (operation.effect !== undefined) result.effects.push(operation.effect)
    switch (operation.op) {
      case 'put':
      case 'merge':
      case 'remove':
      case 'forget': {
        const state = STATES[operation.op]
        result.records.push({
          key: operation.key,
          revision: (pre.record(operation.key)?.revision ?? 0) + 1,
          state,
        })
        break
      }
      case 'migrate':
        space.schema = operation.to
        break
      case 'grant': {
        const { audience, actions, expiresAt } = operation
        const parent = authority === 'owner' ? undefined : authority
        result.grants.push([
          operation.grant,
          { issuer: proposer, audience, actions, expiresAtMs: Date.parse(expiresAt), epoch, parent },
        ])
        break
      }
      case 'revoke':
        result.revoked.push(operation.grant)
        break
      case 'fence':
        space.epoch++
        space.writer = null
        space.handoff = { source: kernel, target: operation.target }
        break
      case 'decline':
        // Only the target can say that it will never activate, so only it can give the space back.
        space.epoch++
        space.writer = handoff?.source ?? null
        break
      default:
    }
  }
  return result
}

const STATES = { put: 'live', merge: 'live', remove: 'removed', forget: 'forgotten' } as const
