import { parseHostedDid } from '../../../did/did.ts'
import { FREE, readPrice } from '../../../protocol/price.ts'
import { ANYONE } from '../../../protocol/rules.ts'
import { foldTag } from './subject.ts'

// The keys under which offers are shelved. The first character says of what kind each is, and none has a line break.

export const EVERY = '*'
export const wordKey = (stem: string, strength: number): string => strength + stem
export const capabilityKey = (id: string): string => `c${JSON.stringify(id)}`
export const tagKey = (tag: string): string => `t${JSON.stringify(foldTag(tag))}`
export const claimKey = (type: string, issuer: string): string => `v${JSON.stringify(type)}${issuer}`

/** The end of a DID is short, and nearly its own. */
const didKey = (did: string): string => `a${did.slice(-12)}`
const hostKey = (place: string): string => `h${place.split(/[:/]/)[0]}`

export function agentKeys(did: string): string[] {
  const host = parseHostedDid(did)?.host
  return host === undefined ? [didKey(did)] : [didKey(did), hostKey(host)]
}

/** It holds all whom the rule names, and maybe others. */
export function ruleKey(rule: string): string {
  if (rule === ANYONE) return EVERY
  return rule.startsWith('domain:') ? hostKey(rule.slice('domain:'.length)) : didKey(rule)
}

export const FREE_KEY = 'f'
export const isPriceKey = (key: string): boolean => key.startsWith('p')

/**
 * Prices are shelved in bands that end at one significant digit, as most limits do: above 0.04 up to 0.05. The
 * keys of one currency sort as their prices.
 */
export function priceKey(price: string): string {
  if (price === FREE) return FREE_KEY
  const { units, currency } = readPrice(price)
  const digits = String(units > 0n ? units - 1n : 0n)
  return `p${currency} ${String(digits.length).padStart(2, '0')}${digits[0]}`
}

export const currencyOf = (key: string): string => key.slice(1, -4)
