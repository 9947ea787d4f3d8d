import { z } from 'zod'
import { type Json, type JsonObject, valueAt } from '../did/json.ts'
import { quote, Refusal } from '../did/refusal.ts'
import { AnyJson, Did } from './shape.ts'

export const TRUST_PROFILE = 'anpnode.trust.v1'

const PREFIX = 'credential:'
export const SET_PREFIX = 'set:'
const NO_STATUS = 'allow-no-status'

/** How many credentials one request or one statement of terms may carry. */
export const MAX_SHOWN = 16
export const MAX_ASKS = 32
export const MAX_ISSUERS = 256
const MAX_CONDITIONS = 16

export const CredentialType = z
  .string()
  .regex(/^[A-Za-z][\w.:/#-]{0,199}$/, 'must be a name such as AuditedSupplier, with no spaces')

const Condition = z.object({
  /** Dots lead into nested objects. */
  claim: z.string().regex(/^[\p{L}\p{N}_.:/#-]{1,200}$/u),
  is: z.enum(['=', '!=', '>=', '<=', '>', '<']),
  value: z.string().max(500),
})
export type Condition = z.output<typeof Condition>

/** What a verifier tells a holder that it would accept. */
export const Ask = z.object({
  type: CredentialType,
  issuers: z.array(Did).max(MAX_ISSUERS),
  conditions: z.array(Condition).max(MAX_CONDITIONS).default([]),
})
export type Ask = z.output<typeof Ask>

export const Asks = z.array(Ask).max(MAX_ASKS)

/** The credentials in a request or in terms. The signature on that binds them to their holder. */
export const Shown = z.array(AnyJson).max(MAX_SHOWN).optional()

/** `credential:<Type>@<issuer>[,<claim><comparison><value>]…[,allow-no-status]` */
export interface CredentialRule {
  type: string
  /** Once stored, a DID or `set:<name>`. */
  issuer: string
  conditions: Condition[]
  allowsNoStatus: boolean
}

export const isCredentialRule = (rule: string): boolean => rule.startsWith(PREFIX)

const HEAD = /^credential:([^@,]*)@([^,\s]+)\s*/
// No space can be matched in two ways, or a rule made of spaces would take seconds to refuse.
const CLAUSE =
  /,\s*(?:([^\s,=!<>"]+)\s*(!=|>=|<=|=|>|<)\s*("(?:[^"\\]|\\.)*"|[^\s,"=<>](?:[^,"]*[^\s,"])?)|allow-no-status)\s*(?=,|$)/y
const NUMBER = /^-?\d{1,15}(?:\.\d{1,15})?$/

export function parseCredentialRule(text: string): CredentialRule {
  const refuse = (reason: string): Refusal =>
    new Refusal('invalid_input', `${quote(text, 300)} is not a credential rule: ${reason}`, {
      hint: `Write credential:Type@ISSUER, then any of ,claim=value ,claim>=number and ,${NO_STATUS}. Quote it for the shell.`,
    })
  const [head, type = '', issuer = ''] = HEAD.exec(text) ?? []
  if (head === undefined) throw refuse('it must name a type and, after @, an issuer')
  if (!CredentialType.safeParse(type).success) throw refuse('its type must be a name with no spaces')
  const rule: CredentialRule = { type, issuer, conditions: [], allowsNoStatus: false }
  for (let at = head.length; at < text.length; at = CLAUSE.lastIndex) {
    CLAUSE.lastIndex = at
    const [clause, claim, is, written] = CLAUSE.exec(text) ?? []
    if (clause === undefined) throw refuse(`${quote(text.slice(at))} cannot be read`)
    if (written === undefined) {
      rule.allowsNoStatus = true
      continue
    }
    const condition = Condition.safeParse({ claim, is, value: unquoted(written) }).data
    if (condition === undefined) throw refuse(`${quote(clause)} cannot be read`)
    if (!['=', '!='].includes(condition.is) && !NUMBER.test(condition.value))
      throw refuse(`${is} needs a number`)
    if (rule.conditions.push(condition) > MAX_CONDITIONS)
      throw refuse(`it has over ${MAX_CONDITIONS} conditions`)
  }
  return rule
}

function unquoted(written: string): unknown {
  try {
    return written.startsWith('"') ? JSON.parse(written) : written
  } catch {
    return undefined
  }
}

export function formatCondition({ claim, is, value }: Condition): string {
  return claim + is + (/^[\w.:/@+-]+$/.test(value) ? value : JSON.stringify(value))
}

export function formatCredentialRule({ type, issuer, conditions, allowsNoStatus }: CredentialRule): string {
  return [
    `${PREFIX}${type}@${issuer}`,
    ...conditions.map(formatCondition),
    ...(allowsNoStatus ? [NO_STATUS] : []),
  ].join(',')
}

const MAX_NAMED = 3

/** For a refusal: which credential, from whom. */
export function describeAsk({ type, issuers, conditions }: Ask): string {
  const more = issuers.length > MAX_NAMED ? ` or ${issuers.length - MAX_NAMED} others` : ''
  const from = issuers.slice(0, MAX_NAMED).join(' or ') + more || 'an empty set of issuers'
  const having = conditions.length === 0 ? '' : ` with ${conditions.map(formatCondition).join(' and ')}`
  return `a credential of type ${type}${having} from ${from}`
}

const ORDERS: Record<Exclude<Condition['is'], '=' | '!='>, (number: number, bound: number) => boolean> = {
  '>=': (number, bound) => number >= bound,
  '<=': (number, bound) => number <= bound,
  '>': (number, bound) => number > bound,
  '<': (number, bound) => number < bound,
}

const numberOf = (value: Json | undefined): number =>
  typeof value === 'number' || (typeof value === 'string' && NUMBER.test(value)) ? Number(value) : Number.NaN

/** A claim that is missing, or is an object, meets no condition. A list meets `=` if any member does. */
export function meets(claims: JsonObject, { claim, is, value }: Condition): boolean {
  const found = Object.hasOwn(claims, claim) ? claims[claim] : valueAt(claims, claim)
  const members = Array.isArray(found) ? found : [found]
  const plain = members.flatMap((one) => (one === undefined || typeof one === 'object' ? [] : [one]))
  const bound = numberOf(value)
  const isEqual = plain.some((one) => one === bound || String(one) === value)
  if (is === '=') return isEqual
  if (plain.length === 0 || plain.length < members.length) return false
  if (is === '!=') return !isEqual
  return plain.every((one) => ORDERS[is](numberOf(one), bound))
}
