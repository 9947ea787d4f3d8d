import { LRUCache } from 'lru-cache'
import { isDid } from '../../did/did.ts'
import { isObject } from '../../did/json.ts'
import { checkPlace } from '../../did/place.ts'
import { Refusal } from '../../did/refusal.ts'
import { readLastDocument } from '../../did/succession.ts'
import { handleAt } from '../../protocol/handle.ts'
import type { Core } from '../core/core.ts'
import { fetchJson } from '../core/egress/fetch-json.ts'
import { resolveHandle } from './handles.ts'
import { DESCRIPTION_PATH, DESCRIPTION_SERVICE } from './own-document.ts'

const MAX_AGE_MS = 5 * 60_000
const MAX_CACHED = 1000

export const isMultiaddr = (address: string): boolean => address.startsWith('/')

/** Finds the DID of the node at a URL, a handle or a multiaddress. */
export class Locator {
  readonly #core: Core
  readonly #cache = new LRUCache<string, { did: Promise<string>; atMs: number }>({ max: MAX_CACHED })

  constructor(core: Core) {
    this.#core = core
  }

  identify(url: string): Promise<string> {
    if (isMultiaddr(url)) return this.#core.p2p.identify(url)
    const atMs = this.#core.clock.now()
    const cached = this.#cache.get(url)
    if (cached !== undefined && Math.abs(atMs - cached.atMs) < MAX_AGE_MS) return cached.did
    const handle = handleAt(url)
    const finding = handle === undefined ? this.#fetch(url) : resolveHandle(this.#core, handle)
    const did = finding.catch((error: unknown) => {
      this.forget(url)
      if (!(error instanceof Refusal) || error.retryable || error.code === 'gone') throw error
      throw new Refusal('did_unresolvable', `no node was found at ${url}: ${error.message}`, {
        hint:
          error.hint ??
          'Give the URL that "anp-node status" shows on that node, not that of its local API. For an agent that runs no anp-node, give that of its ad.json or agent card, and add --bridge.',
        cause: error,
      })
    })
    this.#cache.set(url, { did, atMs })
    return did
  }

  forget(url: string): void {
    this.#cache.delete(url)
  }

  async #fetch(url: string): Promise<string> {
    const { egress, documents, settings, lineage } = this.#core
    const { limits, network } = settings
    const ask = { url, maxBytes: limits.description, limit: 'limits.description', timeoutMs: network.timeout }
    const description = await fetchJson(egress, ask, limits.depth)
    if (!isObject(description) || !isDid(description.did)) {
      throw new Refusal('invalid_input', 'what it serves is not an agent description with a did')
    }
    const { did } = description
    return documents.check(did, (document) => {
      // Anyone can serve a copy of another's description. Only that DID's own document can say where it lives.
      const home = document.service(DESCRIPTION_SERVICE)
      const former = lineage
        .tiesTo(did)
        .map((tie) => readLastDocument(tie.did, tie.document).service(DESCRIPTION_SERVICE))
      if (![home, ...former].some((one) => one === url || one === url + DESCRIPTION_PATH)) {
        const message = `it claims to be ${did}, whose document does not point back to it but to ${home ?? 'nothing'}`
        throw new Refusal('bad_signature', message, {
          hint: 'Use the URL that the document gives, or the DID.',
        })
      }
      checkPlace(url, [did, ...lineage.tiesTo(did).map((tie) => tie.did)])
      document.verify(description, 'its description')
      return did
    })
  }
}
