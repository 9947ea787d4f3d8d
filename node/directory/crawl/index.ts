import type { Finding } from '../../identity/index.ts'
import type { Directory } from '../directory.ts'
import { Crawler } from './crawler.ts'
import { crawlOperations } from './operations.ts'

export { crawlOperations }

function examine({ sites }: Crawler): Finding[] {
  return sites.all().flatMap(({ url, trouble }): Finding[] => {
    if (trouble === undefined) return []
    const hint = trouble.hint ?? 'If it is gone for good, stop with "anp-node directory uncrawl DOMAIN".'
    return [
      { name: 'crawl', status: 'warn', message: `${url} is not read in full: ${trouble.message}`, hint },
    ]
  })
}

export async function addCrawl(directory: Directory): Promise<{ start(): void }> {
  const { core, identity, isHost } = directory
  const crawler = new Crawler(core)
  core.api.add(crawlOperations, { directory, crawler })
  if (!isHost) return { start() {} }
  await crawler.load()
  identity.examiners.push(async () => examine(crawler))
  return crawler
}
