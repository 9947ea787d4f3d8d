import { createRequire } from 'node:module'
import type { RE2JS } from 're2js'
import { messageOf } from '../../did/refusal.ts'
import type { Budget } from './budget.ts'
import { printable } from './failure.ts'
import { ANY_TEXT, sequence, visits } from './pattern-cost.ts'
import { translate } from './pattern-syntax.ts'
import type { Place } from './place.ts'

/** Whether the pattern matches somewhere in the text. */
export type Pattern = (text: string, budget: Budget) => boolean

const MAX_SOURCE_LENGTH = 4096
const MAX_INSTRUCTIONS = 10_000

let engine: typeof RE2JS | undefined

export function compilePattern(source: string, place: Place, compiling: Budget): Pattern {
  if (source.length > MAX_SOURCE_LENGTH) {
    throw place.refusal(`is longer than ${MAX_SOURCE_LENGTH} characters; shorten the pattern, or use enum`)
  }
  // RE2 takes quadratic time to factor some alternatives.
  compiling.spend(5000 + source.length * 200 + ((source.length * source.length) >> 2))
  const written = translate(source, place, compiling)
  const whole = written.anchored ? written : sequence(ANY_TEXT, written)
  if (whole.size > MAX_INSTRUCTIONS) {
    throw place.refusal('repeats too much; use + or * in the pattern, and maxLength to limit the length')
  }
  compiling.spend(whole.size * 150)
  const program = load(whole.text, place)
  return (text, budget) => {
    budget.spend(40 + 3 * Math.min(text.length, whole.max) + 2 * visits(whole, text.length))
    return program.matcher(text).lookingAt()
  }
}

/**
 * Only RE2's plain matchers have a cost that can be told in advance. `lookingAt` avoids its literal search
 * and its DFA, which keeps megabytes for each pattern. The empty group in front avoids its one-pass
 * compiler, which takes cubic time.
 */
function load(text: string, place: Place): RE2JS {
  engine ??= (createRequire(import.meta.url)('re2js') as { RE2JS: typeof RE2JS }).RE2JS
  try {
    return engine.compile(`()^(?:${text})`)
  } catch (error) {
    const reason = printable(messageOf(error).replace('error parsing regexp: ', ''), 80)
    throw place.refusal(
      `cannot be matched in linear time (${reason}); use known Unicode properties, and at most 1000 repeats in all`,
    )
  }
}
