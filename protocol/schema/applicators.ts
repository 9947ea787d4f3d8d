import type { Budget } from './budget.ts'
import type { Failure } from './failure.ts'
import type { Keywords } from './keywords.ts'
import { apply, type Rule } from './rule.ts'

const MATCHES_NOT: Failure = { must: 'not match the schema in "not"' }
const MATCHES_TWO: Failure = { must: 'match only one of the schemas in "oneOf"' }

// Of a longer union, a message names the keyword in place of listing the branches.
const MAX_LISTED = 6

/** The keywords that apply other schemas to the same value. */
export function addApplicators(keywords: Keywords): void {
  const { compiler, place } = keywords
  // Draft-07 ignores what stands beside `$ref`. Its authors mean it to hold, as it does from 2019-09 on.
  const ref = keywords.at('$ref')
  if (ref) addAlways(keywords, compiler.ruleInPlace(compiler.resolve(ref), place, ref))
  for (const rule of branches(keywords, 'allOf') ?? []) addAlways(keywords, rule)
  addUnion(keywords, 'anyOf')
  addUnion(keywords, 'oneOf')

  const not = keywords.ruleInPlace('not')
  if (not) keywords.add((value, budget) => (apply(not, value, budget) ? undefined : MATCHES_NOT))

  const condition = keywords.ruleInPlace('if')
  if (!condition) return
  const whenMet = keywords.ruleInPlace('then')
  const otherwise = keywords.ruleInPlace('else')
  keywords.add((value, budget, seen) => {
    const rule = apply(condition, value, budget, seen) ? otherwise : whenMet
    return rule && apply(rule, value, budget, seen)
  })
}

function addAlways(keywords: Keywords, rule: Rule): void {
  keywords.add((value, budget, seen) => apply(rule, value, budget, seen))
}

function branches(keywords: Keywords, keyword: string): Rule[] | undefined {
  const places = keywords.list(keyword)
  if (places?.length === 0) throw keywords.refusal(keyword, 'must hold at least one schema')
  return places?.map((place) => keywords.compiler.ruleInPlace(place, keywords.place))
}

function addUnion(keywords: Keywords, keyword: 'anyOf' | 'oneOf'): void {
  const rules = branches(keywords, keyword)
  if (!rules) return
  const matchesNone: Failure = { must: `match one of the schemas in "${keyword}"` }
  keywords.add((value, budget, seen) => {
    const failures: Failure[] = []
    let matched = false
    for (const rule of rules) {
      const failure = apply(rule, value, budget, seen)
      if (failure) failures.push(failure)
      else if (keyword === 'anyOf' && !seen) return undefined
      else if (keyword === 'oneOf' && matched) return MATCHES_TWO
      else matched = true
    }
    return matched ? undefined : (explain(failures, budget) ?? matchesNone)
  })
}

/** Generators write every optional field as a union, so "matches no branch" alone would seldom help. */
function explain(failures: Failure[], budget: Budget): Failure | undefined {
  budget.spend(10 + failures.length * 4)
  const ofRightType = failures.filter((failure) => !isWrongType(failure))
  if (ofRightType.length === 1) return ofRightType[0]
  if (ofRightType.length === 0) return failures.length > MAX_LISTED ? undefined : anyType(failures, budget)
  const ofRightTag = ofRightType.filter((failure) => !isWrongTag(failure))
  return ofRightTag.length === 1 ? ofRightTag[0] : undefined
}

function anyType(failures: Failure[], budget: Budget): Failure {
  const types = failures.flatMap((failure) =>
    'must' in failure ? failure.must.slice('be '.length).split(' or ') : [],
  )
  budget.spend(types.length * 50)
  return { must: `be ${[...new Set(types)].join(' or ')}`, by: 'type' }
}

function isWrongType(failure: Failure): boolean {
  return 'must' in failure && failure.by === 'type'
}

function isWrongTag(failure: Failure): boolean {
  const last = 'inner' in failure ? failure.inner : failure
  return 'must' in last && last.by === 'value'
}
