import { expect, test } from 'vitest'
import { FREE, isWithin, Price, TypedPrice } from '../../protocol/price.ts'

test.each([
  ['0.05 USD', '0.05 USD'],
  [' 12 \t eur ', '12 EUR'],
  ['3 credits', '3 CREDITS'],
  ['free', FREE],
  ['0', FREE],
  ['0.00 usd', FREE],
])('%j is typed for %j', (typed, price) => {
  expect(TypedPrice.parse(typed)).toBe(price)
})

test.each([
  0.05,
  '',
  '5',
  'USD',
  '$5',
  '-1 USD',
  '1e3 USD',
  '1,5 EUR',
  '.5 USD',
  '01 USD',
  `0.${'1'.repeat(19)} USD`,
])('%j is not a price', (typed) => {
  expect(TypedPrice.safeParse(typed).success).toBe(false)
  expect(Price.safeParse(typed).success).toBe(false)
})

test.each([
  [FREE, undefined, true],
  [FREE, '1 USD', true],
  ['0.01 USD', undefined, false],
  ['0.01 USD', FREE, false],
  ['0.50 USD', '0.5 USD', true],
  ['9 USD', '10 USD', true],
  ['0.1 USD', '0.09 USD', false],
  ['1 EUR', '100 USD', false],
  ['1.000000000000000001 USD', '1 USD', false],
  ['9007199254740993 USD', '9007199254740992 USD', false],
  ['nonsense', 'nonsense', false],
])('whether %s is within %s: %s', (price, limit, within) => {
  expect(isWithin(price, limit)).toBe(within)
})
