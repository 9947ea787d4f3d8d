const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)$/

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
  const ms = typeof text === 'string' && RFC_3339.test(text) ? Date.parse(text) : Number.NaN
  return Number.isNaN(ms) ? undefined : ms
}
