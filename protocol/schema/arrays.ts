import type { Json } from '../../did/json.ts'
import { uniqueItems } from './equality.ts'
import { counted, type Failure } from './failure.ts'
import type { Keywords } from './keywords.ts'
import { apply, applyToMember, mark } from './rule.ts'

export function addArrayChecks(keywords: Keywords): void {
  const min = keywords.count('minItems')
  if (min !== undefined) {
    const failure: Failure = { must: `have at least ${counted(min, 'item')}` }
    keywords.add((value) => (Array.isArray(value) && value.length < min ? failure : undefined))
  }
  const max = keywords.count('maxItems')
  if (max !== undefined) {
    const failure: Failure = { must: `have at most ${counted(max, 'item')}` }
    keywords.add((value) => (Array.isArray(value) && value.length > max ? failure : undefined))
  }
  addItems(keywords)
  addContains(keywords)
  if (keywords.flag('uniqueItems')) keywords.add(uniqueItems)
}

function addItems(keywords: Keywords): void {
  // Draft-07 calls `prefixItems` and `items` by the names `items` and `additionalItems`.
  const draft7 = Array.isArray(keywords.schema.items)
  if (draft7 && keywords.schema.prefixItems !== undefined) {
    throw keywords.refusal('items', 'must be one schema when prefixItems is beside it')
  }
  const tuple =
    keywords.list(draft7 ? 'items' : 'prefixItems')?.map((place) => keywords.compiler.rule(place)) ?? []
  const rest = keywords.rule(draft7 ? 'additionalItems' : 'items')
  if (tuple.length === 0 && !rest) return
  keywords.add((value, budget, seen) => {
    if (!Array.isArray(value)) return undefined
    for (let index = 0; index < value.length; index++) {
      const rule = index < tuple.length ? tuple[index] : rest
      if (!rule) break
      const failure = applyToMember(rule, index, value[index] as Json, budget, seen)
      if (failure) return failure
    }
    return undefined
  })
}

function addContains(keywords: Keywords): void {
  const rule = keywords.rule('contains')
  if (!rule) return
  const min = keywords.count('minContains') ?? 1
  const max = keywords.count('maxContains') ?? Infinity
  const tooFew: Failure = { must: `have at least ${counted(min, 'item')} matching "contains"` }
  const tooMany: Failure = { must: `have at most ${counted(max, 'item')} matching "contains"` }
  keywords.add((value, budget, seen) => {
    if (!Array.isArray(value)) return undefined
    let found = 0
    for (let index = 0; index < value.length; index++) {
      if (found >= min && max === Infinity && !seen) break
      if (apply(rule, value[index] as Json, budget)) continue
      if (++found > max) return tooMany
      if (seen) mark(seen, index, budget)
    }
    return found < min ? tooFew : undefined
  })
}

export function addUnevaluatedItems(keywords: Keywords): void {
  const rule = keywords.rule('unevaluatedItems')
  if (!rule) return
  keywords.add((value, budget, seen = []) => {
    if (!Array.isArray(value)) return undefined
    budget.spend(10 + value.length)
    const evaluated = new Uint8Array(value.length)
    for (const index of seen) evaluated[index as number] = 1
    for (let index = 0; index < value.length; index++) {
      if (evaluated[index]) continue
      const failure = applyToMember(rule, index, value[index] as Json, budget, seen)
      if (failure) return failure
    }
    return undefined
  })
}
