import type { Json } from '../../did/json.ts'
import type { Budget } from './budget.ts'
import type { Failure, Key } from './failure.ts'

/**
 * Enforces one keyword, or a few that depend on each other. Below an `unevaluated…` keyword, `seen` collects
 * the names or indexes of the members that were evaluated.
 */
export type Check = (value: Json, budget: Budget, seen: Key[] | undefined) => Failure | undefined

/** A compiled subschema. It is made empty and filled in later, so that it can refer to itself. */
export interface Rule {
  checks: Check[]
  /** Whether it has an `unevaluated…` keyword, which sees only what this subschema evaluated. */
  collects: boolean
}

export function apply(rule: Rule, value: Json, budget: Budget, outer?: Key[]): Failure | undefined {
  budget.enter(3)
  const seen = rule.collects ? [] : outer
  const before = seen?.length ?? 0
  let failure: Failure | undefined
  for (const check of rule.checks) {
    budget.spend(2)
    failure = check(value, budget, seen)
    if (failure) break
  }
  if (failure) {
    // A subschema that fails has evaluated nothing (2020-12 core, 7.7.1.2).
    if (seen && seen.length > before) seen.length = before
  } else if (outer && seen && seen !== outer) {
    for (const key of seen) mark(outer, key, budget)
  }
  budget.leave()
  return failure
}

/** Applies a rule to an item or a property, and counts that member as evaluated. */
export function applyToMember(
  rule: Rule,
  key: Key,
  member: Json,
  budget: Budget,
  seen: Key[] | undefined,
): Failure | undefined {
  if (seen) mark(seen, key, budget)
  const inner = apply(rule, member, budget)
  return inner && { key, inner }
}

export function mark(seen: Key[], key: Key, budget: Budget): void {
  budget.spend(typeof key === 'string' ? 12 + (key.length >> 3) : 8)
  seen.push(key)
}
