import { describe, expect, test } from 'vitest'
import { digestOf } from '../../did/digest.ts'
import { MAX_CHAIN } from '../../protocol/spaces/checks.ts'
import type { Operation } from '../../protocol/spaces/proposal.ts'
import { Driver, type Step } from '../kernel/driver.ts'
import {
  A,
  B,
  forget,
  G1,
  G2,
  grant,
  LATER,
  merge,
  migrate,
  NEVER,
  NOWHERE,
  P,
  put,
  Q,
  ROLE,
  restore,
  revoke,
  SOON,
  X,
  Y,
} from '../kernel/moves.ts'

const ON_HEAD = { base: 'head' } as const
const BY_P = { by: 'p', authority: G1 } as const
const BY_Q = { by: 'q', authority: G2 } as const
const FENCE: Operation[] = [{ op: 'fence', target: B }]

function created(...steps: [Operation[], Step?][]) {
  const space = new Driver()
  for (const step of [[[{ op: 'create' }]], ...steps] as typeof steps)
    expect(space.ask(...step)).toBe('commit')
  return space
}

const granted = () =>
  created([[grant(G1, P, ['write', 'delegate'], LATER)]], [[grant(G2, Q, ['write'], SOON)], BY_P])

test('a space is created once, and its id is its first head', () => {
  expect(new Driver().ask([put(X)])).toBe('reject not_found')
  const space = created()
  expect(space.world.space).toMatchObject({
    id: space.world.space?.head,
    seq: 0,
    epoch: 0,
    schema: 0,
    writer: A,
  })
  expect(space.ask([{ op: 'create' }])).toBe('reject stale')
  expect(space.ask([put(X)], { proposal: { space: NOWHERE } })).toBe('reject not_found')
})

test.each<[string, Operation[], Step?]>([
  ['names a key twice', [put(X), forget(X)]],
  ['names no space', [put(X)], { proposal: { space: null } }],
  ['fences without naming the head', FENCE],
  ['fences among other things', [...FENCE, put(X)], ON_HEAD],
  ['migrates after a put', [put(X), migrate(1)], ON_HEAD],
  ['merges in a migration', [migrate(1), merge(X)], ON_HEAD],
  ['merges into a key that it puts', [put(X), merge(X)]],
  ['revokes in a migration', [migrate(1), revoke(G1)], ON_HEAD],
])('a proposal that %s is malformed', (_, operations, step) => {
  expect(created().propose(operations, step)).toMatchObject({ outcome: 'reject', stage: 'form' })
})

describe('ownership', () => {
  test("another's id is an error, and is not used up", () => {
    const space = created()
    expect(space.ask([put(X)], { by: 'agent', as: 'owner' })).toBe('error forbidden')
    expect(space.ask([put(X)], { ...BY_Q, as: 'p' })).toBe('error forbidden')
  })

  test('an exact retry repeats, other content conflicts, and each token has ids of its own', () => {
    const first = { proposal: { id: 'one' }, context: { meaning: 'first' } }
    const space = created([[put(X)], first])
    expect(space.ask([put(X)], first)).toBe('repeat')
    expect(space.ask([put(Y)], { proposal: first.proposal })).toBe('error idempotency_conflict')
    expect(space.ask([put(Y)], { ...first, by: 'agent' })).toBe('commit')
  })

  test('an expired id is retired, even if the clock is set back after pruning', () => {
    const space = created()
    expect(space.ask([put(X)], { expires: SOON, context: { nowMs: Date.parse(SOON) } })).toBe('error expired')
    space.world = { ...space.world, retiredUntilMs: Date.parse(SOON) }
    expect(space.ask([put(X)], { expires: SOON })).toBe('error expired')
    expect(space.ask([put(X)], { expires: LATER })).toBe('commit')
  })
})

describe('authority', () => {
  test.each<Operation>([
    merge(X),
    forget(X),
    grant(G1, P, ['read'], SOON),
    revoke(G1),
    migrate(1),
    ...FENCE,
    put(X, { author: { writer: A, trust: 'owner' } }),
  ])('an agent may not $op as only the owner may', (operation) => {
    expect(created().ask([operation], { ...ON_HEAD, by: 'agent' })).toBe('reject forbidden')
  })

  test("an agent may mark a text as another's", () => {
    const author = { writer: P, trust: 'imported' } as const
    expect(created().ask([put(X, { author })], { by: 'agent' })).toBe('commit')
  })

  test("an agent may amend a revision of the owner's, which stays the owner's", () => {
    const amended = put(X, { ifRevision: 1, author: { writer: A, trust: 'owner' } })
    expect(created([[put(X)]]).ask([amended], { by: 'agent' })).toBe('commit')
  })

  test('is judged before freshness, so a stranger learns nothing', () => {
    expect(created([[put(X)]]).propose([put(X)], BY_P)).toMatchObject({ stage: 'authority' })
  })

  test('a grant serves its audience, for its actions, until it expires', () => {
    const space = granted()
    expect(space.ask([put(X)], { by: 'q', authority: G1 })).toBe('reject forbidden')
    expect(space.ask([forget(X)], BY_P)).toBe('reject forbidden')
    expect(space.ask([put(X, { author: { writer: Q, trust: 'peer' } })], BY_P)).toBe('reject forbidden')
    expect(space.ask([put(X)], { ...BY_Q, context: { nowMs: Date.parse(SOON) } })).toBe(
      'reject grant_expired',
    )
    expect(space.ask([put(X)], BY_Q)).toBe('commit')
  })

  test('a grant that is passed on only narrows, and only so often', () => {
    const space = granted()
    expect(space.ask([grant(NOWHERE, Q, ['forget'], SOON)], BY_P)).toBe('reject forbidden')
    expect(space.ask([grant(NOWHERE, Q, ['write'], NEVER)], BY_P)).toBe('reject forbidden')
    const link = (at: number) => (at === 1 ? G1 : digestOf(`link ${at}`))
    for (let at = 1; at <= MAX_CHAIN; at++) {
      const outcome = space.ask([grant(link(at + 1), P, ['delegate'], SOON)], {
        by: 'p',
        authority: link(at),
      })
      expect(outcome).toBe(at < MAX_CHAIN ? 'commit' : 'reject forbidden')
    }
  })

  test('a revocation comes from above, reaches all below, and is final', () => {
    const space = granted()
    expect(space.ask([revoke(G1)], BY_P)).toBe('reject forbidden')
    expect(space.ask([revoke(G1), revoke(NOWHERE)])).toBe('commit')
    expect(space.ask([put(X)], BY_Q)).toBe('reject grant_revoked')
    expect(space.ask([grant(NOWHERE, P, ['write'], SOON)])).toBe('reject grant_revoked')
    expect(granted().ask([revoke(G2)], BY_P)).toBe('commit')
  })
})

describe('freshness', () => {
  test('with neither head nor revision, a put only creates', () => {
    const space = created([[put(X)]])
    expect(space.ask([put(X)])).toBe('reject stale')
    expect(space.ask([put(X)], { base: 'parent' })).toBe('reject stale')
    expect(space.ask([put(X)], ON_HEAD)).toBe('commit')
  })

  test('revisions go on across a removal, so an old one never matches again', () => {
    const space = created([[put(X)]], [[{ op: 'remove', key: X, ifRevision: 1 }]])
    expect(space.ask([{ op: 'remove', key: X, ifRevision: 2 }])).toBe('reject not_found')
    expect(space.propose([put(X, { ifRevision: 0 })])).toMatchObject({
      records: [{ revision: 3, state: 'live' }],
    })
    expect(space.ask([put(Y), put(X, { ifRevision: 1 })])).toBe('reject stale')
  })

  test('a restore goes forward, and brings back no role and nothing forgotten', () => {
    const space = created([[put(X), put(Y)]], [[forget(X)]])
    expect(space.ask((world) => [restore(world), put(X)], ON_HEAD)).toBe('reject forgotten')
    expect(space.ask((world) => [restore(world), put(ROLE)], ON_HEAD)).toBe('reject forbidden')
    expect(space.ask([{ op: 'restore', head: NOWHERE }], ON_HEAD)).toBe('reject not_found')
    expect(space.propose((world) => [restore(world), put(Y)], ON_HEAD)).toMatchObject({ space: { seq: 3 } })
  })

  test('a migration raises the schema by one, which makes older proposals stale', () => {
    const space = created([[migrate(1)], ON_HEAD])
    expect(space.ask([migrate(3)], ON_HEAD)).toBe('reject stale')
    expect(space.ask([put(X)], { schema: 0 })).toBe('reject stale')
    expect(space.ask([put(X)], { schema: 1 })).toBe('commit')
  })
})

describe('a merge', () => {
  test('creates, builds on whatever is there, and revives what was removed', () => {
    const space = granted()
    const making = (revision: number) => ({ records: [{ key: X, revision, state: 'live' }] })
    expect(space.propose([merge(X)], BY_P)).toMatchObject(making(1))
    expect(space.propose([merge(X)], BY_Q)).toMatchObject(making(2))
    expect(space.ask([{ op: 'remove', key: X, ifRevision: 2 }])).toBe('commit')
    expect(space.propose([merge(X)], BY_P)).toMatchObject(making(4))
  })

  test('is held to a revision or head that it does name', () => {
    const space = granted()
    expect(space.ask([put(X)])).toBe('commit')
    for (const revision of [0, 2]) expect(space.ask([merge(X, revision)], BY_P)).toBe('reject stale')
    expect(space.ask([merge(X)], { ...BY_P, base: 'parent' })).toBe('reject stale')
    expect(space.ask([merge(X, 1)], BY_P)).toBe('commit')
  })

  test('brings back nothing forgotten', () => {
    expect(created([[forget(X)]]).ask([merge(X)])).toBe('reject forgotten')
  })

  test('needs the action write, and says so', () => {
    const space = created([[grant(G1, P, ['read', 'export', 'forget', 'delegate'], LATER)]])
    const refusal = { code: 'forbidden', reason: 'the grant lacks the action write' }
    expect(space.propose([merge(X)], BY_P)).toMatchObject(refusal)
  })
})

describe('a lapse', () => {
  const lapse = { code: 'credential_revoked', reason: 'its credential is revoked' } as const
  const LAPSED = { ...BY_P, context: { lapse } }

  test('rejects in its own words, before the actions, the state or a deferral are looked at', () => {
    const missing = { code: 'status_unknown', reason: 'not now' } as const
    for (const operation of [put(X), forget(X), put(X, { ifRevision: 7 })]) {
      const decision = granted().propose([operation], { ...BY_P, context: { lapse, missing } })
      expect(decision).toEqual({ outcome: 'reject', stage: 'authority', ...lapse })
    }
  })

  test('comes after what the lineage shows', () => {
    const space = granted()
    expect(space.ask([put(X)], { ...LAPSED, by: 'q' })).toBe('reject forbidden')
    const late = { ...BY_P, context: { lapse, nowMs: Date.parse(LATER) } }
    expect(space.ask([put(X)], late)).toBe('reject grant_expired')
    expect(space.ask([revoke(G1)])).toBe('commit')
    expect(space.ask([put(X)], LAPSED)).toBe('reject grant_revoked')
  })

  test('touches neither the owner nor the retry of what has committed', () => {
    const space = granted()
    expect(space.ask([put(X)], { context: { lapse } })).toBe('commit')
    const first = { ...BY_P, proposal: { id: 'one' }, context: { meaning: 'first' } }
    expect(space.ask([put(Y)], first)).toBe('commit')
    expect(space.ask([put(Y)], { ...first, context: { meaning: 'first', lapse } })).toBe('repeat')
  })
})

describe('a handoff', () => {
  test('leaves no writer until the target activates, and voids the grants', () => {
    const space = granted()
    expect(space.ask(FENCE, ON_HEAD)).toBe('commit')
    for (const kernel of [A, B]) expect(space.ask([put(X)], { kernel })).toBe('reject fenced')
    for (const op of ['activate', 'decline'] as const)
      expect(space.ask([{ op }], ON_HEAD)).toBe('reject stale')
    expect(space.ask([{ op: 'activate' }], { ...ON_HEAD, kernel: B })).toBe('commit')
    expect(space.ask([put(X)])).toBe('reject fenced')
    expect(space.ask([put(X)], { ...BY_P, kernel: B })).toBe('reject grant_revoked')
    expect(space.ask([put(X)], { kernel: B, epoch: 0 })).toBe('reject stale')
    expect(space.ask([put(X)], { kernel: B, epoch: 1 })).toBe('commit')
  })

  test('that is declined goes back to the source in a new epoch', () => {
    const space = created([FENCE, ON_HEAD], [[{ op: 'decline' }], { ...ON_HEAD, kernel: B }])
    expect(space.world.space).toMatchObject({ writer: A, epoch: 2 })
    expect(space.ask([{ op: 'activate' }], { ...ON_HEAD, kernel: B })).toBe('reject stale')
    expect(space.ask([put(X)])).toBe('commit')
  })

  test('is not needed for a node that takes a new DID', () => {
    const space = created([[put(X)], { kernel: B, context: { same: () => true } }])
    expect(space.world.space).toMatchObject({ writer: B, epoch: 0 })
  })
})

test("an effect happens once, and is its proposer's own", () => {
  const space = granted()
  expect(space.ask([put(X, { effect: 'e' }), put(Y, { effect: 'e' })])).toBe('reject duplicate_effect')
  expect(space.ask([put(X, { effect: 'e' })])).toBe('commit')
  expect(space.ask([put(Y, { effect: 'e' })])).toBe('reject duplicate_effect')
  expect(space.ask([put(Y, { effect: 'e' })], BY_P)).toBe('commit')
  expect(space.ask([grant(G1, Q, ['read'], SOON)])).toBe('reject duplicate_effect')
})

test('a rejection comes before a deferral, and that before quarantine', () => {
  const space = created([[put(X)]])
  const objection = { code: 'unavailable', reason: 'not now' } as const
  const [doubt, missing, refusal] = [objection, objection, objection]
  expect(space.ask([put(X)], { context: { doubt, missing } })).toBe('reject stale')
  expect(space.ask([put(Y)], { context: { doubt, missing, refusal } })).toBe('reject unavailable')
  expect(space.ask([put(Y)], { context: { doubt, missing } })).toBe('defer unavailable')
  expect(space.ask([put(Y)], { context: { doubt } })).toBe('quarantine unavailable')
})
