const RFC_3339 = /^\d{4}-\d\d-\d\dT(?!24)\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)$/

const MINUTE_MS = 60_000
const MAX_MINUTES = 64
const minutes = new Map<number, string>()

/** RFC 3339 in UTC, to the millisecond. */
export function timestamp(ms: number): string {
  // Each task is stamped a dozen times, and formatting a date is slow enough to show in a profile.
  const minute = Math.floor(ms / MINUTE_MS)
  let prefix = minutes.get(minute)
  if (prefix === undefined) {
    if (minutes.size >= MAX_MINUTES) minutes.clear()
    prefix = new Date(minute * MINUTE_MS).toISOString().slice(0, -'00.000Z'.length)
    minutes.set(minute, prefix)
  }
  const digits = String((100_000 + ms - minute * MINUTE_MS) | 0)
  return `${prefix}${digits.slice(1, 3)}.${digits.slice(3)}Z`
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
