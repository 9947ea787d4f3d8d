import { z } from 'zod'

/** The price of a free offer, which has no currency. */
export const FREE = '0'

const PRICE = /^(0|[1-9]\d{0,17})(?:\.(\d{1,18}))? ([A-Z][A-Z0-9]{2,11})$/

/** A price as statements hold it. */
export const Price = z.string().refine((text) => text === FREE || PRICE.test(text), 'must be a price')

/** A price as people type it. */
export const TypedPrice = z
  .string({ error: 'must be a string such as "0.05 USD"' })
  .transform((text) => text.trim().toUpperCase().replace(/\s+/, ' '))
  .transform((text) => (/^(FREE|0(\.0+)?( [A-Z]\w+)?)$/.test(text) ? FREE : text))
  .refine((text) => Price.safeParse(text).success, 'must be an amount and a currency, such as "0.05 USD"')

function read(price: string): { units: bigint; currency: string | undefined } {
  const [, whole = '0', fraction = '', currency] = PRICE.exec(price) ?? []
  return { units: BigInt(whole + fraction.padEnd(18, '0')), currency }
}

/** Whether `price` is within `limit`. Currencies are never converted, and no limit allows only what is free. */
export function isWithin(price: string, limit: string = FREE): boolean {
  if (price === FREE) return true
  const asked = read(price)
  const allowed = read(limit)
  return asked.currency !== undefined && asked.currency === allowed.currency && asked.units <= allowed.units
}
