import { expect, onTestFinished, test, vi } from 'vitest'
import type { SettingsInput } from '../../config/settings.ts'
import { timestamp } from '../../did/time.ts'
import { createNode } from '../../node/create-node.ts'
import { mockEndpoint } from '../search/fixtures.ts'
import { ManualClock } from '../support/clock.ts'
import { MemoryStore } from '../support/memory-store.ts'
import { createTestNetwork } from '../support/network.ts'
import { createSandbox } from '../support/processes.ts'
import { HOUR } from './support.ts'

const keysOf = ({ items }: { items: { key: string }[] }) => items.map(({ key }) => key)

test('search follows writes, supersession, a restart and a forget, and logs no query', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const node = await net.join('a', { log: { level: 'debug' } })
  const find = async (query: string, asOf?: string) => keysOf(await node.api.memory.search({ query, asOf }))
  expect(await find('office')).toEqual([])
  await node.api.state.put({ key: 'memory/old', body: 'The office is in Paris' })
  await net.clock.advance(HOUR)
  const then = timestamp(net.clock.now())
  await net.clock.advance(HOUR)
  await node.api.state.put({ key: 'memory/new', body: 'The office is in Oslo', supersedes: ['memory/old'] })
  await node.api.state.put({ space: 'other', key: 'memory/else', body: 'An office' })
  expect(await find('office')).toEqual(['memory/new'])

  await node.restart()
  expect([await find('office xylophone'), await find('office', then)]).toEqual([
    ['memory/new'],
    ['memory/old'],
  ])
  await node.api.memory.forget({ keys: ['memory/old'] })
  expect(await find('office', then)).toEqual([])
  expect(JSON.stringify([node.logs, ...node.disk])).not.toContain('xylophone')
})

/** The endpoint is on a real socket, so this node's clock stands still: the network's would run ahead of it. */
async function startHybrid() {
  const mock = await mockEndpoint()
  const { folder: home, env } = createSandbox()
  const disk = new Map<string, string>()
  const clock = new ManualClock()
  const start = async (embeddings: SettingsInput['embeddings']) => {
    const store = new MemoryStore(disk)
    const settings = { didMethod: 'key', embeddings, log: { level: 'silent' } } as const
    const node = await createNode({ home, env, listen: false, settings, clock, store })
    onTestFinished(() => node.close())
    return node
  }
  const vectors = () => [...disk.keys()].filter((key) => key.startsWith('vector/'))
  return { mock, start, vectors, node: await start({ url: mock.url, model: 'one' }) }
}

test('a forget deletes the vectors of every revision, also once no endpoint is set', async () => {
  const { node, start, vectors } = await startHybrid()
  for (const [ifRevision, body] of ['a kitten', 'two kittens'].entries()) {
    await node.api.state.put({ key: 'memory/pet', body, ifRevision })
    expect(keysOf(await node.api.memory.search({ query: 'cat' }))).toEqual(['memory/pet'])
  }
  expect(vectors()).toHaveLength(2)
  await node.close()
  await (await start({})).api.memory.forget({ keys: ['memory/pet'] })
  expect(vectors()).toEqual([])
})

test('a vector that arrives after the forget is not stored', async () => {
  const { mock, node, vectors } = await startHybrid()
  let release: (() => void) | undefined
  mock.answer = (texts, response) => (release = () => mock.answerWell(texts, response))
  await node.api.state.put({ key: 'memory/pet', body: 'a kitten' })
  await vi.waitFor(() => expect(release).toBeDefined(), 10_000)
  await node.api.memory.forget({ keys: ['memory/pet'] })
  mock.answer = undefined
  release?.()
  expect(await node.api.memory.search({ query: 'cat' })).toEqual({ items: [], ranking: 'hybrid' })
  expect(vectors()).toEqual([])
})

test('a record without consent is found by its words, and sent only once consent is given', async () => {
  const { mock, node } = await startHybrid()
  const find = async (query: string) => keysOf(await node.api.memory.search({ query }))
  await node.api.state.put({ key: 'memory/pet', body: 'a private kitten', consent: 'withdrawn' })
  expect([await find('kitten'), await find('cat')]).toEqual([['memory/pet'], []])
  expect(mock.texts()).toEqual(['kitten', 'cat'])
  await node.api.memory.consent({ key: 'memory/pet', consent: 'granted' })
  expect(await find('cat')).toEqual(['memory/pet'])
})
