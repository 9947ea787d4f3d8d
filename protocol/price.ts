import { z } from 'zod'

/** The price of a free offer, which has no currency. */
export const FREE = '0'

const PRICE = /^(0|[1-9]\d{0,17})(?:\.(\d{1,18}))? ([A-Z][A-Z0-9]{2,11})$/

/** A price as statements hold it. */
export const Price = z
  .string()
  .refine(
    (text) => text === FREE || PRICE.test(text),
    'must be a price: 0, or as in "0.05 USD", with at most 18 digits each side of the point and 3 to 12 characters of currency',
  )

/** A price as people type it. */
export const TypedPrice = z
  .string({ error: 'must be a string such as "0.05 USD"' })
  .transform((text) => text.trim().toUpperCase().replace(/\s+/, ' '))
  .transform((text) => (/^(FREE|0(\.0+)?( [A-Z]\w+)?)$/.test(text) ? FREE : text))
  .refine((text) => Price.safeParse(text).success, 'must be an amount and a currency, such as "0.05 USD"')

const PLACES = 18

/** An amount in units of 10^-18, so that sums are exact. What is free has no currency. */
export function readPrice(price: string): { units: bigint; currency: string | undefined } {
  const [, whole = '0', fraction = '', currency] = PRICE.exec(price) ?? []
  return { units: BigInt(whole + fraction.padEnd(PLACES, '0')), currency }
}

/** Units as a decimal with at least two places, and no more than it needs. It may be negative. */
export function formatUnits(units: bigint): string {
  const digits = String(units < 0n ? -units : units).padStart(PLACES + 1, '0')
  const fraction = digits.slice(-PLACES).replace(/0+$/, '').padEnd(2, '0')
  return `${units < 0n ? '-' : ''}${digits.slice(0, -PLACES)}.${fraction}`
}

/** Whether `price` is within `limit`. Currencies are never converted, and no limit allows only what is free. */
export function isWithin(price: string, limit: string = FREE): boolean {
  if (price === FREE) return true
  const asked = readPrice(price)
  const allowed = readPrice(limit)
  return asked.currency !== undefined && asked.currency === allowed.currency && asked.units <= allowed.units
}
