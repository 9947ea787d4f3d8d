// The shop offers an HTTP API, and a skill of the centre by A2A, as its own.
import { sleep } from '../../../node/core/world.ts'
import type { Story, World } from '../world.ts'
import { tasksOf } from './tasks.ts'

const SERVICE = 'https://service.test'
const KEY = 'key-of-the-shop'
const DOCUMENT = {
  openapi: '3.1.0',
  info: { title: 'Stamps', version: '1' },
  servers: [{ url: SERVICE }],
  paths: {
    '/stamps': {
      post: {
        operationId: 'stamp',
        requestBody: { content: { 'application/json': { schema: { type: 'string' } } } },
        responses: { 200: { description: 'The text again' } },
      },
    },
  },
}

export async function services(world: World): Promise<Story> {
  const { net, centre, shop, buyer, laptop } = world
  const orders = new Map<string, { isAdmitted: boolean; runs: number; id?: string }>()
  const run = async (input: string) => {
    const order = orders.get(input)
    world.note('service', input)
    world.require('closed', order?.isAdmitted, `a service was called for ${input}`)
    world.require(
      'once',
      order === undefined || ++order.runs === 1,
      `a service was called again for ${input}`,
    )
    await sleep(net.clock, world.pick(0, 0, 600, 3000))
    return input
  }
  net.sites.set(SERVICE, async (request) => {
    if (request.headers.get('x-key') !== KEY) return new Response(null, { status: 401 })
    if (world.oneIn(6)) return new Response(null, { status: 429, headers: { 'retry-after': '1' } })
    return Response.json(await run((await request.json()) as string))
  })
  const watch = world.keepOffered(centre, 'studio', run, { allow: ['anyone'] })
  watch()
  await net.clock.advance(50)
  const allow = [buyer.did]
  await shop.api.offers.wrap({
    name: 'stamp',
    allow,
    only: ['stamp'],
    service: {
      type: 'openapi',
      source: 'stamps.json',
      text: JSON.stringify(DOCUMENT),
      headers: { 'x-key': KEY },
    },
  })
  await shop.api.offers.wrap({
    name: 'studio',
    allow,
    only: ['studio'],
    service: { type: 'a2a', source: `${centre.url}/.well-known/agent-card.json` },
  })

  const order = (offer: 'stamp' | 'studio') => () => {
    const from = world.oneIn(5) ? laptop : buyer
    const text = world.unique('piece')
    const made: { isAdmitted: boolean; runs: number; id?: string } = { isAdmitted: from === buyer, runs: 0 }
    orders.set(text, made)
    const options = { deadline: world.pick('3s', '2m', '2m'), detach: true }
    world.act(
      from,
      'delegate',
      (process) => process.delegate(shop.did, offer, offer === 'stamp' ? { body: text } : text, options),
      ({ id }) => (made.id = id),
    )
  }

  // The story of tasks checks that both sides agree on these, and their evidence.
  async function check() {
    const sent = await tasksOf(buyer)
    for (const [text, { id, runs }] of orders) {
      const { state, output } = sent.find((task) => task.id === id) ?? {}
      if (state !== 'completed') continue
      world.note('service completed')
      world.require(
        'provable',
        output === text && runs > 0,
        `${text} has the output ${JSON.stringify(output)}`,
      )
    }
    const told = net
      .trips()
      .filter(
        ({ url, headers, body }) => !url.startsWith(SERVICE) && JSON.stringify([headers, body]).includes(KEY),
      )
    const kept = [buyer, laptop].filter(({ disk }) => [...disk.values()].some((value) => value.includes(KEY)))
    world.require('closed', told.length + kept.length === 0, "a service's key got out")
  }

  return { moves: [order('stamp'), order('stamp'), order('studio'), order('studio')], watch, check }
}
