import { isDid } from '../did.ts'
import { isObject, type Json, type JsonObject, many } from '../json.ts'
import { quote, Refusal } from '../refusal.ts'
import { parseTime } from '../time.ts'

/** The last second of the year 9999, after which RFC 3339 has no spelling. */
const MAX_SECONDS = 253_402_300_799

export function malformed(reason: string): Refusal {
  return new Refusal('credential_invalid', reason)
}

/** Runs a reader, so that whatever it refuses has one code and says what was being read. */
export function reading<T>(noun: string, read: () => T): T {
  try {
    return read()
  } catch (error) {
    throw error instanceof Refusal ? malformed(`the ${noun} cannot be read: ${error.message}`) : error
  }
}

/** Someone else's value, for a message. */
export function shown(value: Json | undefined): string {
  if (value === undefined) return '(none)'
  return quote(typeof value === 'string' ? value : JSON.stringify(value), 200)
}

export function texts(name: string, value: Json | undefined): string[] {
  const items = many(value)
  if (!items.every((item) => typeof item === 'string')) throw malformed(`its ${name} is not text`)
  return items
}

/** A party is written as its id, or as an object with one. */
export function idOf(party: Json | undefined): Json | undefined {
  return isObject(party) ? party.id : party
}

/** The one value of a fact that may be stated in several places. Other readers may believe any of them. */
export function agreed(places: Record<string, Json | undefined>): string | undefined {
  let first: { name: string; value: string } | undefined
  for (const [name, value] of Object.entries(places)) {
    if (value === undefined) continue
    if (typeof value !== 'string' || value === '') throw malformed(`its ${name} is empty or is not text`)
    first ??= { name, value }
    if (value !== first.value) {
      throw malformed(`its ${first.name} is ${shown(first.value)} but its ${name} is ${shown(value)}`)
    }
  }
  return first?.value
}

export function didOf(name: string, value: string | undefined): string {
  if (!isDid(value)) throw malformed(`its ${name} ${shown(value)} is not a DID`)
  return value
}

export function dateMs(object: JsonObject, name: string): number | undefined {
  const value = object[name]
  const ms = parseTime(value)
  if (value !== undefined && ms === undefined) {
    throw malformed(`its ${name} ${shown(value)} is not a date and time with a zone`)
  }
  return ms
}

/** A JWT's NumericDate. Zero is a date like any other. */
export function secondsMs(claims: JsonObject, name: string): number | undefined {
  const value = claims[name]
  if (value === undefined) return undefined
  if (typeof value !== 'number' || value < 0 || value > MAX_SECONDS) {
    throw malformed(`its ${name} ${shown(value)} is not a time in seconds since 1970`)
  }
  return Math.floor(value * 1000)
}

export function toSeconds(ms: number): number {
  return Math.floor(ms / 1000)
}
