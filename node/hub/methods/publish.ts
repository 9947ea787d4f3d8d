import { isDeepStrictEqual } from 'node:util'
import { formatSize } from '../../../config/units.ts'
import { digestOf } from '../../../did/digest.ts'
import type { Json } from '../../../did/json.ts'
import { libp2pPlaceOf } from '../../../did/peer-id.ts'
import { quote, Refusal } from '../../../did/refusal.ts'
import { MAX_SUCCESSIONS } from '../../../did/succession.ts'
import { HUB_PROFILE, MAX_PAGES, PUBLISH, Publication } from '../../../protocol/hub.ts'
import { defineMethod } from '../../core/gate/method.ts'
import { PREDECESSORS_PATH } from '../../identity/index.ts'
import { type Chain, checkProgress, isEnded, keysIn, liesAt, pathOf, readChain } from '../claim.ts'
import type { Host } from '../host.ts'
import { checkPage } from '../hosted-page.ts'
import { pageKey, SEEN_EVERY_MS, storedBy, type Tenant } from '../tenant.ts'
import { notAdmitted } from './apply.ts'

/** The pages that follow from the documents. */
function pagesOf({ url, documents, head }: Chain): [path: string, content: Json][] {
  const here = documents.filter(({ did }) => liesAt(did, url))
  if (here.length === 0) throw new Refusal('invalid_input', `none of these documents lies at ${url}`)
  const pages: [string, Json][] = here.map(({ did, json }) => [pathOf(did), json])
  const former = documents.slice(-MAX_SUCCESSIONS - 1, -1).map(({ json }) => json)
  if (here.includes(head) && former.length > 0) pages.push([PREDECESSORS_PATH, former])
  return pages
}

/** The tenant as these documents show it. */
function advance(before: Tenant, chain: Chain): Tenant {
  const { url, head, root, names } = chain
  const { did, digest, signedAtMs } = head
  const isResident = liesAt(did, url) && !isEnded(head)
  const peerId = (isResident ? libp2pPlaceOf(head)?.peerId : undefined) ?? before.peerId
  // The relay counts by peer id, so a new one would be a new allowance.
  if (before.peerId !== undefined && peerId !== before.peerId)
    throw new Refusal('conflict', `a tenant keeps its peer id, and that of ${url} is ${before.peerId}`)
  // Once the DID changes or ends, what it signed is void.
  const isSame = before.head?.did === did && !isEnded(head)
  const pages = Object.entries(before.pages).filter(([path]) => isSame || path.endsWith('/did.json'))
  return {
    ...before,
    did,
    root,
    names,
    head: { did, digest, datedMs: signedAtMs as number, isEnded: isEnded(head) },
    keys: keysIn(head).map((key) => key.did),
    ...(peerId !== undefined && { peerId }),
    isResident,
    pages: Object.fromEntries(pages),
  }
}

/** Nothing older is ever taken, so a repeat has no second effect and no result need be kept. */
export const publish = defineMethod({
  name: PUBLISH,
  profile: HUB_PROFILE,
  input: Publication,
  changesState: false,
  async handle({ caller, input }, work, host: Host) {
    const { core, tenants } = host
    const chain = readChain(core, input, caller.did)
    const { url } = chain
    const before = await work.get<Tenant>(tenants.keyOf(url))
    if (before === undefined || host.admitted(url) === undefined) throw notAdmitted(chain.root)
    checkProgress(before, chain)

    const tenant = advance(before, chain)
    for (const path of Object.keys(before.pages)) if (!tenant.pages[path]) work.delete(pageKey(url, path))
    const put = (path: string, content: Json, datedMs: number): void => {
      const [text, digest] = [JSON.stringify(content), digestOf(content)]
      if (tenant.pages[path]?.digest === digest) return
      tenant.pages[path] = { digest, bytes: Buffer.byteLength(text), datedMs }
      work.putText(pageKey(url, path), text)
    }
    for (const [path, content] of pagesOf(chain)) put(path, content, 0)
    for (const { path, content } of input.pages) {
      const datedMs = await checkPage(core, chain, path, content)
      if (datedMs < (tenant.pages[path]?.datedMs ?? 0))
        throw new Refusal('stale', `the hub holds a later ${quote(path)} than this one`)
      put(path, content, datedMs)
    }

    // What does not grow is always taken, so that lowering a limit holds back no revocation.
    const { tenantStored } = core.settings.hub
    if (storedBy(tenant) > Math.max(tenantStored, storedBy(before))) {
      const message = `this hub keeps at most ${formatSize(tenantStored)} for a tenant (hub.tenantStored)`
      throw new Refusal('too_large', message)
    }
    if (Object.keys(tenant.pages).length > MAX_PAGES)
      throw new Refusal('too_large', `a hub keeps at most ${MAX_PAGES} pages for a tenant`)

    if (!isDeepStrictEqual(tenant, before) || Math.abs(work.now - before.seenAtMs) >= SEEN_EVERY_MS)
      work.put(tenants.keyOf(url), { ...tenant, seenAtMs: work.now })
    return {
      pages: Object.fromEntries(Object.entries(tenant.pages).map(([path, one]) => [path, one.digest])),
    }
  },
})
