import type { Json } from '../../did/json.ts'
import { parseTime, timestamp } from '../../did/time.ts'

const YEAR_FIRST =
  /^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ]+(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?)? ?(?:Z|UTC|GMT|([+-]\d\d):?(\d\d)?)?$/i
const WITH_MONTH = /^(?:[a-z]{3,9},? )?(?:\d\d?[ -][a-z]{3,9}|[a-z]{3,9}\.? \d\d?),?[ -]\d{4}\b/i
const LAST_MS = 253_402_300_799_999

function fromEpoch(count: number): string | undefined {
  // Below this, milliseconds would be before 1973, and above it, seconds after the year 5000.
  const ms = count < 1e11 ? count * 1000 : count
  return count >= 1e8 && ms <= LAST_MS ? timestamp(Math.round(ms)) : undefined
}

/** As RFC 3339. A time with no zone is UTC. One such as 01/02/2026, which could be two days, is not guessed at. */
export function readTime(value: Json): string | undefined {
  if (typeof value === 'number') return fromEpoch(value)
  if (typeof value !== 'string') return undefined
  if (parseTime(value) !== undefined) return value
  const text = value
    .trim()
    .replace(
      /^((?:19|20)\d\d)(\d\d)(\d\d)(?:T(\d\d)(\d\d)(\d\d))?(?=Z?$)/,
      (_all, y, m, d, h = '00', min = '00', s = '00') => `${y}-${m}-${d}T${h}:${min}:${s}`,
    )
    .replace(/^(\d\d?)[-/.](\d\d?)[-/.](\d{4})/, (all, a: string, b: string, y: string) =>
      Number(a) > 12 || Number(a) === Number(b) ? `${y}-${b}-${a}` : Number(b) > 12 ? `${y}-${a}-${b}` : all,
    )
  if (/^\d{9,13}(\.\d+)?$/.test(text)) return fromEpoch(Number(text))
  const [
    ,
    year,
    month = '',
    day = '',
    hour = '0',
    minute = '00',
    second = '00',
    fraction,
    zone,
    zoneMinutes = '00',
  ] = YEAR_FIRST.exec(text) ?? []
  if (year !== undefined) {
    const [mm, dd, hh] = [month, day, hour].map((part) => part.padStart(2, '0'))
    const time = `${year}-${mm}-${dd}T${hh}:${minute}:${second}${fraction ? `.${fraction}` : ''}${zone ? `${zone}:${zoneMinutes}` : 'Z'}`
    return parseTime(time) === undefined ? undefined : time
  }
  if (!WITH_MONTH.test(text)) return undefined
  const ms = Date.parse(
    /(GMT|UTC|Z|\b[ECMP][SD]T|[+-]\d\d:?\d\d)( \(.*\))?$/.test(text.replace(WITH_MONTH, ''))
      ? text
      : `${text} UTC`,
  )
  return Number.isNaN(ms) ? undefined : timestamp(ms)
}
