import { expect, test } from 'vitest'
import { parseTime, timestamp, wholeSeconds } from '../../did/time.ts'

test('times are written in UTC and read in any zone', () => {
  const ms = Date.UTC(2028, 1, 29, 23, 59, 59, 999)

  expect([timestamp(ms), timestamp(0)]).toEqual(['2028-02-29T23:59:59.999Z', '1970-01-01T00:00:00.000Z'])
  expect(wholeSeconds(ms)).toBe('2028-02-29T23:59:59Z')
  expect(parseTime('2028-02-29T23:59:59.999999999Z')).toBe(ms)
  expect(parseTime('2028-03-01T05:29:59.999+05:30')).toBe(ms)
})

test('a timestamp is what Date writes, across minutes and years', () => {
  for (let ms = -70_000; ms < 4e12; ms += ms < 130_000 ? 997 : 7_777_777_777) {
    expect(timestamp(ms)).toBe(new Date(ms).toISOString())
  }
})

test.each([
  1788220800,
  '2026-09-01',
  '2026-09-01T00:00:00',
  '2026-13-01T00:00:00Z',
  '2026-02-29T00:00:00Z',
  '2026-04-31T00:00:00+02:00',
  '2026-09-01T24:00:00Z',
  '2026-09-01T00:00:00+24:00',
])('%j is not a time', (text) => {
  expect(parseTime(text)).toBeUndefined()
})
