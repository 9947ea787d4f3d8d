import { TENANTS } from '../../did/place.ts'
import { Refusal } from '../../did/refusal.ts'
import type { Page, PageRequest } from '../core/public-app.ts'
import { DESCRIPTION_PATH } from '../identity/index.ts'
import type { Host } from './host.ts'
import { pageKey } from './tenant.ts'

const HOSTED = new RegExp(`^(/${TENANTS}/[0-9a-f]+)(/.*)?$`)

/** A tenant's page. Like all public documents it goes out as JSON that no browser may take for anything else. */
export function findHostedPage(host: Host, request: PageRequest): Page | undefined {
  const [, place, rest = '/'] = HOSTED.exec(request.path) ?? []
  if (place === undefined) return undefined
  const { self, store } = host.core
  // After the hub has moved, one root may have a place under each of its URLs.
  const found = [self.url, ...self.formerUrls].flatMap((hub) => host.admitted(hub + place) ?? [])
  const tenant = found.find(({ url }) => new URL(url).host === request.host) ?? found[0]
  const path = rest === '/' ? DESCRIPTION_PATH : rest
  if (tenant === undefined) return undefined
  if (tenant.pages[path] === undefined) {
    if (!tenant.head?.isEnded || path.endsWith('/did.json')) return undefined
    return () => Promise.reject(new Refusal('gone', `${tenant.did} has been deactivated`))
  }
  return async () => {
    const text = await store.get(pageKey(tenant.url, path))
    if (text === undefined) throw new Refusal('unavailable', 'the page has just been removed')
    return text
  }
}
