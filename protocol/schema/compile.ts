import { isObject, type Json } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { addApplicators } from './applicators.ts'
import { addArrayChecks, addUnevaluatedItems } from './arrays.ts'
import { Budget, hashable } from './budget.ts'
import { addEqualityChecks } from './equality.ts'
import type { Failure } from './failure.ts'
import { type Compiler, Keywords } from './keywords.ts'
import { addNumberChecks } from './numbers.ts'
import { addObjectChecks, addUnevaluatedProperties } from './objects.ts'
import { compilePattern, type Pattern } from './pattern.ts'
import { Place } from './place.ts'
import { References } from './references.ts'
import type { Rule } from './rule.ts'
import { addStringChecks } from './strings.ts'
import { addTypeCheck } from './types.ts'

// In the order they run: `unevaluated…` has to come after everything that can evaluate a member.
const FAMILIES = [
  addTypeCheck,
  addEqualityChecks,
  addNumberChecks,
  addStringChecks,
  addArrayChecks,
  addObjectChecks,
  addApplicators,
  addUnevaluatedItems,
  addUnevaluatedProperties,
]

const UNSUPPORTED = [
  ['$async', 'remove it'],
  ['$dynamicRef', 'use $ref'],
  ['$recursiveRef', 'use $ref'],
] as const

const FORBIDDEN: Failure = { must: 'not be present', by: 'value' }

/** A subschema that applies to the same value as the one that holds it, and the keyword that says so. */
interface Edge {
  to: Place
  via: Place
}

/** Compiles what the root can reach. A definition that nothing refers to asserts nothing, and is not read. */
export function compile(schema: Json): Rule {
  const budget = new Budget(tooComplex)
  const root = new Place(schema, budget)
  const references = new References(root, budget)
  const rules = new Map<Place, Rule>()
  const edges = new Map<Place, Edge[]>()
  const patterns = new Map<string, Pattern>()

  const compiler: Compiler = {
    budget,
    rule: (place) => remembered(rules, place, () => ({ checks: [], collects: false })),
    ruleInPlace(to, from, via = to) {
      budget.spend(80)
      remembered(edges, from, () => []).push({ to, via })
      return compiler.rule(to)
    },
    resolve: (ref) => references.resolve(ref),
    pattern: (source, place) =>
      remembered(patterns, hashable(source), () => compilePattern(source, place, budget)),
  }

  const rule = compiler.rule(root)
  // A map's iterator reaches entries added on the way, so a long chain of references needs no recursion.
  for (const [place, pending] of rules) fill(pending, place, compiler)
  refuseLoops(edges)
  return rule
}

function fill(rule: Rule, place: Place, compiler: Compiler): void {
  const schema = place.value
  compiler.budget.spend(400)
  if (schema === false) rule.checks.push(() => FORBIDDEN)
  if (typeof schema === 'boolean') return
  if (!isObject(schema)) throw place.refusal('must be an object, true or false')
  const keywords = new Keywords(schema, place, compiler, rule.checks)
  for (const [keyword, cure] of UNSUPPORTED) {
    if ((schema[keyword] ?? false) !== false) throw keywords.refusal(keyword, `is not supported; ${cure}`)
  }
  for (const addChecks of FAMILIES) addChecks(keywords)
  rule.collects = schema.unevaluatedItems !== undefined || schema.unevaluatedProperties !== undefined
}

/** A depth-first search on a stack of its own. */
function refuseLoops(edges: Map<Place, Edge[]>): void {
  const open = new Set<Place>()
  for (const start of edges.keys()) {
    const path = [start]
    for (let place = path.at(-1); place; place = path.at(-1)) {
      open.add(place)
      const edge = edges.get(place)?.pop()
      if (!edge) open.delete(path.pop() as Place)
      else if (!open.has(edge.to)) path.push(edge.to)
      else {
        throw edge.via.refusal(
          'leads back to itself without moving into the value; put the recursive $ref under properties or items',
        )
      }
    }
  }
}

function remembered<K, V>(map: Map<K, V>, key: K, make: () => V): V {
  let value = map.get(key)
  if (value === undefined) {
    value = make()
    map.set(key, value)
  }
  return value
}

function tooComplex(): Refusal {
  return new Refusal(
    'invalid_schema',
    'the schema takes too many steps to read; use fewer subschemas, enum values or patterns',
  )
}
