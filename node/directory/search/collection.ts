import { documentUrl, parseHostedDid } from '../../../did/did.ts'
import { isObject, many } from '../../../did/json.ts'
import { COLLECTION_PATH, collectionPage, type Pointer } from '../../../protocol/discovery.ts'
import type { Listing } from '../../../protocol/listing.ts'
import { ANYONE } from '../../../protocol/rules.ts'
import type { Page, PageRequest } from '../../core/public-app.ts'
import { DESCRIPTION_PATH } from '../../identity/index.ts'
import type { Directory } from '../directory.ts'
import { isLive, LISTING_PREFIX, type ListingRow } from '../row.ts'

/** Anyone can ask, so a page reads this many rows however few of them it can show. */
const PAGE_ROWS = 100
const MAX_NAME_LENGTH = 200
const MAX_URL_LENGTH = 2000

/** A node whose offers are all unlisted does not want to be found. */
function ownPointers({ core: { self, settings }, tasks }: Directory): Pointer[] {
  const offers = tasks.offers.all()
  const isHidden = self.isDeactivated || (offers.length > 0 && offers.every(({ unlisted }) => unlisted))
  return isHidden ? [] : [{ name: settings.name, url: self.url + DESCRIPTION_PATH }]
}

/** It is always on the DID's own host, so a member cannot have the page point elsewhere. A did:key has none. */
function descriptionUrl({ did, document }: ListingRow, ownUrl: string): string | undefined {
  const host = parseHostedDid(did)?.host
  if (host === undefined) return undefined
  const isPlain = /^localhost(:|$)/.test(host) && ownUrl.startsWith('http:')
  if (document === undefined) {
    const beside = documentUrl(did).replace(/(\/\.well-known)?\/did\.json$/, DESCRIPTION_PATH)
    return isPlain ? beside.replace('https', 'http') : beside
  }
  const service = many(document.service).find((one) => isObject(one) && one.type === 'AgentDescription')
  const url = isObject(service) ? service.serviceEndpoint : undefined
  if (typeof url !== 'string' || url.length > MAX_URL_LENGTH) return undefined
  return url.startsWith(`https://${host}/`) || (isPlain && url.startsWith(`http://${host}/`))
    ? url
    : undefined
}

async function listedAfter(
  directory: Directory,
  after: string,
): Promise<{ pointers: Pointer[]; last?: string }> {
  const { store, clock, self, lineage } = directory.core
  const rows = await store.scan({
    prefix: LISTING_PREFIX,
    after: LISTING_PREFIX + after,
    limit: PAGE_ROWS + 1,
  })
  const pointers = rows.slice(0, PAGE_ROWS).flatMap(([, text]) => {
    const row = JSON.parse(text) as ListingRow
    if (!isLive(row, clock.now()) || lineage.same(row.did, self.did) || directory.access.isBarred(row.did))
      return []
    const url = descriptionUrl(row, self.url as string)
    return url === undefined ? [] : { name: (row.statement as Listing).name.slice(0, MAX_NAME_LENGTH), url }
  })
  if (rows.length <= PAGE_ROWS) return { pointers }
  return { pointers, last: rows[PAGE_ROWS - 1]?.[0].slice(LISTING_PREFIX.length) }
}

/** This node's own description, and on a directory that anyone may read, those of the agents that it lists. */
export function findCollectionPage(directory: Directory, { path, query }: PageRequest): Page | undefined {
  const { self, settings } = directory.core
  if (path !== COLLECTION_PATH || self.url === undefined) return undefined
  const after = query('after') ?? ''
  if (!/^[\w-]{0,64}$/.test(after)) return undefined
  const urlAfter = (last?: string): string => `${self.url}${COLLECTION_PATH}${last ? `?after=${last}` : ''}`
  return async () => {
    const isOpen = directory.isHost && !self.isDeactivated && settings.directory.readers.includes(ANYONE)
    const { pointers, last } = isOpen ? await listedAfter(directory, after) : { pointers: [] }
    const all = after ? pointers : [...ownPointers(directory), ...pointers]
    return JSON.stringify(collectionPage(urlAfter(after), all, last && urlAfter(last)))
  }
}
