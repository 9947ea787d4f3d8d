import type { Budget } from './budget.ts'
import { ANY_BUT_LINE_BREAK, PatternReader } from './pattern-characters.ts'
import {
  alternative,
  assertion,
  character,
  EMPTY,
  either,
  type Fragment,
  group,
  repeat,
  sequence,
} from './pattern-cost.ts'
import type { Place } from './place.ts'

const MAX_REPEATS = 1000
const MAX_GROUP_DEPTH = 50

const ASSERTION = /[$^]|\\[bB]/y
const LOOKAROUND = /\?<?[=!]/y
// `(?P<name>` is Python's spelling, which pydantic passes through.
const GROUP_PREFIX = /\?(?::|P?<[\w$]+>)/y
const QUANTIFIER = /(?:([*+?])|\{(\d+)(?:(,)(\d*))?\})\??/y

/**
 * Rewrites an ECMA-262 pattern, read as with the `u` flag, in RE2's syntax. Every piece is written out anew,
 * since the two give different meanings to the same text.
 */
export function translate(source: string, place: Place, budget: Budget): Fragment {
  const reader = new PatternReader(source, place, budget)
  const pattern = alternatives(reader, 0)
  if (!reader.done) throw reader.malformed('a ) closes no group')
  return group(pattern)
}

function alternatives(reader: PatternReader, depth: number): Fragment {
  if (depth > MAX_GROUP_DEPTH)
    throw reader.refusal(`nests groups more than ${MAX_GROUP_DEPTH} deep; flatten them`)
  const branches = [terms(reader, depth)]
  while (reader.skip('|')) branches.push(terms(reader, depth))
  return (branches.length > 1 ? branches.map(alternative) : branches).reduce(either)
}

function terms(reader: PatternReader, depth: number): Fragment {
  let all = EMPTY
  while (!reader.done && !reader.sees('|') && !reader.sees(')')) {
    const asserted = reader.match(ASSERTION)
    all = sequence(all, asserted ? assertion(asserted[0]) : quantified(reader, atom(reader, depth)))
  }
  return all
}

function atom(reader: PatternReader, depth: number): Fragment {
  if (reader.match(QUANTIFIER)) throw reader.malformed('a quantifier has nothing to repeat')
  if (reader.skip('.')) return character(ANY_BUT_LINE_BREAK)
  if (reader.skip('[')) return character(reader.characterClass())
  if (!reader.skip('(')) return character(reader.character())
  if (reader.match(LOOKAROUND)) {
    throw reader.refusal(
      'uses lookaround, which cannot be matched in linear time; combine plain patterns with allOf and not',
    )
  }
  if (!reader.match(GROUP_PREFIX) && reader.sees('?')) {
    throw reader.refusal('uses flags or an unknown kind of group; write the cases out, as in [Aa]')
  }
  const inner = alternatives(reader, depth + 1)
  if (!reader.skip(')')) throw reader.malformed('a ( is never closed')
  return group(inner)
}

/** Whether a repeat is lazy changes which text matches, never whether some does. */
function quantified(reader: PatternReader, inner: Fragment): Fragment {
  const quantifier = reader.match(QUANTIFIER)
  if (!quantifier) return inner
  const [, sign, from, comma, to] = quantifier
  if (sign) return repeat(inner, sign === '+' ? 1 : 0, sign === '?' ? 1 : Infinity)
  const min = Number(from)
  const last = to ? Number(to) : min
  if (last < min) throw reader.malformed('the counts of a repeat are out of order')
  if (last > MAX_REPEATS) {
    throw reader.refusal(
      `repeats more than ${MAX_REPEATS} times; use + or *, and maxLength to limit the length`,
    )
  }
  return repeat(inner, min, comma && !to ? Infinity : last)
}
