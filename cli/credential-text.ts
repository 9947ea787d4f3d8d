import { isObject, type Json, parseJson } from '../did/json.ts'
import { readText } from './arguments.ts'
import { CliError, toProblem, UsageError } from './errors.ts'
import { toJsonText } from './print.ts'

const JWT = /^eyJ[\w-]+\.[\w-]+\.[\w-]*$/

/** A credential or presentation from a file, standard input or the argument itself. */
export async function readSecured(argument: string): Promise<Json> {
  const isInline = JWT.test(argument) || /^(@|-$|\s*\{)/.test(argument)
  const text = (await readText(isInline ? argument : `@${argument}`, 'Check the path.')).trim()
  const name = isInline ? 'the input' : argument
  const hint = 'Give the file as its issuer wrote it: a JWT, or JSON with a proof.'
  // Mail and terminals break long lines, and a JWT holds no white space of its own.
  const joined = text.replace(/\s+/g, '')
  if (JWT.test(joined)) return joined
  if (!/^["{]/.test(text))
    throw new CliError(
      'credential_invalid',
      `${name} ${text ? 'is neither a JWT nor JSON' : 'is empty'}`,
      hint,
    )
  let json: Json
  try {
    json = parseJson(text)
  } catch (error) {
    throw new CliError('credential_invalid', `${name}: ${toProblem(error).message}`, hint)
  }
  // What --json printed holds it in a member.
  return isObject(json) && !('@context' in json) ? (json.credential ?? json.presentation ?? json) : json
}

export function securedText(secured: Json): string {
  return typeof secured === 'string' ? secured : toJsonText(secured, 2)
}

/** `K=V` is text, and `K:=V` is JSON. */
export function readClaims(given: string[]): Record<string, Json> {
  const claims = new Map<string, Json>()
  for (const claim of given) {
    const [, name, isJson, value = ''] = /^([^=]+?)(:?)=(.*)$/s.exec(claim) ?? []
    if (name === undefined)
      throw new UsageError(
        `--claim ${claim} has no name and value`,
        'Write --claim country=DE, or --claim level:=3 for JSON.',
      )
    if (claims.has(name))
      throw new UsageError(
        `the claim ${name} is given twice`,
        `For a list, write --claim '${name}:=["a","b"]'.`,
      )
    try {
      claims.set(name, isJson ? parseJson(value) : value)
    } catch (error) {
      throw new UsageError(
        `the claim ${name} is not JSON: ${toProblem(error).message}`,
        `For text, write ${name}=… with no colon.`,
      )
    }
  }
  return Object.fromEntries(claims)
}
