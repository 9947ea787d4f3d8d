import fc from 'fast-check'
import { expect, test } from 'vitest'
import { formatDuration, formatSize, parseDuration, parseSize } from '../../config/units.ts'

test.each([
  ['500ms', 500],
  ['30s', 30_000],
  [' 10 m ', 600_000],
  ['1.5h', 5_400_000],
  ['1.001s', 1001],
  ['7d', 604_800_000],
  ['0s', 0],
])('%j is %i ms', (text, ms) => {
  expect(parseDuration(text)).toBe(ms)
})

test.each(['', '30', 's', '-1s', '1e3s', '1h30m', '1M', '1constructor', '3651d'])(
  '%j is not a duration',
  (text) => {
    expect(parseDuration(text)).toBeUndefined()
  },
)

test.each([
  ['4096', 4096],
  [' 4096 ', 4096],
  ['512KiB', 524_288],
  ['1.5 MiB', 1_572_864],
  ['2GB', 2e9],
  ['1TiB', 2 ** 40],
])('%j is %i bytes', (text, bytes) => {
  expect(parseSize(text)).toBe(bytes)
})

test.each(['', 'MiB', '-1', '1.5', '1Mb', '1M', '1toString', '8192TiB'])('%j is not a size', (text) => {
  expect(parseSize(text)).toBeUndefined()
})

test('amounts are written in the largest unit that is exact, and read back the same', () => {
  expect([0, 1500, 90_000, 7_200_000].map(formatDuration)).toEqual(['0ms', '1500ms', '90s', '2h'])
  expect([0, 1000, 1_572_864, 2 ** 30].map(formatSize)).toEqual(['0B', '1000B', '1536KiB', '1GiB'])
  fc.assert(
    fc.property(fc.nat(3650), fc.constantFrom(1, 1000, 1024, 60_000, 2 ** 20, 86_400_000), (count, unit) => {
      expect(parseDuration(formatDuration(count * unit))).toBe(count * unit)
      expect(parseSize(formatSize(count * unit))).toBe(count * unit)
    }),
    { seed: 4 },
  )
})
