import { formatSize } from '../../../config/units.ts'
import { decodeJson, isObject, type JsonObject } from '../../../did/json.ts'
import { codeOf, quote, Refusal } from '../../../did/refusal.ts'
import type { Core } from '../../core/core.ts'
import type { EgressResponse } from '../../core/egress/egress.ts'

/** Ends a crawl that has met a limit. */
export class LimitMet extends Refusal {
  constructor(what: string, setting: string) {
    super('too_large', `the crawl stopped after ${what} (crawl.${setting})`, {
      hint: `To read more, raise the setting crawl.${setting}.`,
    })
  }
}

/** Whether the whole crawl ends with this, and not only the reading of one document. */
export const endsCrawl = (error: Refusal): boolean =>
  error instanceof LimitMet || error.code === 'rate_limited' || error.code === 'unavailable'

function refusalOf(url: string, { status, headers: { location } }: EgressResponse): Refusal {
  const message = `${url} answered HTTP ${status}`
  if (status === 404 || status === 410) return new Refusal('not_found', message)
  if (status === 401 || status === 403) return new Refusal('forbidden', `${message}, so it is not public`)
  if (status < 300 || status >= 400)
    return new Refusal(status === 429 ? 'rate_limited' : 'unreachable', message)
  return new Refusal('unsupported', `${message}, a redirect, which is never followed`, {
    hint:
      typeof location === 'string'
        ? `It leads to ${quote(location)}. If you mean that, crawl it.`
        : undefined,
  })
}

/** Fetches the documents of one crawl through the egress guard, for as long as its bytes and time last. */
export class Reader {
  readonly site: string
  readonly #core: Core
  readonly #startedAtMs: number
  #bytes = 0

  constructor(core: Core, site: string) {
    this.#core = core
    this.site = site
    this.#startedAtMs = core.clock.monotonic()
  }

  async read(url: string): Promise<JsonObject> {
    const { clock, egress, jobs, settings } = this.#core
    const { bytes, time } = settings.crawl
    if (jobs.signal.aborted) throw new Refusal('unavailable', 'the node is stopping')
    if (this.#bytes >= bytes) throw new LimitMet(formatSize(bytes), 'bytes')
    if (clock.monotonic() - this.#startedAtMs >= time) throw new LimitMet(`${time / 1000} s`, 'time')
    const maxBytes = settings.limits.description
    const response = await egress
      .request({ url, source: this.site, maxBytes, timeoutMs: settings.network.timeout })
      .catch((error: unknown) => {
        if (codeOf(error) === 'too_large') this.#bytes += maxBytes
        throw error
      })
    this.#bytes += response.body.length
    if (response.status !== 200) throw refusalOf(url, response)
    const json = parseLoosely(response.body)
    if (!isObject(json)) throw new Refusal('invalid_json', `what ${url} serves is not a JSON object`)
    return json
  }
}

/** Nothing here is signed, so a repeated key or a schema's 64-bit bound is no reason to lose an agent. */
function parseLoosely(body: Uint8Array): unknown {
  try {
    return JSON.parse(decodeJson(body))
  } catch {
    return undefined
  }
}
