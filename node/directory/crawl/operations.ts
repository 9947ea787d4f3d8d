import { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { defineOperation, listOf, Paging, pageOf, Wait } from '../../core/api/operation.ts'
import type { Work } from '../../core/work.ts'
import type { Directory } from '../directory.ts'
import { checkIsHost } from '../trouble.ts'
import { firstPageOf } from './address.ts'
import type { Crawler } from './crawler.ts'
import { Reader } from './reader.ts'
import { heldOf } from './record.ts'
import type { Site } from './rows.ts'
import { readFirstPage } from './walk.ts'

const MAX_SITES = 1000

export interface Crawling {
  directory: Directory
  crawler: Crawler
}

function checkRoom({ sites }: Crawler): void {
  if (sites.all().length < MAX_SITES) return
  throw new Refusal('too_large', `a directory crawls at most ${MAX_SITES} domains`, {
    hint: 'See "anp-node directory crawls", and let one go with "anp-node directory uncrawl".',
  })
}

const Domain = z
  .string()
  .max(2000)
  .describe('A domain such as example.com, or the URL of a list or an ad.json')

const SiteView = z.object({
  url: z.string().describe('Of its first page'),
  state: z
    .enum(['crawling', 'current', 'limited', 'failing'])
    .describe('One that is limited was read up to a limit. One that is failing keeps what it had'),
  agents: z.number().describe('How many of its agents are held'),
  skipped: z.number().describe('Links that the last crawl could not, or would not, follow'),
  reasons: z.array(z.string()).describe('Why, for the first few'),
  addedAt: z.string(),
  readAt: z.string().optional(),
  nextAt: z.string().optional(),
  error: z.object({ code: z.string(), message: z.string(), hint: z.string().optional() }).optional(),
})

function viewOf(crawler: Crawler, site: Site): z.output<typeof SiteView> {
  const { url, agents, skipped, reasons, addedAtMs, triedAtMs, readAtMs, failures, trouble } = site
  const held = { agents, addedAt: timestamp(addedAtMs), readAt: readAtMs ? timestamp(readAtMs) : undefined }
  if (triedAtMs === undefined) return { url, state: 'crawling', ...held, skipped: 0, reasons: [] }
  const state = failures > 0 ? 'failing' : trouble === undefined ? 'current' : 'limited'
  return { url, state, ...held, skipped, reasons, nextAt: timestamp(crawler.dueAtMs(site)), error: trouble }
}

export const crawlOperations = {
  'directory.crawl': defineOperation({
    route: 'POST /v1/directory/crawl',
    summary: 'Crawl a domain now and from now on, and show its agents in searches as unsigned',
    scope: 'admin',
    input: z.strictObject({ domain: Domain, wait: Wait }),
    output: SiteView,
    async handle({ domain, wait = 0 }, { principal, signal }, { directory, crawler }: Crawling) {
      const { core } = directory
      const { sites } = crawler
      checkIsHost(directory)
      core.intake.check()
      const url = firstPageOf(domain)
      if (sites.get(url) === undefined) {
        checkRoom(crawler)
        // A slip of the finger should be an error now, and not a site that fails for ever.
        core.policy.trust(url)
        await readFirstPage(new Reader(core, url))
      }
      const add = async (work: Work): Promise<Site> => {
        const was = await work.get<Site>(sites.keyOf(url))
        // Others may have been added while its first page was read.
        if (was === undefined) checkRoom(crawler)
        const fresh: Site = { url, addedAtMs: work.now, failures: 0, agents: 0, skipped: 0, reasons: [] }
        const row = { ...(was ?? fresh), triedAtMs: undefined }
        work.put(sites.keyOf(url), row)
        if (was === undefined) work.audit('crawl.added', { url, by: principal.name })
        return row
      }
      const site = await crawler.additions.run(() => core.transact(add))
      await crawler.settle(url, wait, signal)
      return viewOf(crawler, sites.get(url) ?? site)
    },
  }),

  'directory.crawls': defineOperation({
    route: 'GET /v1/directory/crawls',
    summary: 'List the domains that this directory crawls',
    scope: 'admin',
    input: z.strictObject(Paging),
    output: listOf(SiteView),
    handle(paging, _asker, { directory, crawler }: Crawling) {
      checkIsHost(directory)
      const { sites } = crawler
      const { items, next } = pageOf(sites.all(), ({ url }) => url, paging)
      return { items: items.map((site) => viewOf(crawler, site)), next }
    },
  }),

  'directory.uncrawl': defineOperation({
    route: 'POST /v1/directory/uncrawl',
    summary: 'Stop crawling a domain, and drop its agents',
    scope: 'admin',
    input: z.strictObject({ domain: Domain }),
    output: z.object({ url: z.string(), dropped: z.number() }),
    handle({ domain }, { principal }, { directory, crawler: { sites } }: Crawling) {
      const { core } = directory
      checkIsHost(directory)
      const url = firstPageOf(domain)
      return core.transact(async (work) => {
        if ((await work.getText(sites.keyOf(url))) === undefined) {
          throw new Refusal('not_found', `this directory does not crawl ${url}`, {
            hint: 'See "anp-node directory crawls".',
          })
        }
        const held = await heldOf(core, url)
        for (const key of [sites.keyOf(url), ...held.keys()]) work.delete(key)
        work.audit('crawl.removed', { url, by: principal.name })
        return { url, dropped: held.size }
      })
    },
  }),
}
