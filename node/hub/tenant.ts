import { hashText } from '../../did/digest.ts'
import type { Json } from '../../did/json.ts'

/** What the hub knows of a page without reading it. */
export interface Held {
  digest: string
  bytes: number
  datedMs: number
}

/** One place at this hub. */
export interface Tenant {
  url: string
  /** As of its last application or publication. */
  did: string
  root: string
  names: string[]
  /** The DID under which it applied, if its own domain vouched for that. */
  applicant?: string | undefined
  /** The latest document published: no later one may be older. */
  head?: { did: string; digest: string; datedMs: number; isEnded: boolean } | undefined
  /** The keys that it calls with, as did:keys. */
  keys: string[]
  peerId?: string | undefined
  /** Whether its DID still lies here and is active, so that the relay is of use to it. */
  isResident: boolean
  pages: Record<string, Held>
  joinedAtMs: number
  /** To within `SEEN_EVERY_MS`. */
  seenAtMs: number
}

/** The credential by which a tenant was admitted. */
export interface Voucher {
  holder: string
  credential: Json
}

export const TENANT_PREFIX = 'tenant/'
/** Read and written by each admission, so that two at once cannot both take the last place. */
export const TENANT_COUNT = 'tenant-count'
export const SEEN_EVERY_MS = 86_400_000

export const pageKey = (url: string, path: string): string => `tenant-page/${hashText(url + path)}`
export const VOUCHER_PREFIX = 'tenant-shown/'
export const voucherKey = (url: string): string => VOUCHER_PREFIX + hashText(url)

export const storedBy = ({ pages }: Pick<Tenant, 'pages'>): number =>
  Object.values(pages).reduce((sum, { bytes }) => sum + bytes, 0)
