import { commitOf } from '../../protocol/spaces/commit.ts'
import { type Decision, decide } from '../../protocol/spaces/kernel.ts'
import type { Proposal } from '../../protocol/spaces/proposal.ts'
import type { Context } from '../../protocol/spaces/state.ts'
import { A, attemptOf, type Move } from './moves.ts'
import { afterCommit, EMPTY, View, type World } from './world.ts'

export interface Step extends Partial<Move> {
  kernel?: string
  proposal?: Partial<Proposal>
  context?: Partial<Context>
}

/** Takes the search's world along one chosen path. */
export class Driver {
  world: World = EMPTY

  /** Decides, and keeps a commit. The owner asks, unless the step names another. */
  propose(operations: Move['operations'], step: Step = {}): Decision {
    const { world } = this
    const label = `step ${world.outcomes.length}`
    const attempt = attemptOf(world, label, { by: 'owner', ...step, operations }, step.kernel ?? A)
    const proposal = { ...attempt.proposal, ...step.proposal }
    const context = { ...attempt.context, ...step.context }
    const decision = decide(proposal, new View(world, proposal), context)
    if (decision.outcome !== 'commit') return decision
    const { commit, state } = commitOf(proposal, world.space, decision, context.kernel, context.nowMs)
    const outcome = { label, proposal, context, disposition: decision.outcome, commit, head: state.head }
    this.world = afterCommit(world, outcome, decision, state)
    return decision
  }

  /** `commit`, `repeat`, or the outcome and its code. */
  ask(operations: Move['operations'], step?: Step): string {
    const decision = this.propose(operations, step)
    return 'code' in decision ? `${decision.outcome} ${decision.code}` : decision.outcome
  }
}
