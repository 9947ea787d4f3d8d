import { expect, test } from 'vitest'
import type { SettingsInput } from '../../config/settings.ts'
import { createTestNetwork, delay, type TestNetwork, type TestNode } from '../support/network.ts'
import { directoryAt, federate, memberOf } from './directory-support.ts'
import { DAY, HOUR } from './support.ts'

const SITE = 'https://other.test'
const LIST = `${SITE}/.well-known/agent-descriptions`

const adUrl = (name: string, origin = SITE) => `${origin}/${name}/ad.json`
const pageOf = (urls: unknown[], next?: string) => ({ items: urls.map((url) => ({ '@id': url })), next })
const agent = (name: string, more: object = {}) => ({ name, description: 'Translates', ...more })

/** A directory, and others' pages by URL. A number is an HTTP status, and a Buffer is served as it is. */
async function crawling(net: TestNetwork, pages: Record<string, unknown>, settings?: SettingsInput) {
  const directory = await directoryAt(net, 'directory', settings)
  net.intercept({ from: directory, to: undefined, method: 'GET' }, async (_pass, { url }) => {
    const page = pages[url] ?? 404
    if (typeof page === 'number')
      return { status: page, headers: { location: 'https://elsewhere.test/' }, body: Buffer.alloc(0) }
    return {
      status: 200,
      headers: {},
      body: Buffer.isBuffer(page) ? page : Buffer.from(JSON.stringify(page)),
    }
  })
  const asker = await net.join('asker')
  const found = async (query?: string, at: TestNode = directory) =>
    (await asker.api.agents.find({ query, directories: [at.did] })).items
  return {
    directory,
    found,
    names: async (at?: TestNode) => [...new Set((await found(undefined, at)).map(({ name }) => name))].sort(),
    crawl: (domain = 'other.test') => directory.api.directory.crawl({ domain, wait: '5m' }),
    fetched: () => net.trips({ from: directory, to: undefined }).map(({ url }) => url),
  }
}

function siteOf(...names: string[]): Record<string, unknown> {
  const agents = Object.fromEntries(names.map((name) => [adUrl(name), agent(name)]))
  return { [LIST]: pageOf(Object.keys(agents)), ...agents }
}

test('pages are followed to their end, and their agents are found as unsigned, here alone', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const rpc = { methods: [{ name: 'book', summary: 'Reserves a room' }] }
  const { directory, crawl, found, names } = await crawling(net, {
    [LIST]: pageOf([adUrl('hotel')], '?page=2'),
    [`${LIST}?page=2`]: pageOf(['/liar/ad.json', adUrl('hotel')], LIST),
    [adUrl('hotel')]: agent('hotel', {
      did: 'did:web:other.test:hotel',
      interfaces: [{ protocol: 'openrpc', url: 'rpc.json' }],
    }),
    [`${SITE}/hotel/rpc.json`]: Buffer.from(`\ufeff${JSON.stringify(rpc, null, 1)}\r\n`),
    [adUrl('liar')]: agent('li\u001bar\n', { did: 'did:web:bank.test' }),
  })
  const follower = await directoryAt(net, 'follower')
  await federate(follower, directory)
  expect(await crawl()).toMatchObject({
    state: 'current',
    agents: 2,
    reasons: [expect.stringContaining('lead back')],
  })
  expect(await found('reserve rooms')).toMatchObject([
    { signed: false, did: 'did:web:other.test:hotel', capability: 'book', evidence: { url: adUrl('hotel') } },
  ])
  // A site speaks only for DIDs that it hosts.
  expect((await found('translate')).find(({ name }) => name === 'li ar')).toMatchObject({ did: null })
  await net.clock.advance(5000)
  expect(await names(follower)).toEqual([])

  await directory.restart()
  expect(await names()).toEqual(['hotel', 'li ar'])
  expect(await directory.api.directory.uncrawl({ domain: SITE })).toMatchObject({ dropped: 2 })
  expect(await names()).toEqual([])
  expect(directory.keys('crawl')).toEqual([])
})

test('a site cannot send the crawler to another host, by a link, an interface, a next page or a redirect', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const away = [
    'https://evil.test',
    'https://notother.test',
    'https://other.test:8443',
    'http://a.other.test',
  ]
  const { crawl, names, fetched } = await crawling(net, {
    [LIST]: pageOf(
      [
        ...[...away, 'https://user@other.test'].map((origin) => adUrl('away', origin)),
        adUrl('moved'),
        adUrl('below', 'https://a.other.test'),
        7,
      ],
      'https://evil.test/more',
    ),
    [adUrl('moved')]: 302,
    [adUrl('below', 'https://a.other.test')]: agent('below', {
      interfaces: [{ protocol: 'openrpc', url: 'https://evil.test/rpc.json' }],
    }),
  })
  expect(await crawl()).toMatchObject({ agents: 1, skipped: 7, error: { code: 'forbidden' } })
  expect(await names()).toEqual(['below'])
  expect(new Set(fetched())).toEqual(new Set([LIST, adUrl('moved'), adUrl('below', 'https://a.other.test')]))
})

test.each([
  ['pages', 3, 3],
  ['agents', 4, 4],
  ['bytes', '4KiB', 40],
  ['time', '10s', 5],
] as const)('a site without end is read up to crawl.%s', async (limit, value, most) => {
  await using net = createTestNetwork({ seed: 3 })
  const pages: Record<string, unknown> = {}
  for (let at = 0; at < 50; at++) {
    pages[at === 0 ? LIST : `${LIST}?${at}`] = pageOf([adUrl(`a${at}`)], `?${at + 1}`)
    pages[adUrl(`a${at}`)] = agent(`a${at}`)
  }
  if (limit === 'time') net.intercept({ url: adUrl('a4') }, delay(9990))
  const { crawl } = await crawling(net, pages, { crawl: { [limit]: value } })
  const site = await crawl()
  expect(site).toMatchObject({
    state: 'limited',
    error: { message: expect.stringContaining(`crawl.${limit}`) },
  })
  expect(site.agents).toBeGreaterThan(0)
  expect(site.agents).toBeLessThanOrEqual(most)
})

test('an agent goes when its site says so, and outlasts an outage until it is stale', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const pages = siteOf('closed', 'delisted', 'flaky', 'steady')
  const { directory, crawl, names } = await crawling(net, pages, { crawl: { keep: '1d' } })
  await crawl()
  Object.assign(pages, siteOf('closed', 'flaky', 'new', 'steady'), {
    [adUrl('closed')]: 404,
    [adUrl('flaky')]: 500,
  })
  await net.clock.advance(6 * HOUR + 1000)
  expect(await names()).toEqual(['flaky', 'new', 'steady'])

  pages[LIST] = 503
  expect(await crawl()).toMatchObject({ state: 'failing', agents: 3 })
  expect(await names()).toHaveLength(3)
  directory.skewMs = DAY + 7 * HOUR
  expect(await crawl()).toMatchObject({ state: 'failing', agents: 0 })
})

test('what is crawled never stands in for a DID that has spoken for itself, nor lets a blocked domain in', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { directory, crawl, found, names } = await crawling(net, siteOf('foreign'))
  const ours = await memberOf(net, 'ours', [], { translate: {}, secret: { unlisted: true } })
  await crawl(ours.url)
  expect(await found()).toMatchObject([{ signed: false, did: ours.did, capability: 'translate' }])
  await ours.api.directory.join({ peer: directory.did })
  await ours.api.directory.leave({ peer: directory.did })
  await crawl()
  expect(await names()).toEqual(['foreign'])
  await directory.api.blocks.add({ who: 'domain:other.test' })
  expect(await names()).toEqual([])
})

test('what is no domain, or lists no agents, is refused with its cure and is not kept', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const { directory, crawl } = await crawling(net, {
    'https://html.test/.well-known/agent-descriptions': Buffer.from('<html>'),
    [adUrl('one')]: agent('one'),
  })
  for (const [domain, code, hint] of [
    ['*.other.test', 'invalid_input', 'no wildcard'],
    ['other.test', 'not_found', 'URL of its ad.json'],
    ['html.test', 'invalid_json', ''],
  ] as const) {
    const error = await crawl(domain).catch((thrown) => thrown)
    expect([error.code, error.hint ?? '']).toEqual([code, expect.stringContaining(hint)])
  }
  expect(directory.keys('crawl')).toEqual([])
  expect(await crawl(adUrl('one'))).toMatchObject({ state: 'current', agents: 1 })
})

test("the well-known page lists a node's public agents, and a directory's only while anyone may read it", async () => {
  await using net = createTestNetwork({ seed: 7 })
  const directory = await directoryAt(net, 'directory', { name: 'directory' })
  const open = await memberOf(net, 'open', [directory])
  const hidden = await memberOf(net, 'hidden', [], { secret: { unlisted: true } })
  const listedBy = async ({ process, url }: TestNode) => {
    const response = await process?.fetch(new Request(`${url}/.well-known/agent-descriptions`))
    return ((await response!.json()) as any).items.map((item: any) => item['@id'])
  }
  expect(await listedBy(open)).toEqual([`${open.url}/ad.json`])
  expect(await listedBy(hidden)).toEqual([])
  expect(await listedBy(directory)).toEqual([`${directory.url}/ad.json`, `${open.url}/ad.json`])
  await directory.restart({ directory: { allow: ['anyone'], readers: ['members'] } })
  expect(await listedBy(directory)).toEqual([`${directory.url}/ad.json`])
})
