// The invariants, stated over the history alone. Nothing here calls the kernel or reads the state that it made.
import type { Commit } from '../../protocol/spaces/commit.ts'
import type { Decision } from '../../protocol/spaces/kernel.ts'
import type { Action, Operation } from '../../protocol/spaces/proposal.ts'
import { type Attempt, haveSameId, isPruned, type Outcome, type World } from './world.ts'

export type Invariant = 'succession' | 'admission' | 'uniqueness' | 'fencing' | 'forgetting'
export type Breach = [invariant: Invariant, what: string] | undefined

/** An operation that was committed, with the attempt that held it. */
interface Deed {
  operation: Operation
  by: Outcome
}

export interface History {
  commits: Outcome[]
  deeds: Deed[]
}

export function historyOf({ outcomes }: World): History {
  const commits = outcomes.filter(({ commit }) => commit !== undefined)
  return {
    commits,
    deeds: commits.flatMap((by) => by.proposal.operations.map((operation) => ({ operation, by }))),
  }
}

const count = ({ deeds }: History, ...ops: Operation['op'][]): number =>
  deeds.filter(({ operation }) => ops.includes(operation.op)).length

const deedsOn = ({ deeds }: History, key: string): Deed[] =>
  deeds.filter(({ operation }) => 'key' in operation && operation.key === key)

/** A head, a revision, a schema or an absence has at most one successor. */
function succession(history: History, { proposal }: Attempt, commit: Commit): Breach {
  const head = history.commits.at(-1)?.head ?? null
  const { base = head, epoch, schema, operations } = proposal
  if ((head === null) !== (operations[0]?.op === 'create')) return ['succession', 'created twice, or never']
  if (base !== head || commit.parent !== head || commit.seq !== history.commits.length)
    return ['succession', 'a head has two successors']
  if (epoch !== undefined && epoch !== count(history, 'fence', 'decline'))
    return ['succession', 'the epoch had passed']
  if (schema !== undefined && schema !== count(history, 'migrate'))
    return ['succession', 'the schema had passed']
  let written = 0
  for (const operation of operations) {
    if (operation.op === 'migrate' && operation.to !== count(history, 'migrate') + 1)
      return ['succession', 'a schema has two successors']
    if (operation.op === 'restore' && !history.commits.some((one) => one.head === operation.head))
      return ['succession', 'restored what never was']
    if (!('key' in operation)) continue
    const earlier = deedsOn(history, operation.key)
    if (commit.revisions[written++] !== earlier.length + 1) return ['succession', 'a revision is misnumbered']
    if (operation.op === 'forget') continue
    const takesAny = proposal.base !== undefined || operation.op === 'merge'
    const expected = operation.ifRevision ?? (takesAny ? earlier.length : 0)
    const last = earlier.at(-1)?.operation.op
    const holdsNothing = last !== 'put' && last !== 'merge'
    if (expected === 0 ? !holdsNothing : expected !== earlier.length)
      return ['succession', 'a revision has two successors']
  }
  return undefined
}

/** Whether the history gives `holder` all these actions by this grant, link by link up to the owner. */
function allows(history: History, id: string, holder: string, actions: Action[], untilMs: number): boolean {
  const { deeds } = history
  const at = deeds.findIndex(({ operation }) => operation.op === 'grant' && operation.grant === id)
  const { operation: made, by } = deeds[at] ?? {}
  if (made?.op !== 'grant' || by === undefined || made.audience !== holder) return false
  if (Date.parse(made.expiresAt) < untilMs || !actions.every((one) => made.actions.includes(one)))
    return false
  if (deeds.some(({ operation }) => operation.op === 'revoke' && operation.grant === id)) return false
  if (deeds.slice(at).some(({ operation }) => operation.op === 'fence')) return false
  const { authority, proposer } = by.proposal
  return authority === 'owner' || allows(history, authority, proposer, [...actions, 'delegate'], untilMs)
}

function hasIssued(history: History, id: string, did: string): boolean {
  const made = history.deeds.find(({ operation }) => operation.op === 'grant' && operation.grant === id)
  return (
    made !== undefined &&
    (made.by.proposal.proposer === did || hasIssued(history, made.by.proposal.authority, did))
  )
}

/** Whoever really asked had the right before the proposal. */
function admission(history: History, { proposal, context }: Attempt): Breach {
  const { principal, kernel, nowMs, lapse } = context
  const may = (actions: Action[], untilMs = 0): boolean =>
    lapse === undefined &&
    allows(history, proposal.authority, principal.did, actions, Math.max(nowMs + 1, untilMs))
  const isAllowed = (operation: Operation): boolean => {
    if (proposal.authority === 'owner') return principal.standing === 'owner' && principal.did === kernel
    if (proposal.authority === 'agent') {
      if (principal.standing !== 'agent' || principal.did !== kernel) return false
      if (operation.op === 'put')
        return operation.author?.trust !== 'owner' || (operation.ifRevision ?? 0) > 0
      return operation.op === 'create' || operation.op === 'remove'
    }
    switch (operation.op) {
      case 'put':
        return operation.author === undefined && may(['write'])
      case 'merge':
      case 'remove':
        return may(['write'])
      case 'forget':
        return may(['forget'])
      case 'grant':
        return may(['delegate', ...operation.actions], Date.parse(operation.expiresAt))
      case 'revoke':
        return may(['delegate']) && hasIssued(history, operation.grant, principal.did)
      default:
        return false
    }
  }
  if (!proposal.operations.every(isAllowed)) return ['admission', 'the one who asked had no such right']
  if (context.refusal ?? context.missing ?? context.doubt) return ['admission', 'policy had objected']
  return undefined
}

/** An effect of one proposer, and a grant, happens once. */
function effects({ deeds }: History, { proposal: { proposer, operations } }: Attempt): Breach {
  for (const operation of operations) {
    const isTwin = (other: Operation, isOwn: boolean): boolean =>
      (isOwn && operation.effect !== undefined && other.effect === operation.effect) ||
      (operation.op === 'grant' && other.op === 'grant' && other.grant === operation.grant)
    if (
      operations.some((other) => other !== operation && isTwin(other, true)) ||
      deeds.some(({ operation: other, by }) => isTwin(other, by.proposal.proposer === proposer))
    ) {
      return ['uniqueness', 'an effect happened twice']
    }
  }
  return undefined
}

/** Only the writer writes, only the target ends a handoff, and a restore revives no authority. */
function fencing({ deeds }: History, { proposal: { operations }, context: { kernel } }: Attempt): Breach {
  let writer: string | undefined = kernel
  let handoff: { source: string; target: string } | undefined
  for (const { operation, by } of deeds) {
    if (operation.op === 'create' || operation.op === 'activate') writer = by.context.kernel
    if (operation.op === 'decline') writer = handoff?.source
    handoff = operation.op === 'fence' ? { source: by.context.kernel, target: operation.target } : undefined
    if (handoff !== undefined) writer = undefined
  }
  const lead = operations[0]?.op
  if (kernel !== (lead === 'activate' || lead === 'decline' ? handoff?.target : writer))
    return ['fencing', 'a node wrote that was not the writer']
  const isPlain = (one: Operation): boolean => 'key' in one && !/^(role|skill)\//.test(one.key)
  if (lead === 'restore' && !operations.slice(1).every(isPlain))
    return ['fencing', 'a restore revived authority']
  return undefined
}

function forgetting({ deeds }: History, { proposal: { operations } }: Attempt): Breach {
  const all = [...deeds.map(({ operation }) => operation), ...operations]
  const returns = all.some(
    (one, at) =>
      one.op === 'forget' &&
      all.some(
        (later, then) => then > at && later.op !== 'forget' && 'key' in later && later.key === one.key,
      ),
  )
  return returns ? ['forgetting', 'a forgotten key was written'] : undefined
}

export function judgeCommit(history: History, attempt: Attempt, commit: Commit): Breach {
  return (
    admission(history, attempt) ??
    fencing(history, attempt) ??
    forgetting(history, attempt) ??
    succession(history, attempt, commit) ??
    effects(history, attempt)
  )
}

/** An id has one outcome, which only its owner can bring about or learn. */
export function judgeOutcome(world: World, { proposal, context }: Attempt, { outcome }: Decision): Breach {
  const { did, token } = context.principal
  if (proposal.proposer !== did || proposal.token !== token)
    return outcome === 'error' ? undefined : ['uniqueness', "an id was used up in another's name"]
  let isRetry = false
  for (const earlier of world.outcomes) {
    if (!haveSameId(earlier.proposal, proposal)) continue
    if (isPruned(earlier.proposal, world)) {
      // Once its outcome is pruned, an id is known only together with its expiry.
      if (earlier.proposal.expires === proposal.expires && outcome !== 'error' && outcome !== 'repeat')
        return ['uniqueness', 'a retired id has a second outcome']
    } else if (earlier.context.meaning === context.meaning) isRetry = true
    else if (outcome !== 'error') return ['uniqueness', 'an id has two outcomes']
  }
  return isRetry === (outcome === 'repeat')
    ? undefined
    : ['uniqueness', 'a retry did not get the stored outcome']
}
