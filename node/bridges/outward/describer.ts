import { LRUCache } from 'lru-cache'
import { hashText } from '../../../did/digest.ts'
import { signHttp } from '../../../did/http-signature.ts'
import type { Json } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { isCard } from '../../../protocol/a2a/card.ts'
import type { Core } from '../../core/core.ts'
import type { EgressRequest, EgressResponse } from '../../core/egress/egress.ts'
import { fetchJson } from '../../core/egress/fetch-json.ts'
import { isWithin, randomHex, within } from '../../core/world.ts'
import type { Protocol, Tasks } from '../../tasks/index.ts'
import { notAdmitted } from './exchange.ts'
import { findDescription, fromCard, fromDescription, isNode, placesAt } from './read.ts'
import { isSameOrigin, type Remote } from './remote.ts'

const MAX_AGE_MS = 60_000
const MAX_KEPT = 64
const SIGNATURE_LIFETIME_S = 300
/** As long as a node is given for its terms, before its task is stored all the same. */
export const PREFLIGHT_MS = 3000

const nodeKey = (url: string): string => `bridge-node/${hashText(url)}`

/** What the name of a URL says, while nothing answers there. */
const protocolByName = (url: string, isAsked: boolean): Protocol | undefined =>
  /\/agent(-card)?\.json$/.test(url) ? 'a2a' : isAsked && url.endsWith('.json') ? 'anp' : undefined

/** Finds out what is at a URL, and makes this node's requests to it. All of them pass the egress guard. */
export class Describer {
  readonly #core: Core
  readonly #tasks: Tasks
  readonly #known = new LRUCache<string, { remote: Promise<Remote>; atMs: number }>({ max: MAX_KEPT })

  constructor(tasks: Tasks) {
    this.#core = tasks.core
    this.#tasks = tasks
    tasks.peers.bridged.onChange(() => this.#known.clear())
  }

  describe(address: string): Promise<Remote> {
    const { clock } = this.#core
    const cached = this.#known.get(address)
    if (cached !== undefined && isWithin(clock, cached.atMs, MAX_AGE_MS)) return cached.remote
    const remote = this.read(address)
    this.#known.set(address, { remote, atMs: clock.now() })
    remote.catch(() => this.forget(address))
    return remote
  }

  forget(address: string): void {
    this.#known.delete(address)
  }

  async read(address: string, token = this.#tokenFor(address)): Promise<Remote> {
    const fetch = (url: string): Promise<Json> => this.fetch(address, url, token)
    const { url, json } = await findDescription(placesAt(address), fetch)
    return isCard(json) ? fromCard(url, json) : fromDescription(url, json, fetch)
  }

  /** See `Bridging`. A URL at which a node was once found is never taken for anything less, unless that is asked for. */
  async protocolAt(address: string, isAsked: boolean): Promise<Protocol | undefined> {
    const { clock, store } = this.#core
    if (!isAsked && (await store.get(nodeKey(address))) !== undefined) return undefined
    try {
      const found = await within(clock, PREFLIGHT_MS, isAsked ? this.describe(address) : this.#sight(address))
      if (found !== undefined) return found.protocol
    } catch (error) {
      if (!(error instanceof Refusal) || (isAsked && !error.retryable)) throw error
    }
    const protocol = protocolByName(address, isAsked)
    if (protocol !== undefined || !isAsked) return protocol
    throw new Refusal('unreachable', `nothing at ${address} says which protocol it speaks`, {
      hint: 'While the agent is down, give the URL of its ad.json or agent card, or its saved name.',
    })
  }

  async #sight(address: string): Promise<{ protocol: Protocol | undefined }> {
    const { json } = await findDescription([address], (url) => this.fetch(address, url))
    if (!isNode(json)) return { protocol: isCard(json) ? 'a2a' : 'anp' }
    await this.#core.transact((work) => work.mark(nodeKey(address)))
    return { protocol: undefined }
  }

  /** The headers that say who is calling. A saved token goes only to the origin that it was saved for. */
  async credentials(
    address: string,
    protocol: Protocol,
    request: { method: string; url: string; body?: string },
  ): Promise<Record<string, string>> {
    const { self, clock, random } = this.#core
    if (protocol === 'a2a') return bearer(address, request.url, this.#tokenFor(address))
    const created = Math.floor(clock.now() / 1000)
    return signHttp(request, self.signer, {
      created,
      expires: created + SIGNATURE_LIFETIME_S,
      nonce: randomHex(random, 16),
    })
  }

  #tokenFor(address: string): string | undefined {
    return this.#tasks.peers.bridged.all().find(({ url, token }) => url === address && token !== undefined)
      ?.token
  }

  /** A document that the one at `address` names. */
  fetch(address: string, url: string, token = this.#tokenFor(address)): Promise<Json> {
    const { egress, settings } = this.#core
    const { limits, network } = settings
    const isLocked = ({ status }: EgressResponse): boolean => status === 401 || status === 403
    // OpenANP shows its interface only to a signer.
    const request = async (plain: EgressRequest): Promise<EgressResponse> => {
      const first = await egress.request({
        ...plain,
        headers: { 'a2a-version': '1.0', ...bearer(address, url, token) },
      })
      if (!isLocked(first)) return first
      const headers = await this.credentials(address, 'anp', { method: 'GET', url })
      const second = await egress.request({ ...plain, headers })
      if (isLocked(second)) throw notAdmitted(url, second)
      return second
    }
    const asked = {
      url,
      source: address,
      maxBytes: limits.description,
      limit: 'limits.description',
      timeoutMs: network.timeout,
    }
    return fetchJson({ request }, asked, limits.depth)
  }
}

function bearer(address: string, url: string, token: string | undefined): Record<string, string> {
  return token !== undefined && isSameOrigin(address, url) ? { authorization: `Bearer ${token}` } : {}
}
