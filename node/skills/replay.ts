import { canonicalize, type Json, parseJson } from '../../did/json.ts'
import { quote } from '../../did/refusal.ts'
import { compileSchema, type Validator } from '../../protocol/schema/index.ts'
import type { Case } from './gates.ts'

/** By way of a schema, so that no output can make a pattern run for long. */
export const patternOf = (pattern: string): Validator => compileSchema({ type: 'string', pattern })

function asJson(text: string): Json | undefined {
  try {
    return parseJson(text)
  } catch {
    return undefined
  }
}

/** The assertions of a case that an output does not meet. */
export function unmet(
  { expect: { contains = [], excludes = [], matches, equals, schema } }: Case,
  printed: string,
): string[] {
  const output = printed.trim()
  const json = asJson(output)
  const isEqual =
    equals === output || (json !== undefined && canonicalize(json) === canonicalize(equals ?? null))
  const fault =
    schema === undefined ? undefined : json === undefined ? 'it is not JSON' : compileSchema(schema)(json)
  return [
    ...[contains].flat().flatMap((text) => (output.includes(text) ? [] : `lacks ${quote(text)}`)),
    ...[excludes].flat().flatMap((text) => (output.includes(text) ? `holds ${quote(text)}` : [])),
    ...(matches === undefined || patternOf(matches)(output) === undefined
      ? []
      : [`does not match ${quote(matches)}`]),
    ...(equals === undefined || isEqual
      ? []
      : [`is not ${quote(typeof equals === 'string' ? equals : JSON.stringify(equals))}`]),
    ...(fault === undefined ? [] : [`does not meet the schema: ${fault}`]),
  ]
}
