import { z } from 'zod'
import { placeIdOf, placeIdsIn, TENANTS } from '../did/place.ts'
import { readPublicKey } from '../did/public-key.ts'
import { Shown } from './credential-rule.ts'
import { AnyObject } from './shape.ts'

export const HUB_PROFILE = 'anpnode.hub.v1'
export const APPLY = 'anpnode.hub.apply'
export const PUBLISH = 'anpnode.hub.publish'

const MAX_FORMER = 32
export const MAX_PAGES = 256

/** A place follows from the root key that first took it, so nobody can take another's. */
export function tenantUrl(hub: string, rootKey: string): string {
  const { fingerprint } = readPublicKey({ type: 'Multikey', publicKeyMultibase: rootKey })
  return `${hub}/${TENANTS}/${placeIdOf(fingerprint)}`
}

/** The hub and the id, if this is the URL of a tenant. */
export function placeAt(url: string | undefined): { hub: string; id: string } | undefined {
  const [id] = placeIdsIn(url ?? '')
  const tail = `/${TENANTS}/${id}`
  return id !== undefined && url?.endsWith(tail) ? { hub: url.slice(0, -tail.length), id } : undefined
}

/** Who a tenant is: its present document, and the last ones of its earlier DIDs, oldest first. */
const Claim = z.object({
  url: z.string().max(2048),
  document: AnyObject,
  former: z.array(AnyObject).max(MAX_FORMER).default([]),
})
export type Claim = z.output<typeof Claim>

export const Application = Claim.extend({ credentials: Shown, invitation: z.string().max(512).optional() })

/** `path` lies under the tenant's URL. */
export const Publication = Claim.extend({
  pages: z
    .array(z.object({ path: z.string().max(200), content: AnyObject }))
    .max(MAX_PAGES)
    .default([]),
})

/** The digest of each page that the hub now serves, by its path. */
export const Holding = z.object({ pages: z.record(z.string(), z.string()) })
