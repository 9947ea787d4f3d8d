import { isObject, type Json, type JsonObject } from '../../did/json.ts'
import type { Refusal } from '../../did/refusal.ts'
import type { Budget } from './budget.ts'
import type { Pattern } from './pattern.ts'
import type { Place } from './place.ts'
import type { Check, Rule } from './rule.ts'

export interface Compiler {
  budget: Budget
  /** The rule for a subschema that applies to a part of the value. */
  rule(place: Place): Rule
  /** The rule for a subschema that applies to the same value as `from`, and so could make a loop. */
  ruleInPlace(place: Place, from: Place, via?: Place): Rule
  resolve(ref: Place): Place
  pattern(source: string, place: Place): Pattern
}

/** Reads the keywords of one subschema, refusing any of the wrong shape, and gathers their checks. */
export class Keywords {
  readonly schema: JsonObject
  readonly place: Place
  readonly compiler: Compiler
  readonly #checks: Check[]

  constructor(schema: JsonObject, place: Place, compiler: Compiler, checks: Check[]) {
    this.schema = schema
    this.place = place
    this.compiler = compiler
    this.#checks = checks
  }

  add(check: Check): void {
    this.compiler.budget.spend(40)
    this.#checks.push(check)
  }

  at(keyword: string): Place | undefined {
    return this.schema[keyword] === undefined ? undefined : this.place.child(keyword)
  }

  refusal(keyword: string, problem: string): Refusal {
    return (this.at(keyword) ?? this.place).refusal(problem)
  }

  number(keyword: string): number | undefined {
    const value = this.schema[keyword]
    if (value === undefined || (typeof value === 'number' && Number.isFinite(value))) return value
    throw this.refusal(keyword, 'must be a number')
  }

  count(keyword: string): number | undefined {
    const value = this.schema[keyword]
    if (value === undefined || (typeof value === 'number' && Number.isInteger(value) && value >= 0))
      return value
    throw this.refusal(keyword, 'must be a whole number, zero or more')
  }

  flag(keyword: string): boolean {
    const value = this.schema[keyword]
    if (value === undefined || typeof value === 'boolean') return value === true
    throw this.refusal(keyword, 'must be true or false')
  }

  rule(keyword: string): Rule | undefined {
    const place = this.at(keyword)
    return place && this.compiler.rule(place)
  }

  ruleInPlace(keyword: string): Rule | undefined {
    const place = this.at(keyword)
    return place && this.compiler.ruleInPlace(place, this.place)
  }

  list(keyword: string): Place[] | undefined {
    const place = this.at(keyword)
    if (place && !Array.isArray(place.value)) throw place.refusal('must be an array of schemas')
    return place?.members().map(([, member]) => member)
  }

  entries(keyword: string): [string, Place][] {
    const place = this.at(keyword)
    if (place && !isObject(place.value)) throw place.refusal('must be an object')
    return place?.members() ?? []
  }

  names(place: Place): string[] {
    const names: Json = place.value
    if (Array.isArray(names) && names.every((name) => typeof name === 'string')) {
      this.compiler.budget.spend(names.length * 5)
      return [...names]
    }
    throw place.refusal('must be an array of property names')
  }
}
