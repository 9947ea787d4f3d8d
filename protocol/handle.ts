// ANP's handles (WNS): alice.example.com is the DID that example.com gives for alice.
import { z } from 'zod'
import { Did } from './shape.ts'

export const HANDLE_SCHEME = 'wba://'
export const HANDLE_SERVICE = 'ANPHandleService'
export const HANDLE_PATH = '/.well-known/handle/'

export interface Handle {
  text: string
  domain: string
  /** Where it is resolved. */
  url: string
}

const LABEL = '[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?'
// The last label begins with a letter, so that no address is taken for a domain.
const HANDLE = new RegExp(`^(?![^.]*--)(${LABEL})\\.((?:${LABEL}\\.)+(?=[a-z])${LABEL})$`)
const MAX_LENGTH = 253

export function readHandle(typed: string): Handle | undefined {
  if (typed.length > MAX_LENGTH || /[^!-~]/.test(typed)) return undefined
  const [text, label, domain] = HANDLE.exec(typed.toLowerCase()) ?? []
  if (text === undefined || domain === undefined) return undefined
  return { text, domain, url: `https://${domain}${HANDLE_PATH}${label}` }
}

/** The handle of a wba:// address. */
export function handleAt(address: string): Handle | undefined {
  return address.startsWith(HANDLE_SCHEME) ? readHandle(address.slice(HANDLE_SCHEME.length)) : undefined
}

export const Binding = z.object({
  handle: z.string(),
  did: Did,
  status: z.enum(['active', 'suspended', 'revoked']),
})
