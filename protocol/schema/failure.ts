export type Key = string | number

/** Most failures are dropped by an `anyOf` or a `not`, so the sentence is only put together at the end. */
export type Failure = Expectation | { key: Key; inner: Failure }

export interface Expectation {
  /** Completes "must …". */
  must: string
  /** A property name that completes `must`. */
  name?: string
  /** Set when the keyword is one that tells the branches of a union apart. */
  by?: 'type' | 'value'
}

const MAX_NAME_LENGTH = 40
const MAX_POINTER_LENGTH = 300

export function sentenceOf(failure: Failure): string {
  const path: Key[] = []
  let last = failure
  for (; 'inner' in last; last = last.inner) path.push(last.key)
  const name = last.name === undefined ? '' : ` ${quoted(last.name)}`
  return `${pointerOf(path) || 'the value'} must ${last.must}${name}`
}

/** A JSON Pointer (RFC 6901) for people: long names and long paths are cut. */
export function pointerOf(path: Key[]): string {
  let pointer = ''
  for (const key of path.toReversed()) {
    if (pointer.length > MAX_POINTER_LENGTH) return `/…${pointer}`
    pointer = `/${printable(String(key)).replaceAll('~', '~0').replaceAll('/', '~1')}${pointer}`
  }
  return pointer
}

export function quoted(text: string, maxLength: number = MAX_NAME_LENGTH): string {
  return `"${printable(text, maxLength).replaceAll('"', '\\"')}"`
}

// Line breaks, terminal escapes, changes of direction, and the half of a pair that cutting may leave.
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu

export function printable(text: string, maxLength: number = MAX_NAME_LENGTH): string {
  const short = text.length > maxLength ? `${text.slice(0, maxLength)}…` : text
  return short.replace(UNPRINTABLE, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`)
}

export function counted(count: number, one: string, many = `${one}s`): string {
  return `${count} ${count === 1 ? one : many}`
}
