import { hashText } from '../../../did/digest.ts'
import type { Core } from '../../core/core.ts'
import { pages } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import { LimitMet } from './reader.ts'
import { type CrawledRow, crawledKey, crawledPrefix, type Site } from './rows.ts'
import type { Harvest } from './walk.ts'

/** When each of a site's agents goes stale, by key. They change only with the site's row, so read that first. */
export async function heldOf({ store }: Core, site: string): Promise<Map<string, number>> {
  const held = new Map<string, number>()
  for await (const page of pages(store, { prefix: crawledPrefix(site) }))
    for (const [key, text] of page) held.set(key, (JSON.parse(text) as CrawledRow).untilMs)
  return held
}

/** Writes what a crawl found, and gives the site's new row. An agent goes only when the site says so, or once stale. */
export async function record(core: Core, work: Work, site: Site, harvest: Harvest): Promise<Site> {
  const { listed, skipped, reasons, trouble } = harvest
  const { interval, keep, agents: most } = core.settings.crawl
  const held = await heldOf(core, site.url)
  const isFresh = (key: string): boolean => (held.get(key) ?? 0) > work.now
  const told = new Set<string>()
  const staying = new Set<string>()
  for (const [url, found] of listed) {
    const key = crawledKey(site.url, url)
    told.add(key)
    if (found === 'gone') continue
    if ((found === 'unread' || found.isPartial) && isFresh(key)) staying.add(key)
    else if (found !== 'unread') {
      const { agent } = found
      const untilMs = work.now + interval + keep
      work.put(key, { agent, digest: hashText(JSON.stringify(agent)), untilMs } satisfies CrawledRow)
      staying.add(key)
    }
  }
  for (const key of held.keys()) {
    // The bound holds across crawls too, or a site could show other agents before each failure.
    if (trouble !== undefined && !told.has(key) && isFresh(key) && staying.size < most) staying.add(key)
    if (!staying.has(key)) work.delete(key)
  }
  const hasFailed = trouble !== undefined && !(trouble instanceof LimitMet)
  return {
    ...site,
    triedAtMs: work.now,
    readAtMs: hasFailed ? site.readAtMs : work.now,
    failures: hasFailed ? site.failures + 1 : 0,
    agents: staying.size,
    trouble: trouble && { code: trouble.code, message: trouble.message, hint: trouble.hint },
    skipped,
    reasons,
  }
}
