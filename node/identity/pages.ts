import { documentUrl } from '../../did/did.ts'
import { Refusal } from '../../did/refusal.ts'
import { MAX_SUCCESSIONS } from '../../did/succession.ts'
import { HANDLE_PATH } from '../../protocol/handle.ts'
import { basePathOf, type Page, type PageRequest } from '../core/public-app.ts'
import { findHandlePage } from './handles.ts'
import type { Identity } from './identity.ts'
import { DESCRIPTION_PATH, PREDECESSORS_PATH } from './own-document.ts'
import type { Published } from './published.ts'

/** After a move, the old and the new document may lie at one path. Then the request's host tells them apart. */
function findDocument(
  { did, url, document, last, former = [] }: Published,
  request: PageRequest,
): Page | undefined {
  let best: { fit: number; document: object } | undefined
  for (const one of [{ did, url: url as string, document: last ?? document }, ...former.toReversed()]) {
    const { host, pathname } = new URL(documentUrl(one.did))
    const isWhole = request.whole === pathname
    if (!isWhole && request.whole !== pathname.slice(basePathOf(one.url).length)) continue
    const fit = (request.host === host ? 2 : 0) + (isWhole ? 1 : 0)
    if (fit > (best?.fit ?? -1)) best = { fit, document: one.document }
  }
  return best && (() => JSON.stringify(best.document))
}

export function findIdentityPage({ own, description }: Identity, request: PageRequest): Page | undefined {
  const { url, former = [] } = own.published
  if (url === undefined) return undefined
  if (request.whole.endsWith('/did.json')) return findDocument(own.published, request)
  if (request.whole.startsWith(HANDLE_PATH)) return findHandlePage(own, request.whole)
  if (request.path === PREDECESSORS_PATH && former.length > 0) {
    return () => JSON.stringify(former.slice(-MAX_SUCCESSIONS).map(({ document }) => document))
  }
  if (request.path !== '/' && request.path !== DESCRIPTION_PATH) return undefined
  return async () => {
    if (own.isDeactivated) throw new Refusal('gone', `${own.did} has been deactivated`)
    return JSON.stringify(await description.for())
  }
}
