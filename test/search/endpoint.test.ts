import { writeFileSync } from 'node:fs'
import type { ServerResponse } from 'node:http'
import { join } from 'node:path'
import { expect, test, vi } from 'vitest'
import { createSandbox } from '../support/processes.ts'
import { mockEndpoint, openSpace } from './fixtures.ts'

const until = (check: () => unknown) => vi.waitFor(check, { interval: 5, timeout: 10_000 })

async function openHybrid() {
  const mock = await mockEndpoint()
  const embeddings = { url: mock.url, model: 'one' }
  return { mock, embeddings, ...(await openSpace({ embeddings })) }
}

test.each(['', '/', '/embeddings'])('a URL ending in v1%s gets the model and the key', async (ending) => {
  const mock = await mockEndpoint()
  const keyFile = join(createSandbox().folder, 'key')
  writeFileSync(keyFile, 'sesame\n')
  const { search } = await openSpace({ embeddings: { url: mock.url + ending, model: 'one', keyFile } })
  expect(await search.examine()).toMatchObject([{ status: 'ok' }])
  expect(mock.requests).toEqual([
    { path: '/v1/embeddings', authorization: 'Bearer sesame', model: 'one', input: ['ping'] },
  ])
})

test('a search right after a write finds it by meaning, and what both rankings find comes first', async () => {
  const { put, find } = await openHybrid()
  await put('1', 'a kitten')
  await put('2', 'an automobile')
  await put('3', 'the feline sleeps')
  const { hits, ...rest } = await find('feline', { explain: true })
  expect(rest).toEqual({ ranking: 'hybrid' })
  expect(hits).toMatchObject([
    { record: { key: 'memory/3' }, explain: { text: { rank: 1 }, vector: { similarity: 1 } } },
    { record: { key: 'memory/1' }, explain: { matches: [], vector: { similarity: 1 } } },
  ])
})

test('vectors are kept by content across starts, until the model changes', async () => {
  const { mock, embeddings, put, idsFor, disk } = await openHybrid()
  const sent = () => mock.texts().filter((text) => text === 'a kitten').length
  for (const id of '12') {
    await put(id, 'a kitten')
    await idsFor('cat')
  }
  expect(await (await openSpace({ embeddings }, disk)).idsFor('cat')).toEqual(['1', '2'])
  expect(sent()).toBe(1)
  const changed = await openSpace({ embeddings: { ...embeddings, model: 'two' } }, disk)
  expect(await changed.idsFor('cat')).toEqual(['1', '2'])
  expect(sent()).toBe(2)
  mock.padding = [0, 0]
  expect(await changed.idsFor('cat')).toEqual(['1', '2'])
  expect(sent()).toBe(3)
})

const answering = (body: string) => (response: ServerResponse) => response.end(body)
const NONSENSE = 'did not answer with one vector for each text'

test.each<[string, (response: ServerResponse) => unknown]>([
  ['answered HTTP 401 (check embeddings.keyFile)', (response) => response.writeHead(401).end('private')],
  ['answered HTTP 307, a redirect', (response) => response.writeHead(307, { location: '/other' }).end()],
  ['cannot be reached', (response) => response.destroy()],
  ['answered with far more', answering(' '.repeat(400_000))],
  [NONSENSE, answering('<html>private')],
  [NONSENSE, answering('{"data": []}')],
  [NONSENSE, answering('{"data": [{"embedding": [0, 0]}]}')],
  [NONSENSE, answering('{"data": [{"embedding": [1e999, "x"]}]}')],
])('search goes on when the endpoint %s, and takes it up again', async (reason, answer) => {
  const { mock, put, find, idsFor, clock, logs, search } = await openHybrid()
  mock.answer = (_texts, response) => answer(response)
  await put('1', 'a private kitten')
  const found = await find('private')
  expect(found).toMatchObject({ hits: [{}], ranking: 'text', degraded: expect.stringContaining(reason) })
  expect(await search.examine()).toMatchObject([{ status: 'warn' }])
  expect(found.degraded + logs.join()).not.toContain('private')

  mock.answer = undefined
  await clock.advance(2000)
  await until(async () => expect(await idsFor('cat')).toEqual(['1']))
  expect(mock.requests.every(({ path }) => path === '/v1/embeddings')).toBe(true)
})

test('only the first search waits for an endpoint that hangs', async () => {
  const { mock, put, find, clock } = await openHybrid()
  mock.answer = () => {}
  await put('1', 'a kitten')
  const first = find('kitten')
  await until(() => expect(mock.texts()).toContain('kitten'))
  await clock.advance(2000)
  const expected = { hits: [{}], ranking: 'text', degraded: expect.stringContaining('more than 2 s') }
  expect([await first, await find('kitten')]).toMatchObject([expected, expected])
})

test('a search says so when it has stopped waiting for a vector', async () => {
  const { mock, put, find, clock } = await openHybrid()
  mock.answer = (texts, response) => texts[0] === 'a kitten' || mock.answerWell(texts, response)
  await put('1', 'a kitten')
  const timers = vi.spyOn(clock, 'after')
  const found = find('kitten')
  await until(() => expect(timers.mock.calls.filter(([ms]) => ms === 2000)).toHaveLength(2))
  await clock.advance(2000)
  expect(await found).toMatchObject({
    hits: [{}],
    degraded: expect.stringContaining('yet to embed 1 record'),
  })
})

test('a text that the model refuses is cut or left out, and holds up no other', async () => {
  const { mock, put, find } = await openHybrid()
  mock.answer = (texts, response) =>
    texts.some((text) => text.length > 600 || text.includes('odd'))
      ? response.writeHead(400).end()
      : mock.answerWell(texts, response)
  await Promise.all([put('1', 'kitten '.repeat(5000)), put('2', 'an odd kitten'), put('3', 'a kitten')])
  expect(await find('odd')).toMatchObject({ ranking: 'text' })
  expect(await find('cat')).toMatchObject({
    hits: [{ record: { key: 'memory/1' } }, { record: { key: 'memory/3' } }],
    degraded: expect.stringContaining('refused 1 record'),
  })
  expect(Math.max(...mock.texts().map((text) => text.length))).toBeLessThanOrEqual(2000)
})
