import type { Budget } from './budget.ts'
import type { Failure } from './failure.ts'
import type { Keywords } from './keywords.ts'

export function addNumberChecks(keywords: Keywords): void {
  addBounds(keywords, 'minimum', 'exclusiveMinimum', 1)
  addBounds(keywords, 'maximum', 'exclusiveMaximum', -1)

  const divisor = keywords.number('multipleOf')
  if (divisor === undefined) return
  if (divisor <= 0) throw keywords.refusal('multipleOf', 'must be greater than 0')
  keywords.compiler.budget.spend(150)
  const divides = dividesBy(divisor)
  const failure: Failure = { must: `be a multiple of ${divisor}` }
  keywords.add((value, budget) => (typeof value !== 'number' || divides(value, budget) ? undefined : failure))
}

function addBounds(keywords: Keywords, inclusive: string, exclusive: string, sign: 1 | -1): void {
  // Draft-04 and OpenAPI 3.0 write `exclusiveMinimum: true` beside `minimum`.
  const flag = keywords.schema[exclusive]
  const bound = keywords.number(inclusive)
  const strictBound = typeof flag === 'boolean' ? undefined : keywords.number(exclusive)
  if (flag === true && bound === undefined) {
    throw keywords.refusal(exclusive, `must be a number, or have ${inclusive} beside it`)
  }
  if (bound !== undefined) addBound(keywords, bound, sign, flag === true)
  if (strictBound !== undefined) addBound(keywords, strictBound, sign, true)
}

function addBound(keywords: Keywords, bound: number, sign: 1 | -1, strict: boolean): void {
  const [beyond, atOrBeyond] = sign > 0 ? ['greater than', 'at least'] : ['less than', 'at most']
  const failure: Failure = { must: `be ${strict ? beyond : atOrBeyond} ${bound}` }
  keywords.add((value) => {
    if (typeof value !== 'number') return undefined
    return value * sign > bound * sign || (!strict && value === bound) ? undefined : failure
  })
}

/** Divides the numbers as they are written, in decimal: in binary, 19.99 is no multiple of 0.01. */
function dividesBy(divisor: number): (value: number, budget: Budget) => boolean {
  const [digits, exponent] = decimalOf(divisor)
  const units = Number(`${digits}e${Math.max(exponent, 0)}`)
  const scale = Number(`1e${Math.max(-exponent, 0)}`)
  return (value, budget) => {
    budget.spend(4)
    // A double holds any 15 digits and any power of ten up to 1e22, so within those this is exact.
    const scaled = Math.round(value * scale)
    if (scale <= 1e22 && Math.abs(scaled) < 1e15) return scaled / scale === value && scaled % units === 0
    if (!Number.isFinite(value)) return false
    const [valueDigits, valueExponent] = decimalOf(value)
    const shift = valueExponent - exponent
    budget.spend(150 + Math.abs(shift))
    const power = 10n ** BigInt(Math.abs(shift))
    return (shift >= 0 ? (valueDigits * power) % digits : valueDigits % (digits * power)) === 0n
  }
}

function decimalOf(value: number): [digits: bigint, exponent: number] {
  const [mantissa = '', exponent] = value.toExponential().split('e')
  const [whole = '', fraction = ''] = mantissa.split('.')
  return [BigInt(whole + fraction), Number(exponent) - fraction.length]
}
