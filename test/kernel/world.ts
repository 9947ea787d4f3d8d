import type { Commit } from '../../protocol/spaces/commit.ts'
import type { Disposition, Transition } from '../../protocol/spaces/kernel.ts'
import type { Proposal } from '../../protocol/spaces/proposal.ts'
import type { Context, GrantState, PreState, RecordState, SpaceState } from '../../protocol/spaces/state.ts'

/** A proposal as it reaches a node. */
export interface Attempt {
  label: string
  proposal: Proposal
  context: Context
}

/** What became of an attempt. */
export interface Outcome extends Attempt {
  disposition: Disposition
  commit: Commit | undefined
  head: string | undefined
}

/** A store, a clock, and all that has happened. It is never changed, so worlds share their parts. */
export interface World {
  space: SpaceState | undefined
  records: Transition['records']
  grants: Transition['grants']
  revoked: string[]
  effects: [proposer: string, effect: string][]
  nowMs: number
  retiredUntilMs: number
  /** Oldest first. The kernel is shown only those that have not been pruned; the oracle sees all. */
  outcomes: Outcome[]
}

export const START_MS = Date.UTC(2026, 8, 1)

export const EMPTY: World = {
  space: undefined,
  records: [],
  grants: [],
  revoked: [],
  effects: [],
  nowMs: START_MS,
  retiredUntilMs: 0,
  outcomes: [],
}

export const haveSameId = (one: Proposal, other: Proposal): boolean =>
  one.id === other.id && one.proposer === other.proposer && one.token === other.token

export const isPruned = ({ expires }: Proposal, { retiredUntilMs }: World): boolean =>
  retiredUntilMs > 0 && expires !== undefined && Date.parse(expires) <= retiredUntilMs

/** What a node would read from its store for one proposal. */
export class View implements PreState {
  readonly space: SpaceState | undefined
  readonly meaning: string | undefined
  readonly retiredUntilMs: number
  readonly #world: World
  readonly #proposer: string

  constructor(world: World, proposal: Proposal) {
    this.#world = world
    this.#proposer = proposal.proposer
    this.space = world.space
    this.retiredUntilMs = world.retiredUntilMs
    for (const { proposal: earlier, context } of world.outcomes) {
      if (haveSameId(earlier, proposal) && !isPruned(earlier, world)) this.meaning = context.meaning
    }
  }

  record(key: string): RecordState | undefined {
    return this.#world.records.findLast((record) => record.key === key)
  }

  grant(id: string): GrantState | undefined {
    return this.#world.grants.findLast((entry) => entry[0] === id)?.[1]
  }

  isRevoked(grant: string): boolean {
    return this.#world.revoked.includes(grant)
  }

  isBound(effect: string): boolean {
    return this.#world.effects.some((entry) => entry[0] === this.#proposer && entry[1] === effect)
  }

  isCommit(head: string): boolean {
    return this.#world.outcomes.some((outcome) => outcome.head === head)
  }
}

const plus = <T>(before: T[], added: T[]): T[] => (added.length === 0 ? before : before.concat(added))

export function afterCommit(
  world: World,
  outcome: Outcome,
  transition: Transition,
  space: SpaceState,
): World {
  const { proposer } = outcome.proposal
  return {
    space,
    records: plus(world.records, transition.records),
    grants: plus(world.grants, transition.grants),
    revoked: plus(world.revoked, transition.revoked),
    effects: plus(
      world.effects,
      transition.effects.map((effect) => [proposer, effect]),
    ),
    nowMs: world.nowMs,
    retiredUntilMs: world.retiredUntilMs,
    outcomes: plus(world.outcomes, [outcome]),
  }
}
