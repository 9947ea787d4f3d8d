// The centre crawls a site that keeps changing, links to another host, and claims to speak for the shop.
import { Switch } from '../switch.ts'
import type { Story, World } from '../world.ts'

const SITE = 'https://site.test'
const AWAY = 'https://away.test'

export async function crawling(world: World): Promise<Story> {
  const { net, centre, shop, buyer } = world
  const agents = new Set([world.unique('agent')])
  const crawled = new Switch(world, centre)
  net.sites.set(SITE, async ({ url }) => {
    const { pathname, search } = new URL(url)
    const name = pathname.split('/')[1] as string
    if (agents.has(name)) return Response.json({ name, description: 'Echoes parcels', did: shop.did })
    if (name !== '.well-known') return new Response(null, { status: 404 })
    const links = [...agents].map((one) => `${SITE}/${one}/ad.json`).concat(`${AWAY}/ad.json`)
    const items = (search ? links.slice(2) : links.slice(0, 2)).map((link) => ({ '@id': link }))
    return Response.json({ items, next: search ? undefined : '?page=2' })
  })

  const change = () =>
    world.oneIn(3) ? agents.delete(world.pick('', ...agents)) : agents.add(world.unique('agent'))
  const turn = () => {
    const verb = crawled.isOn !== false && world.oneIn(3) ? 'uncrawl' : 'crawl'
    crawled.turn(verb === 'crawl', verb, ({ api }) => api.directory[verb]({ domain: SITE }))
  }

  async function check() {
    world.require(
      'closed',
      !net.trips().some(({ url }) => url.startsWith(AWAY)),
      'a link to another host was followed',
    )
    const isKept = (await centre.api.directory.crawls({})).items.length > 0
    world.require(
      'stored',
      isKept === (crawled.isOn ?? isKept),
      `the site is ${isKept ? 'still' : 'not'} crawled`,
    )
    // The first may be one that began before the faults had ended.
    for (let times = isKept ? 2 : 0; times > 0; times--)
      await centre.api.directory.crawl({ domain: SITE, wait: '5m' })
    const { items } = await world.eventually(() =>
      buyer.api.agents.find({ query: 'parcels', directories: [centre.did], limit: 30 }),
    )
    const unsigned = items.filter(({ signed }) => !signed)
    const [found, expected] = [unsigned.map(({ name }) => name), isKept ? [...agents] : []].map((all) =>
      all.sort().join(),
    )
    world.require('stored', found === expected, `the site has ${expected}, and its crawl ${found}`)
    world.require(
      'provable',
      unsigned.every(({ did }) => did === null),
      'a site spoke for the shop',
    )
  }

  return { moves: [change, turn], check }
}
