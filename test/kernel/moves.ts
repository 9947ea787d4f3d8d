import { digestOf } from '../../did/digest.ts'
import { timestamp } from '../../did/time.ts'
import type { Action, Operation, Proposal } from '../../protocol/spaces/proposal.ts'
import type { Context, Objection } from '../../protocol/spaces/state.ts'
import { type Attempt, START_MS, type World } from './world.ts'

export const [A, B, P, Q] = ['a', 'b', 'p', 'q'].map((name) => `did:web:${name}.example`) as [
  string,
  string,
  string,
  string,
]
export const [G1, G2, G3, NOWHERE, DIGEST] = [1, 2, 3, 4, 5].map(digestOf) as [
  string,
  string,
  string,
  string,
  string,
]

const HOUR_MS = 3_600_000
export const [SOON, LATER, NEVER] = [1, 2, 3].map((hours) => timestamp(START_MS + hours * HOUR_MS)) as [
  string,
  string,
  string,
]
export const [X, Y, ROLE] = ['memory/x', 'memory/y', 'role/r']

export type Who = 'owner' | 'agent' | 'p' | 'q'

/** One thing that someone may ask of either node, in any state. */
export interface Move {
  by: Who
  operations: Operation[] | ((world: World, kernel: string) => Operation[])
  /** By default, the standing of the one who asks. */
  authority?: string
  /** The one whom the proposal names, if not the one who asks. */
  as?: Who
  base?: 'head' | 'parent'
  epoch?: number
  schema?: number
  expires?: string
  policy?: 'lapse' | 'refusal' | 'missing' | 'doubt'
  /**
   * A refusal leaves nothing behind but a used id. The search goes on from it only where a retry would later
   * pass if the id were free, since all others would multiply the states and show nothing.
   */
  followsRefusal?: true
}

type Put = Extract<Operation, { op: 'put' }>
export const put = (key: string, more?: Partial<Put>): Operation => ({
  op: 'put',
  key,
  digest: DIGEST,
  ...more,
})
export function merge(key: string, ifRevision?: number): Operation {
  return { op: 'merge', key, digest: DIGEST, ifRevision }
}
export const forget = (key: string): Operation => ({ op: 'forget', key, reason: 'user_request' })
export const revoke = (grant: string): Operation => ({ op: 'revoke', grant })
export const migrate = (to: number): Operation => ({ op: 'migrate', to, migrator: DIGEST, loss: 'none' })
export const restore = ({ space }: World): Operation => ({ op: 'restore', head: space?.id ?? NOWHERE })
export function grant(id: string, audience: string, actions: Action[], expiresAt: string): Operation {
  return { op: 'grant', grant: id, audience, actions, expiresAt }
}

const fence = (_world: World, kernel: string): Operation[] => [{ op: 'fence', target: kernel === A ? B : A }]
const AS_OWNER = { author: { writer: A, trust: 'owner' } } as const

const MOVES: Record<string, Move> = {
  create: { by: 'owner', operations: [{ op: 'create' }] },
  'put on the head': { by: 'owner', base: 'head', operations: [put(X)] },
  'put on an old head': { by: 'owner', base: 'parent', operations: [put(X)] },
  'put anew': { by: 'agent', expires: SOON, operations: [put(X, { effect: 'e1' })] },
  'put on revision 1': {
    by: 'agent',
    followsRefusal: true,
    operations: [put(X, { ifRevision: 1, effect: 'e2' })],
  },
  'put in the first epoch and schema': {
    by: 'agent',
    epoch: 0,
    schema: 0,
    operations: [put(Y, { ifRevision: 0, effect: 'e1' })],
  },
  'remove and put': { by: 'agent', operations: [{ op: 'remove', key: X, ifRevision: 1 }, put(Y)] },
  'one effect twice': { by: 'agent', operations: [put(X, { effect: 'e3' }), put(Y, { effect: 'e3' })] },
  'one key twice': { by: 'owner', operations: [forget(X), put(X)] },
  forget: { by: 'owner', operations: [{ ...forget(X), effect: 'e4' }] },
  restore: { by: 'owner', base: 'head', operations: (world) => [restore(world), put(X)] },
  'restore a role': { by: 'owner', base: 'head', operations: (world) => [restore(world), put(ROLE)] },
  'restore a grant': {
    by: 'owner',
    base: 'head',
    operations: (world) => [restore(world), grant(G3, Q, ['write'], LATER)],
  },
  'restore from nowhere': { by: 'owner', base: 'head', operations: [{ op: 'restore', head: NOWHERE }] },
  migrate: { by: 'owner', base: 'head', operations: [migrate(1), put(X)] },

  grant: { by: 'owner', operations: [grant(G1, P, ['write', 'forget', 'delegate'], LATER)] },
  revoke: { by: 'owner', operations: [{ ...revoke(G1), effect: 'e4' }] },
  'pass on': { by: 'p', authority: G1, operations: [grant(G2, Q, ['write'], SOON)] },
  'pass on more': { by: 'p', authority: G1, operations: [grant(G3, Q, ['export'], SOON)] },
  'pass on for longer': { by: 'p', authority: G1, operations: [grant(G3, Q, ['write'], NEVER)] },
  'pass on without the right': { by: 'q', authority: G2, operations: [grant(G3, P, ['write'], SOON)] },
  'revoke what was passed on': { by: 'p', authority: G1, operations: [revoke(G2)] },
  'revoke from below': { by: 'p', authority: G1, operations: [revoke(G1)] },
  'put by grant': { by: 'p', authority: G1, base: 'head', operations: [put(X, { effect: 'e1' })] },
  'forget by grant': { by: 'p', authority: G1, expires: SOON, operations: [forget(X)] },
  'remove by grant': { by: 'p', authority: G1, operations: [{ op: 'remove', key: X, ifRevision: 1 }] },
  'merge by a passed grant': { by: 'q', authority: G2, operations: [merge(X)] },
  'merge on a revision that never was': { by: 'p', authority: G1, operations: [merge(X, 99)] },
  'put by a grant that has lapsed': { by: 'p', authority: G1, policy: 'lapse', operations: [put(Y)] },
  'forget by a passed grant': { by: 'q', authority: G2, operations: [forget(X)] },
  "put by another's grant": { by: 'q', authority: G1, operations: [put(Y)] },
  'grant oneself and put': { by: 'q', authority: G3, operations: [grant(G3, Q, ['write'], SOON), put(Y)] },

  fence: { by: 'owner', base: 'head', operations: fence },
  'fence on an old head': { by: 'owner', base: 'parent', operations: fence },
  'fence by grant': { by: 'p', authority: G1, base: 'head', operations: fence },
  activate: { by: 'owner', base: 'head', operations: [{ op: 'activate' }] },
  decline: { by: 'owner', base: 'head', operations: [{ op: 'decline' }] },
  'grant after a handoff': { by: 'owner', epoch: 1, operations: [grant(G3, Q, ['write'], LATER)] },
  'put by the new grant': { by: 'q', authority: G3, base: 'head', operations: [put(X)] },

  'a peer claims to be the owner': { by: 'p', authority: 'owner', operations: [put(Y)] },
  'an agent claims to be the owner': { by: 'agent', authority: 'owner', operations: [put(Y)] },
  'an agent merges': { by: 'agent', operations: [merge(Y)] },
  'an agent forgets': { by: 'agent', operations: [forget(Y)] },
  "an agent puts in the owner's name": { by: 'agent', operations: [put(Y, AS_OWNER)] },
  "a peer puts in the owner's name": { by: 'p', authority: G1, operations: [put(Y, AS_OWNER)] },
  "a peer sends another's proposal": { by: 'q', as: 'p', authority: G1, operations: [put(Y)] },
  "an agent uses the owner's ids": { by: 'agent', as: 'owner', operations: [put(Y)] },

  refused: { by: 'agent', policy: 'refusal', operations: [put(Y)] },
  deferred: { by: 'p', authority: G1, policy: 'missing', followsRefusal: true, operations: [put(Y)] },
  quarantined: { by: 'agent', policy: 'doubt', expires: SOON, followsRefusal: true, operations: [put(ROLE)] },
}

const OBJECTION: Objection = { code: 'needs_review', reason: 'policy says so' }
const same = (one: string, other: string): boolean => one === other

function principalOf(who: Who, kernel: string): Context['principal'] {
  if (who === 'owner' || who === 'agent') return { did: kernel, token: who, standing: who }
  return { did: who === 'p' ? P : Q, token: undefined, standing: 'peer' }
}

const IDS = Array.from({ length: 64 }, (_, at) => `id-${at}`)

/** Ids are mere names, so a new proposal takes the next, and no two states differ only by a choice of them. */
export function attemptOf(world: World, label: string, move: Move, kernel: string): Attempt {
  const { space, outcomes, nowMs } = world
  const operations = Array.isArray(move.operations) ? move.operations : move.operations(world, kernel)
  const named = principalOf(move.as ?? move.by, kernel)
  const parent = (): string | null | undefined => outcomes.findLast(({ commit }) => commit)?.commit?.parent
  const proposal: Proposal = {
    type: 'Proposal',
    version: '1',
    id: IDS[outcomes.length] as string,
    space: operations[0]?.op === 'create' ? null : (space?.id ?? NOWHERE),
    proposer: named.did,
    token: named.token,
    authority: move.authority ?? move.by,
    base: move.base && ((move.base === 'head' ? space?.head : parent()) ?? NOWHERE),
    epoch: move.epoch,
    schema: move.schema,
    expires: move.expires,
    operations,
  }
  const context: Context = {
    kernel,
    nowMs,
    principal: principalOf(move.by, kernel),
    meaning: label,
    same,
    lapse: move.policy === 'lapse' ? OBJECTION : undefined,
    refusal: move.policy === 'refusal' ? OBJECTION : undefined,
    missing: move.policy === 'missing' ? OBJECTION : undefined,
    doubt: move.policy === 'doubt' ? OBJECTION : undefined,
  }
  return { label, proposal, context }
}

const ENTRIES = Object.entries(MOVES)

/** Every move at each node, and for each id in use an exact retry and two that conflict. */
export function eachAttempt(world: World, visit: (attempt: Attempt, followsRefusal: boolean) => void): void {
  for (const [label, move] of ENTRIES) {
    visit(attemptOf(world, label, move, A), move.followsRefusal === true)
    // The two nodes are alike, so the space may as well begin at the first.
    if (world.space !== undefined) visit(attemptOf(world, label, move, B), move.followsRefusal === true)
  }
  for (const { label, proposal, context: before } of world.outcomes) {
    // Policy has no objection this time, which must not matter.
    const context = (meaning: string): Context => ({
      kernel: before.kernel,
      nowMs: world.nowMs,
      principal: before.principal,
      meaning,
      same,
      lapse: undefined,
      refusal: undefined,
      missing: undefined,
      doubt: undefined,
    })
    visit({ label: `retry: ${label}`, proposal, context: context(before.meaning) }, false)
    const other = { ...proposal, base: world.space?.head, operations: OTHER }
    visit(
      { label: `other content: ${label}`, proposal: other, context: context(`${before.meaning}'`) },
      false,
    )
    if (proposal.expires !== SOON) continue
    const renewed = { ...other, expires: NEVER }
    visit({ label: `renewed: ${label}`, proposal: renewed, context: context(`${before.meaning}"`) }, false)
  }
}

const OTHER = [put(Y)]

/** The clock passes an expiry. Or outcomes are pruned, after which the clock may also be set back. */
export function timeSteps(world: World): World[] {
  const { space, nowMs, retiredUntilMs, outcomes, grants } = world
  if (space === undefined) return []
  const ends = [
    ...outcomes.flatMap(({ proposal: { expires } }) => (expires === SOON ? Date.parse(expires) : [])),
    ...grants.map(([, { expiresAtMs }]) => expiresAtMs),
  ]
  const nextMs = Math.min(...ends.filter((endMs) => endMs > nowMs))
  const steps = Number.isFinite(nextMs) ? [{ ...world, nowMs: nextMs }] : []
  if (retiredUntilMs === 0 && nowMs > START_MS && outcomes.some(({ proposal }) => proposal.expires)) {
    steps.push({ ...world, retiredUntilMs: nowMs }, { ...world, retiredUntilMs: nowMs, nowMs: START_MS })
  }
  return steps
}
