// How far one crawl goes.
import type { SettingsInput } from '../../../config/settings.ts'
import { sleep } from '../../../node/core/world.ts'
import { answerWith, type TestNetwork } from '../../support/network.ts'
import { directoryAt } from '../directory-support.ts'
import { type Deed, taken } from './deed.ts'

const LIST = 'https://other.test/.well-known/agent-descriptions'
const AGENT = JSON.stringify({ name: 'agent', description: 'Translates' })

const pageOf = (agents: string[], next?: string) =>
  JSON.stringify({ items: agents.map((name) => ({ '@id': `/${name}/ad.json` })), next })

async function crawl(net: TestNetwork, pages: string[], settings: SettingsInput, slowMs = 0) {
  const directory = await directoryAt(net, 'directory', settings)
  for (const [at, page] of pages.entries())
    net.intercept({ url: at === 0 ? LIST : `${LIST}?${at}` }, async (...trip) => {
      await sleep(net.clock, slowMs)
      return answerWith(200, {}, page)(...trip)
    })
  net.intercept({ to: undefined }, answerWith(200, {}, AGENT))
  taken(await directory.api.directory.crawl({ domain: 'other.test', wait: '1m' }))
}

export const CRAWLS: Record<string, Deed> = {
  'crawl.pages': (net, set) => crawl(net, [pageOf(['a'], '?1'), pageOf(['b'], '?2'), pageOf(['c'])], set(3)),
  'crawl.agents': (net, set) => crawl(net, [pageOf(['a', 'b', 'c'])], set(3)),
  // Of bytes and time, one more document is read while those before it leave any at all.
  'crawl.bytes': (net, set) => crawl(net, [pageOf(['a']).padEnd(5000)], set(5001)),
  'crawl.time': (net, set) => crawl(net, [pageOf(['a'])], set(4, 's'), 3000),
}
