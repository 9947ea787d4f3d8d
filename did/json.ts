import { messageOf, quote, Refusal } from './refusal.ts'

export type Json = null | boolean | number | string | Json[] | JsonObject
export type JsonObject = { [key: string]: Json }

const DEFAULT_MAX_DEPTH = 64

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

const utf8 = new TextDecoder('utf-8', { fatal: true })

export function decodeJson(bytes: Uint8Array): string {
  try {
    return utf8.decode(bytes)
  } catch {
    throw new Refusal('invalid_json', 'not valid JSON: it is not UTF-8')
  }
}

/**
 * Reads I-JSON (RFC 7493). `JSON.parse` alone keeps the last of two equal keys, rounds numbers and lets
 * lone surrogates through, so two readers of one signed text could see different things.
 */
export function parseJson(source: Uint8Array | string, maxDepth: number = DEFAULT_MAX_DEPTH): Json {
  try {
    const text = typeof source === 'string' ? source : decodeJson(source)
    const members = inspect(text, maxDepth)
    const value = JSON.parse(text) as Json
    // A repeated key is a member of the text that the value lacks.
    if (countMembers(value) !== members) throw duplicateIn(text)
    return value
  } catch (error) {
    if (error instanceof Refusal) throw error
    throw new Refusal('invalid_json', `not valid JSON: ${messageOf(error).toWellFormed()}`)
  }
}

const NUMBER = /-?(\d+)(?:\.(\d+))?(?:[eE]([+-]?\d+))?/y
const [QUOTE, COLON, ZERO, NINE, BACKSLASH] = [0x22, 0x3a, 0x30, 0x39, 0x5c]
// A square bracket differs from its brace in this one bit.
const [BRACE_BIT, OPEN_BRACE, CLOSE_BRACE] = [0x20, 0x7b, 0x7d]

/**
 * One pass over the tokens, which returns the number of members of all objects. Grammar is left to `JSON.parse`,
 * which runs only on what is shallow enough.
 */
function inspect(text: string, maxDepth: number): number {
  let [depth, members] = [0, 0]
  // In most texts no value can hold a lone surrogate, so their strings need only be stepped over.
  const mayHaveSurrogates = text.includes('\\u') || !text.isWellFormed()
  for (let at = 0; at < text.length; at++) {
    const char = text.charCodeAt(at)
    if (char === QUOTE) {
      const end = closingQuote(text, at)
      if (end < 0) break
      if (mayHaveSurrogates && !readString(text, at, end).isWellFormed()) throw loneSurrogate()
      at = end
    } else if (char === COLON) members++
    else if (char >= ZERO && char <= NINE) {
      NUMBER.lastIndex = at
      const number = NUMBER.exec(text) as RegExpExecArray
      checkExact(number)
      at += number[0].length - 1
    } else if ((char | BRACE_BIT) === CLOSE_BRACE) depth--
    else if ((char | BRACE_BIT) === OPEN_BRACE && ++depth > maxDepth) throw tooDeep(maxDepth)
  }
  return members
}

function countMembers(value: Json): number {
  if (typeof value !== 'object' || value === null) return 0
  const isList = Array.isArray(value)
  const members = isList ? value : Object.values(value)
  let count = isList ? 0 : members.length
  for (const member of members) if (typeof member === 'object') count += countMembers(member)
  return count
}

/** Finds the key, in a text that is known to be JSON and to repeat one. */
function duplicateIn(text: string): Refusal {
  const open: Set<string>[] = []
  let key = ''
  for (let at = 0; at < text.length; at++) {
    const keys = open.at(-1)
    if (text[at] === '"') key = readString(text, at, (at = closingQuote(text, at)))
    else if (text[at] === '{') open.push(new Set())
    else if (text[at] === '}') open.pop()
    else if (text[at] === ':' && keys?.size === keys?.add(key).size) break
  }
  return new Refusal('duplicate_key', `the key ${quote(key)} appears twice in one object; keep one`)
}

function readString(text: string, opening: number, closing: number): string {
  const raw = text.slice(opening + 1, closing)
  return raw.includes('\\') ? (JSON.parse(text.slice(opening, closing + 1)) as string) : raw
}

function closingQuote(text: string, opening: number): number {
  for (let end = text.indexOf('"', opening + 1); end >= 0; end = text.indexOf('"', end + 1)) {
    let slashes = 0
    while (text.charCodeAt(end - 1 - slashes) === BACKSLASH) slashes++
    if (slashes % 2 === 0) return end
  }
  return -1
}

/** A number is exact if it has the same decimal value after being read and written again. */
function checkExact(number: RegExpExecArray): void {
  const written = String(Number(number[0]))
  if (written === number[0]) return
  NUMBER.lastIndex = 0
  const again = NUMBER.exec(written)
  if (again !== null && decimalValue(again) === decimalValue(number)) return
  throw new Refusal(
    'inexact_number',
    `the number ${quote(number[0], 40)} would be rounded to ${written}; send it as a string`,
  )
}

function decimalValue([, whole = '', fraction = '', exponent = '0']: RegExpExecArray): string {
  const digits = whole + fraction
  let first = 0
  let last = digits.length
  while (first < last && digits[first] === '0') first++
  while (first < last && digits[last - 1] === '0') last--
  return first === last ? '0' : `${digits.slice(first, last)}e${Number(exponent) + whole.length - first}`
}

function tooDeep(maxDepth: number): Refusal {
  return new Refusal('too_deep', `JSON is nested more than ${maxDepth} deep (limits.depth); flatten it`)
}

function loneSurrogate(): Refusal {
  return new Refusal('invalid_json', 'a string holds half of a surrogate pair, which is not Unicode text')
}

// Far above any setting: this bound only turns a cyclic value into a refusal.
const CYCLE_DEPTH = 1000

/**
 * The canonical text of a value (RFC 8785). Members that are `undefined` are left out; whatever else JSON
 * would silently change (NaN, a Date, a lone surrogate) is refused.
 */
export function canonicalize(value: unknown, maxDepth: number = CYCLE_DEPTH): string {
  return write(value, maxDepth, 0)
}

function write(value: unknown, maxDepth: number, depth: number): string {
  if (typeof value === 'string') return writeString(value)
  if (value === null || typeof value === 'boolean') return String(value)
  if (typeof value === 'number' || typeof value === 'bigint') {
    if (Number.isFinite(value)) return String(value)
    throw new Refusal('inexact_number', `JSON cannot carry the number ${value}; send it as a string`)
  }
  if (typeof value !== 'object') throw new Refusal('invalid_json', `JSON cannot carry ${typeof value}`)
  if (depth >= maxDepth) throw tooDeep(maxDepth)
  let text = ''
  if (Array.isArray(value)) {
    for (const item of value) text += `${text && ','}${write(item, maxDepth, depth + 1)}`
    return `[${text}]`
  }
  const prototype: unknown = Object.getPrototypeOf(value)
  if (prototype !== Object.prototype && prototype !== null) {
    throw new Refusal('invalid_json', `JSON cannot carry a ${value.constructor.name}; use plain values`)
  }
  for (const key of sortedKeys(value)) {
    const member = (value as Record<string, unknown>)[key]
    if (member !== undefined) text += (text && ',') + writeKey(key) + write(member, maxDepth, depth + 1)
  }
  return `{${text}}`
}

const FEW_KEYS = 24

/** `sort` takes longer to set itself up than insertion takes for a few keys. Both compare UTF-16 code units. */
function sortedKeys(value: object): string[] {
  const keys = Object.keys(value)
  if (keys.length > FEW_KEYS) return keys.sort()
  for (let next = 1; next < keys.length; next++) {
    const key = keys[next] as string
    let at = next
    for (; at > 0 && (keys[at - 1] as string) > key; at--) keys[at] = keys[at - 1] as string
    keys[at] = key
  }
  return keys
}

const [MAX_KNOWN_KEYS, MAX_KNOWN_KEY_LENGTH] = [1000, 32]
const knownKeys = new Map<string, string>()

function writeKey(key: string): string {
  let text = knownKeys.get(key)
  if (text !== undefined) return text
  text = `${writeString(key)}:`
  if (knownKeys.size >= MAX_KNOWN_KEYS) knownKeys.clear()
  if (key.length <= MAX_KNOWN_KEY_LENGTH) knownKeys.set(key, text)
  return text
}

// Most strings need no escape, and testing for that is quicker than JSON.stringify.
const PLAIN = /^[ !#-[\]-\ud7ff]*$/

function writeString(value: string): string {
  if (PLAIN.test(value)) return `"${value}"`
  if (!value.isWellFormed()) throw loneSurrogate()
  return JSON.stringify(value)
}

/** What a dotted path leads to, through objects' own members. */
export function valueAt(value: Json | undefined, path: string): Json | undefined {
  for (const name of path.split('.'))
    value = isObject(value) && Object.hasOwn(value, name) ? value[name] : undefined
  return value
}

/** The data model lets one value stand for a list of one. */
export function many(value: Json | undefined): Json[] {
  if (value === undefined) return []
  return Array.isArray(value) ? value : [value]
}

export const objectOf = (value: Json | undefined): JsonObject => (isObject(value) ? value : {})

export const listOf = (value: Json | undefined): Json[] => (Array.isArray(value) ? value : [])
