import { isObject, type Json, type JsonObject } from '../../did/json.ts'
import { type Budget, hashable } from './budget.ts'
import { counted, type Failure, quoted } from './failure.ts'
import type { Keywords } from './keywords.ts'
import type { Place } from './place.ts'
import { apply, applyToMember, type Rule } from './rule.ts'

interface Property {
  name: string
  rule: Rule
  rank: number
}

// With more declared properties than this, it is quicker to go by the keys that the value has.
const FEW = 12

export function addObjectChecks(keywords: Keywords): void {
  const declared = addProperties(keywords)
  addRequired(keywords)
  addSizes(keywords)
  addPropertyNames(keywords)
  addOtherProperties(keywords, declared)
  for (const keyword of ['dependencies', 'dependentRequired', 'dependentSchemas']) {
    for (const [name, place] of keywords.entries(keyword)) {
      const listsNames =
        keyword === 'dependencies' ? Array.isArray(place.value) : keyword === 'dependentRequired'
      if (listsNames) addDependentNames(keywords, name, keywords.names(place))
      else addDependentSchema(keywords, name, keywords.compiler.ruleInPlace(place, keywords.place))
    }
  }
}

function addProperties(keywords: Keywords): Map<string, Property> | undefined {
  const entries = keywords.entries('properties')
  if (entries.length === 0) return undefined
  // Tags go first. Otherwise each wrong branch of a recursive union would descend before it failed.
  const ordered = [
    ...entries.filter(([, place]) => isTag(place)),
    ...entries.filter(([, place]) => !isTag(place)),
  ]
  const all = ordered.map(
    ([name, place], rank): Property => ({ name, rule: keywords.compiler.rule(place), rank }),
  )
  const byName = new Map(all.map((property) => [hashable(property.name), property]))
  const among = (value: JsonObject, budget: Budget): Property[] => {
    const present: Property[] = []
    for (const key of budget.keysOf(value)) {
      const property = byName.get(hashable(key))
      if (property) present.push(property)
    }
    if (present.length < 2) return present
    budget.spend(10 + present.length * 2 * (32 - Math.clz32(present.length)))
    return present.sort((a, b) => a.rank - b.rank)
  }
  keywords.add((value, budget, seen) => {
    if (!isObject(value)) return undefined
    for (const { name, rule } of all.length > FEW ? among(value, budget) : all) {
      if (!budget.has(value, name)) continue
      const failure = applyToMember(rule, name, value[name] as Json, budget, seen)
      if (failure) return failure
    }
    return undefined
  })
  return byName
}

function isTag({ value }: Place): boolean {
  return isObject(value) && (value.const !== undefined || value.enum !== undefined)
}

function addRequired(keywords: Keywords): void {
  const place = keywords.at('required')
  if (!place) return
  const names = keywords.names(place)
  keywords.add((value, budget) =>
    isObject(value) ? missing(value, names, 'have the property', budget) : undefined,
  )
}

function addDependentNames(keywords: Keywords, name: string, names: string[]): void {
  const must = `have, along with ${quoted(name)}, the property`
  keywords.compiler.budget.spend(must.length * 3)
  keywords.add((value, budget) =>
    isObject(value) && budget.has(value, name) ? missing(value, names, must, budget) : undefined,
  )
}

function addDependentSchema(keywords: Keywords, name: string, rule: Rule): void {
  keywords.add((value, budget, seen) =>
    isObject(value) && budget.has(value, name) ? apply(rule, value, budget, seen) : undefined,
  )
}

function addSizes(keywords: Keywords): void {
  const min = keywords.count('minProperties') ?? 0
  const max = keywords.count('maxProperties') ?? Infinity
  if (min === 0 && max === Infinity) return
  const tooFew: Failure = { must: `have at least ${counted(min, 'property', 'properties')}` }
  const tooMany: Failure = { must: `have at most ${counted(max, 'property', 'properties')}` }
  keywords.add((value, budget) => {
    if (!isObject(value)) return undefined
    const size = budget.keysOf(value).length
    if (size < min) return tooFew
    return size > max ? tooMany : undefined
  })
}

function addPropertyNames(keywords: Keywords): void {
  const rule = keywords.rule('propertyNames')
  if (!rule) return
  keywords.add((value, budget) => {
    if (!isObject(value)) return undefined
    return eachKey(value, budget, (name) => {
      return apply(rule, name, budget) && { must: 'have only names that match "propertyNames", unlike', name }
    })
  })
}

function addOtherProperties(keywords: Keywords, declared: Map<string, Property> | undefined): void {
  const { compiler } = keywords
  const patterns = keywords
    .entries('patternProperties')
    .map(([source, place]) => ({ matches: compiler.pattern(source, place), rule: compiler.rule(place) }))
  const additional = keywords.rule('additionalProperties')
  if (patterns.length === 0 && !additional) return
  keywords.add((value, budget, seen) => {
    if (!isObject(value)) return undefined
    return eachKey(value, budget, (key) => {
      let covered = declared?.has(hashable(key))
      for (const { matches, rule } of patterns) {
        if (!matches(key, budget)) continue
        covered = true
        const failure = applyToMember(rule, key, value[key] as Json, budget, seen)
        if (failure) return failure
      }
      return covered || !additional
        ? undefined
        : applyToMember(additional, key, value[key] as Json, budget, seen)
    })
  })
}

export function addUnevaluatedProperties(keywords: Keywords): void {
  const rule = keywords.rule('unevaluatedProperties')
  if (!rule) return
  keywords.add((value, budget, seen = []) => {
    if (!isObject(value)) return undefined
    budget.spend(10)
    const evaluated = new Set(seen.map((key) => hashable(key as string)))
    return eachKey(value, budget, (key) =>
      evaluated.has(hashable(key)) ? undefined : applyToMember(rule, key, value[key] as Json, budget, seen),
    )
  })
}

/** Goes on past a failure, so that neither the steps spent nor the message depend on the order of the keys. */
function eachKey(
  value: JsonObject,
  budget: Budget,
  check: (key: string) => Failure | undefined,
): Failure | undefined {
  let first: Failure | undefined
  let firstKey = ''
  for (const key of budget.keysOf(value)) {
    const failure = check(key)
    if (failure && (!first || key < firstKey)) {
      first = failure
      firstKey = key
    }
  }
  return first
}

function missing(value: JsonObject, names: string[], must: string, budget: Budget): Failure | undefined {
  for (const name of names) if (!budget.has(value, name)) return { must, name }
  return undefined
}
