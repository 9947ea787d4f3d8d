const DURATION_UNITS: Record<string, number> = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 }
const SIZE_UNITS: Record<string, number> = { TiB: 2 ** 40, GiB: 2 ** 30, MiB: 2 ** 20, KiB: 2 ** 10, B: 1 }
const DECIMAL_SIZE_UNITS: Record<string, number> = { TB: 1e12, GB: 1e9, MB: 1e6, kB: 1e3, KB: 1e3 }
// Ten years: far enough for any deadline, and near enough that the date stays well-formed.
const MAX_DURATION_MS = 3650 * 86_400_000

function parse(text: string, units: Record<string, number>): number | undefined {
  const [, amount, unit = ''] = /^(\d{1,15}(?:\.\d{1,3})?) ?([A-Za-z]+)$/.exec(text.trim()) ?? []
  if (!Object.hasOwn(units, unit)) return undefined
  const value = Math.round(Number(amount) * (units[unit] as number))
  return Number.isSafeInteger(value) ? value : undefined
}

function format(amount: number, units: Record<string, number>): string {
  const [unit, size] = Object.entries(units).find(([, size]) => amount >= size && amount % size === 0) ?? []
  return size === undefined ? `0${Object.keys(units).at(-1)}` : `${amount / size}${unit}`
}

/** Milliseconds of `500ms`, `30s`, `10m`, `2h` or `7d`. */
export function parseDuration(text: string): number | undefined {
  const ms = parse(text, DURATION_UNITS)
  return ms !== undefined && ms <= MAX_DURATION_MS ? ms : undefined
}

export function formatDuration(ms: number): string {
  return format(ms, DURATION_UNITS)
}

/** Bytes of `512KiB`, `1 MiB`, `2GB` or a bare number. */
export function parseSize(text: string): number | undefined {
  return parse(text.trim().replace(/^\d+$/, '$&B'), { ...SIZE_UNITS, ...DECIMAL_SIZE_UNITS })
}

export function formatSize(bytes: number): string {
  return format(bytes, SIZE_UNITS)
}
