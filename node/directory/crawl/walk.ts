import { isObject, type Json, type JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import type { Core } from '../../core/core.ts'
import { linkWithin } from './address.ts'
import { isDescription, readAgent, type Sighting } from './description.ts'
import { endsCrawl, LimitMet, Reader } from './reader.ts'

const AT_ONCE = 4
const MAX_REASONS = 5
const SKIPS_PER_AGENT = 10

/** What one crawl found. */
export interface Harvest {
  /** By URL, the agents that the pages list. One is `unread` if it may still be there, and `gone` if it is not. */
  listed: Map<string, Sighting | 'unread' | 'gone'>
  skipped: number
  reasons: string[]
  /** Why it ended before the last page did. */
  trouble?: Refusal
}

const notAList = (url: string): Refusal =>
  new Refusal('invalid_input', `${url} is not a list of agents: it has no items`)

/** A list, or else the one description that the operator named. */
export async function readFirstPage(reader: Reader): Promise<JsonObject> {
  const { site } = reader
  const page = await reader.read(site).catch((error: unknown) => {
    if (!(error instanceof Refusal) || error.code !== 'not_found' || site.endsWith('.json')) throw error
    throw new Refusal(error.code, error.message, {
      hint: 'Not every ANP server lists its agents there. To take one of them, give the URL of its ad.json.',
    })
  })
  if (!Array.isArray(page.items) && !isDescription(page)) throw notAList(site)
  return page
}

/** One pass over a site's pages and the descriptions that they link to. */
export class Walk {
  readonly #limits: Core['settings']['crawl']
  readonly #reader: Reader
  readonly #harvest: Harvest = { listed: new Map(), skipped: 0, reasons: [] }

  constructor(core: Core, site: string) {
    this.#limits = core.settings.crawl
    this.#reader = new Reader(core, site)
  }

  async run(): Promise<Harvest> {
    try {
      await this.#readPages()
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
      this.#harvest.trouble = error
    }
    return this.#harvest
  }

  async #readPages(): Promise<void> {
    const reader = this.#reader
    let url = reader.site
    let page = await readFirstPage(reader)
    if (!Array.isArray(page.items))
      return void this.#harvest.listed.set(url, await readAgent(reader, url, page))
    for (const visited = new Set([url]); ; visited.add(url)) {
      if (!Array.isArray(page.items)) throw notAList(url)
      await this.#readItems(url, page.items)
      if (!page.next) return
      url = linkWithin(reader.site, url, page.next)
      // Every page of the loop has been read, so nothing is missing.
      if (visited.has(url)) return this.#skip(new Refusal('invalid_input', `the pages lead back to ${url}`))
      if (visited.size >= this.#limits.pages) throw new LimitMet(`${visited.size} pages`, 'pages')
      page = await reader.read(url)
    }
  }

  async #readItems(page: string, items: Json[]): Promise<void> {
    const queue = items.values()
    let ending: { error: unknown } | undefined
    const work = async (): Promise<void> => {
      for (const item of queue) {
        await this.#readItem(page, item).catch((error: unknown) => {
          if (error instanceof Refusal && !endsCrawl(error)) this.#skip(error)
          else ending ??= { error }
        })
        if (ending !== undefined) return
      }
    }
    await Promise.all(Array.from({ length: AT_ONCE }, work))
    if (ending !== undefined) throw ending.error
  }

  async #readItem(page: string, item: Json): Promise<void> {
    const reader = this.#reader
    const { listed, skipped } = this.#harvest
    const { agents } = this.#limits
    // Bad links cost no request, so without this a page of them would hold the event loop.
    if (skipped >= agents * SKIPS_PER_AGENT) throw new LimitMet(`skipping ${skipped} items`, 'agents')
    const url = linkWithin(reader.site, page, isObject(item) ? (item['@id'] ?? item.url) : item)
    if (listed.has(url)) return
    if (listed.size >= agents) throw new LimitMet(`${agents} agents`, 'agents')
    listed.set(url, 'unread')
    try {
      listed.set(url, await readAgent(reader, url, await reader.read(url)))
    } catch (error) {
      if (error instanceof Refusal && ['not_found', 'forbidden'].includes(error.code)) listed.set(url, 'gone')
      throw error
    }
  }

  #skip({ message }: Refusal): void {
    if (this.#harvest.skipped++ < MAX_REASONS) this.#harvest.reasons.push(message)
  }
}
