import { CHECKS, type Checks } from '../../protocol/spaces/checks.ts'
import { commitOf } from '../../protocol/spaces/commit.ts'
import { decide } from '../../protocol/spaces/kernel.ts'
import { eachAttempt, timeSteps } from './moves.ts'
import { type Breach, historyOf, type Invariant, judgeCommit, judgeOutcome } from './oracle.ts'
import { type Attempt, afterCommit, EMPTY, type Outcome, START_MS, View, type World } from './world.ts'

export interface Report {
  states: number
  attempts: number
  /** Steps that changed the state: commits, stored refusals, and the clock's. */
  transitions: number
  commits: number
  depth: number
  /** How often each operation was committed and each refusal given, to show that the moves reach them. */
  seen: Map<string, number>
  /** The first found, so its trace is among the shortest. */
  violation?: { invariant: Invariant; what: string; trace: string[] } | undefined
}

/** The head stands for the whole lineage. 132 bits of it are kept, to save memory. */
function keyOf({ space, outcomes, nowMs, retiredUntilMs }: World): string {
  const parts = [space?.head.slice(8, 30), nowMs - START_MS, retiredUntilMs]
  for (const { commit, label, proposal, context } of outcomes) {
    if (commit === undefined) parts.push(proposal.id, label, context.kernel)
  }
  return parts.join()
}

const stepOf = ({ label, context }: Attempt): string => `${label} (at ${context.kernel})`

/** Tries every attempt in every state that fewer than `maxDepth` steps lead to, breadth first. */
export function search(
  maxDepth: number,
  checks: Checks = CHECKS,
  onLevel?: (report: Report) => void,
): Report {
  const report: Report = { states: 1, attempts: 0, transitions: 0, commits: 0, depth: 0, seen: new Map() }
  const known = new Set([keyOf(EMPTY)])
  const note = (what: string): void => void report.seen.set(what, (report.seen.get(what) ?? 0) + 1)
  let next = [EMPTY]

  const reach = (world: World): void => {
    report.transitions++
    if (known.size === known.add(keyOf(world)).size) return
    report.states++
    if (report.depth < maxDepth) next.push(world)
  }

  const expand = (world: World): void => {
    const history = historyOf(world)
    // One stored refusal is enough to show that it is final.
    const hasRefusal = history.commits.length < world.outcomes.length
    eachAttempt(world, (attempt, followsRefusal) => {
      const { label, proposal, context } = attempt
      const decision = decide(proposal, new View(world, proposal), context, checks)
      report.attempts++
      let breach: Breach = judgeOutcome(world, attempt, decision)
      if (decision.outcome === 'commit') {
        const { commit, state } = commitOf(proposal, world.space, decision, context.kernel, context.nowMs)
        breach ??= judgeCommit(history, attempt, commit)
        report.commits++
        for (const { op } of proposal.operations) note(op)
        const outcome: Outcome = { label, proposal, context, disposition: 'commit', commit, head: state.head }
        reach(afterCommit(world, outcome, decision, state))
      } else if (decision.outcome === 'repeat' || decision.outcome === 'error') {
        note(decision.outcome === 'error' ? decision.code : 'repeat')
      } else {
        const { outcome: disposition, code } = decision
        note(disposition === 'reject' ? code : disposition)
        const isTelling = disposition !== 'reject' || code === 'stale'
        if (followsRefusal && isTelling && !hasRefusal) {
          const outcome: Outcome = {
            label,
            proposal,
            context,
            disposition,
            commit: undefined,
            head: undefined,
          }
          reach({ ...world, outcomes: [...world.outcomes, outcome] })
        }
      }
      if (breach === undefined) return
      const [invariant, what] = breach
      report.violation ??= { invariant, what, trace: [...world.outcomes, attempt].map(stepOf) }
    })
    timeSteps(world).forEach(reach)
  }

  while (report.depth < maxDepth && next.length > 0) {
    const level = next
    next = []
    report.depth++
    for (const world of level) {
      expand(world)
      if (report.violation !== undefined) return report
    }
    onLevel?.(report)
  }
  return report
}
