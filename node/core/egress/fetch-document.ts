import type { Settings } from '../../../config/settings.ts'
import type { DidDocument } from '../../../did/document.ts'
import { resolveDid } from '../../../did/resolve.ts'
import type { Egress } from './egress.ts'
import { fetchJson, withLocalHttp } from './fetch-json.ts'

/** One look-up through the egress guard, with no cache. */
export function fetchDocument(
  did: string,
  egress: Egress,
  { limits, network }: Settings,
): Promise<DidDocument> {
  return resolveDid(did, (url) =>
    fetchJson(
      withLocalHttp(egress),
      { url, maxBytes: limits.document, limit: 'limits.document', timeoutMs: network.timeout },
      limits.depth,
    ),
  )
}
