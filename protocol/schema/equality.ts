import type { Json } from '../../did/json.ts'
import { type Budget, hashable } from './budget.ts'
import { type Failure, printable } from './failure.ts'
import type { Keywords } from './keywords.ts'
import type { Check } from './rule.ts'

// Up to this many values, comparing with each is quicker than hashing, and a message can list them.
const FEW = 8

export function addEqualityChecks(keywords: Keywords): void {
  const { const: only, enum: values } = keywords.schema
  const { budget } = keywords.compiler
  if (only !== undefined) keywords.add(oneOfValues([only], budget))
  if (values === undefined) return
  if (!Array.isArray(values)) throw keywords.refusal('enum', 'must be an array of the allowed values')
  keywords.add(oneOfValues(values, budget))
}

function oneOfValues(values: Json[], compiling: Budget): Check {
  const texts = values.map((value) => textOf(value, compiling))
  const failure: Failure = { must: describe(texts, compiling), by: 'value' }
  const onlyScalars = values.every(isScalar)
  if (onlyScalars && values.length <= FEW) {
    const few = [...values]
    return (value, budget) => {
      budget.spend(few.length * (typeof value === 'string' ? 1 + (value.length >> 6) : 1))
      return few.includes(value) ? undefined : failure
    }
  }
  const allowed = new Set(texts.map((text) => keyOf(text, compiling)))
  return (value, budget) => {
    if (onlyScalars && !isScalar(value)) return failure
    return allowed.has(keyOf(textOf(value, budget), budget)) ? undefined : failure
  }
}

function describe(texts: string[], budget: Budget): string {
  if (texts.length === 0) return 'not be present'
  const shown = texts.slice(0, FEW).map((text) => printable(text))
  for (const text of shown) budget.spend(20 + text.length * 6)
  const rest = texts.length > FEW ? ` or ${texts.length - FEW} more` : ''
  return `be ${texts.length > 1 ? 'one of ' : ''}${shown.join(', ')}${rest}`
}

export const uniqueItems: Check = (value, budget) => {
  if (!Array.isArray(value) || value.length < 2) return undefined
  budget.spend(10)
  const earlier = new Set<string>()
  for (let key = 0; key < value.length; key++) {
    earlier.add(keyOf(textOf(value[key] as Json, budget), budget))
    if (earlier.size === key) return { key, inner: { must: 'differ from every earlier item' } }
  }
  return undefined
}

function isScalar(value: Json): boolean {
  return typeof value !== 'object' || value === null
}

function keyOf(text: string, budget: Budget): string {
  budget.spend(25 + (text.length >> 1))
  return hashable(text)
}

/** A text that is the same for equal values. Unlike `canonicalize`, it pays as it goes and can be stopped. */
function textOf(value: Json, budget: Budget): string {
  if (typeof value !== 'object' || value === null) {
    if (typeof value === 'string') budget.spend(10 + (value.length >> 1))
    else budget.spend(typeof value === 'number' && !Number.isInteger(value) ? 30 : 8)
    return typeof value === 'string' ? JSON.stringify(value) : String(value)
  }
  budget.enter(16)
  const isArray = Array.isArray(value)
  const parts = isArray
    ? value.map((item) => textOf(item, budget))
    : budget.sortedKeysOf(value).map((key) => `${textOf(key, budget)}:${textOf(value[key] as Json, budget)}`)
  const text = parts.join(',')
  budget.spend(text.length >> 3)
  budget.leave()
  return isArray ? `[${text}]` : `{${text}}`
}
