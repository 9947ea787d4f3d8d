const RFC_3339 = /^\d{4}-\d\d-\d\dT(?!24)\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)$/

let lastMs = Number.NaN
let lastText = ''

/** RFC 3339 in UTC, to the millisecond. */
export function timestamp(ms: number): string {
  // One commit stamps many entries with one time, and formatting it is slow enough to show in a profile.
  if (ms !== lastMs) {
    lastText = new Date(ms).toISOString()
    lastMs = ms
  }
  return lastText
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
