import type { Json } from '../../did/json.ts'
import type { Failure } from './failure.ts'
import type { Keywords } from './keywords.ts'

const TYPES = new Map<string, { bits: number; phrase: string }>([
  ['null', { bits: 1, phrase: 'null' }],
  ['boolean', { bits: 2, phrase: 'a boolean' }],
  ['string', { bits: 4, phrase: 'a string' }],
  ['array', { bits: 8, phrase: 'an array' }],
  ['object', { bits: 16, phrase: 'an object' }],
  ['integer', { bits: 32, phrase: 'an integer' }],
  ['number', { bits: 32 | 64, phrase: 'a number' }],
])

function bitOf(value: Json): number {
  if (typeof value === 'string') return 4
  if (typeof value === 'number') return Number.isInteger(value) ? 32 : 64
  if (typeof value === 'boolean') return 2
  if (value === null) return 1
  if (Array.isArray(value)) return 8
  return typeof value === 'object' ? 16 : 0
}

export function addTypeCheck(keywords: Keywords): void {
  const { type } = keywords.schema
  if (type === undefined) return
  const names = Array.isArray(type) ? type : [type]
  keywords.compiler.budget.spend(names.length * 10)
  const phrases: string[] = []
  let allowed = 0
  // As in OpenAPI 3.0.3, `nullable` widens the `type` beside it and overrides no other keyword.
  for (const name of keywords.flag('nullable') ? [...names, 'null'] : names) {
    const known = typeof name === 'string' ? TYPES.get(name) : undefined
    if (!known) throw keywords.refusal('type', `must name only these types: ${[...TYPES.keys()].join(', ')}`)
    if (known.bits & ~allowed) phrases.push(known.phrase)
    allowed |= known.bits
  }
  if (allowed === 0) throw keywords.refusal('type', 'must name at least one type')
  const failure: Failure = { must: `be ${phrases.join(' or ')}`, by: 'type' }
  keywords.add((value) => (bitOf(value) & allowed ? undefined : failure))
}
