import type { Settings } from '../../../config/settings.ts'
import type { DidDocument } from '../../../did/document.ts'
import { resolveDid } from '../../../did/resolve.ts'
import type { Egress } from './egress.ts'
import { fetchSmallJson, withLocalHttp } from './fetch-json.ts'

/** One look-up through the egress guard, with no cache. */
export function fetchDocument(did: string, egress: Egress, settings: Settings): Promise<DidDocument> {
  return resolveDid(did, (url) => fetchSmallJson(withLocalHttp(egress), { url }, settings))
}
