import { expect, test } from 'vitest'
import { CHECKS, type Checks } from '../../protocol/spaces/checks.ts'
import { Operation } from '../../protocol/spaces/proposal.ts'
import { search } from './search.ts'

const DEPTH = 5

test(`no history of ${DEPTH} steps breaks an invariant, and the moves reach every decision`, () => {
  const { violation, depth, states, seen } = search(DEPTH)
  expect(violation).toBeUndefined()
  expect(depth).toBe(DEPTH)
  expect(states).toBeGreaterThan(7000)
  const operations = Operation.options.map(({ shape }) => shape.op.value)
  const refusals = `duplicate_effect expired fenced forbidden forgotten grant_expired grant_revoked
    idempotency_conflict invalid_input needs_review not_found stale`.split(/\s+/)
  expect([...seen.keys()].sort()).toEqual(
    [...operations, ...refusals, 'repeat', 'quarantine', 'defer'].sort(),
  )
})

test.each([
  ['ownership', /uniqueness/],
  ['authority', /admission/],
  ['freshness', /succession|fencing/],
  ['effects', /uniqueness/],
] as const)('without the %s check, the search finds a violation', (name, invariant) => {
  const { violation } = search(DEPTH, { ...CHECKS, [name]: () => undefined })
  expect(violation?.invariant).toMatch(invariant)
})

// These lie deeper than a whole check's absence, and show that the search gets there.
test.each([
  ['ownership', 'idempotency_conflict', 'an id has two outcomes'],
  ['ownership', 'expired', 'a retired id has a second outcome'],
  ['authority', 'grant_revoked', 'the one who asked had no such right'],
  ['authority', 'grant_expired', 'the one who asked had no such right'],
  ['authority', 'needs_review', 'the one who asked had no such right'],
  ['freshness', 'fenced', 'a node wrote that was not the writer'],
  ['freshness', 'forgotten', 'a forgotten key was written'],
  ['freshness', 'forbidden', 'a restore revived authority'],
] as const)('if %s never says %s, the search finds that %s', (name, code, what) => {
  const lenient: Checks[typeof name] = (...given) => {
    const objection = CHECKS[name](...given)
    return objection?.code === code ? undefined : objection
  }
  expect(search(DEPTH, { ...CHECKS, [name]: lenient }).violation?.what).toBe(what)
})
