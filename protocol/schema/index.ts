import type { Json } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { Budget } from './budget.ts'
import { compile } from './compile.ts'
import { sentenceOf } from './failure.ts'
import { apply } from './rule.ts'

/**
 * Gives `undefined` for a valid value, or else one sentence on what is wrong and where, which never repeats
 * the value. Throws `too_large` when the check would take too many steps.
 */
export interface Validator {
  (value: Json): string | undefined
}

/**
 * Reads a JSON Schema that may be a stranger's. Nothing is generated or fetched, and the work is bounded.
 * Throws `invalid_schema` for whatever it would not be able to enforce.
 */
export function compileSchema(schema: Json): Validator {
  const rule = compile(schema)
  return (value) => {
    const failure = apply(rule, value, new Budget(tooCostly))
    return failure && sentenceOf(failure)
  }
}

function tooCostly(): Refusal {
  return new Refusal(
    'too_large',
    'checking this value against its schema takes too many steps; send a smaller value, or simplify the schema',
  )
}
