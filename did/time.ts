const RFC_3339 = /^\d{4}-\d\d-\d\dT(?!24)\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)$/

let lastSecond = Number.NaN
let lastPrefix = ''

/** RFC 3339 in UTC, to the millisecond. */
export function timestamp(ms: number): string {
  // A task is stamped a dozen times within a second, and formatting a date is slow enough to show in a profile.
  const second = Math.floor(ms / 1000)
  if (second !== lastSecond) {
    lastPrefix = new Date(second * 1000).toISOString().slice(0, -4)
    lastSecond = second
  }
  return `${lastPrefix}${String(Math.floor(ms) - second * 1000).padStart(3, '0')}Z`
}

/** RFC 3339 in UTC, to the second, as proofs are dated. */
export function wholeSeconds(ms: number): string {
  return `${timestamp(ms).slice(0, 19)}Z`
}

/** Milliseconds, or `undefined` for anything that is not RFC 3339 with a zone. */
export function parseTime(text: unknown): number | undefined {
  if (typeof text !== 'string' || !RFC_3339.test(text)) return undefined
  const ms = Date.parse(text)
  if (Number.isNaN(ms)) return undefined
  // Date.parse rolls 30 February over into March, where other readers of a signed time refuse it.
  const day = Number(text.slice(8, 10))
  return day <= 28 || new Date(text.slice(0, 10)).getUTCDate() === day ? ms : undefined
}
