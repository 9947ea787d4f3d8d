import { z } from 'zod'
import { isDid } from '../did/did.ts'
import { isObject, type Json, type JsonObject } from '../did/json.ts'
import { Refusal, type RefusalCode } from '../did/refusal.ts'
import { parseTime } from '../did/time.ts'

// These two pass the value through untouched: a copy could lose a `__proto__` member that was signed.
export const AnyJson = z.custom<Json>((value) => value !== undefined, 'is required')
export const AnyObject = z.custom<JsonObject>(isObject, 'must be an object').meta({ type: 'object' })

export const Did = z.string().refine(isDid, 'must be a DID, of at most 512 characters')
export const Digest = z
  .string()
  .regex(/^sha-256:[\w-]{43}$/, 'must be sha-256: and 43 characters of base64url')
export const Decimal = z
  .string()
  .regex(/^(?:0|[1-9]\d{0,14})$/, 'must be a whole number in a string, of at most 15 digits')
export const Time = z
  .string()
  .refine(
    (text) => parseTime(text) !== undefined,
    'must be an RFC 3339 time, with at most 9 digits after the seconds',
  )
export const Name = z
  .string()
  .regex(
    /^[A-Za-z0-9][\w.-]{0,63}$/,
    'must be 1 to 64 letters, digits and . _ -, starting with a letter or digit',
  )

// Our own schemas only, compiled at first use. A stranger's never becomes code: see ./schema.
const compiled = new WeakMap<z.ZodType, z.ZodType>()

/** The parsed value, or a refusal that names the first field at fault. */
export function readShape<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  what: string,
  code: RefusalCode = 'invalid_input',
): z.output<Schema> {
  if (!compiled.has(schema)) compiled.set(schema, z.compile(schema))
  const result = (compiled.get(schema) as Schema).safeParse(value)
  if (result.success) return result.data
  const [issue] = result.error.issues
  const field = issue?.path.map(String).join('.')
  const reason = issue?.message.replace(/^Invalid input: /, '').slice(0, 300) ?? ''
  const joint = /^(must|is) /.test(reason) ? ' ' : ': '
  throw new Refusal(code, field ? `in ${what}, ${field}${joint}${reason}` : `${what}${joint}${reason}`)
}
