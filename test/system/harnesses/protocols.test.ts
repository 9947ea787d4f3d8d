// Agent Protocol and AG-UI, against their own clients.
import { HttpAgent } from '@ag-ui/client'
import { Client } from '@langchain/langgraph-sdk'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { type Daemon, Sandbox, until } from '../../support/processes.ts'
import { agentOf, startPair } from './support.ts'

const sandbox = new Sandbox()
let node: Daemon
let worker: Daemon
beforeAll(async () => void ({ node, worker } = await startPair(sandbox)))
afterAll(() => sandbox.clear())

async function sdkOf(name: string, space = 'default') {
  const { url, token } = await agentOf(node, name, { spaces: [space] })
  return new Client({
    apiUrl: url,
    apiKey: token,
    defaultHeaders: { 'x-anp-space': space },
    callerOptions: { maxRetries: 0 },
  })
}

test("LangGraph's own client uses the store", async () => {
  const { store } = await sdkOf('store')
  await store.putItem(['users', 'ann'], 'tea', { text: 'green tea', cups: 2 })
  await store.putItem(['users', 'ann'], 'tea', { text: 'jasmine tea', cups: 3 })
  await store.putItem(['users', 'bob'], 'bread', { text: 'rye bread', cups: 0 })
  expect(await store.getItem(['users', 'ann'], 'tea')).toMatchObject({
    namespace: ['users', 'ann'],
    key: 'tea',
    value: { cups: 3 },
    createdAt: expect.any(String),
  })
  const keys = async (prefix: string[], options = {}) =>
    (await store.searchItems(prefix, options)).items.map(({ key }) => key).sort()
  expect(await keys(['users'])).toEqual(['bread', 'tea'])
  expect(await keys(['users', 'bob'])).toEqual(['bread'])
  expect(await keys(['users'], { filter: { cups: { $gt: 1 } } })).toEqual(['tea'])
  expect(await keys(['users'], { query: 'rye' })).toEqual(['bread'])
  expect([await keys(['users'], { limit: 1 }), await keys(['users'], { offset: 1 })].flat().sort()).toEqual([
    'bread',
    'tea',
  ])
  expect((await store.listNamespaces({ maxDepth: 1 })).namespaces).toEqual([['memory'], ['users']])
  expect((await node.must('memory', 'search', 'jasmine')).items).toMatchObject([
    { trust: 'agent', revision: 2 },
  ])
  await store.deleteItem(['users', 'ann'], 'tea')
  expect(await store.getItem(['users', 'ann'], 'tea')).toBeNull()

  await node.client.memory.add({ body: 'Gulls nest on the pier', untrusted: true })
  expect((await store.searchItems(['memory'], { query: 'gulls' })).items[0]?.value).toEqual({
    text: 'Gulls nest on the pier',
    untrusted: true,
  })
  const { text } = await node.client.prompt.build()
  await store.putItem(['role'], 'clerk', { text: 'Change.' })
  expect((await node.client.prompt.build()).text).toBe(text)
  expect((await (await sdkOf('apart', 'other')).store.searchItems([])).items).toEqual([])
})

test("LangGraph's own client uses threads", async () => {
  const { threads } = await sdkOf('threads')
  const { thread_id: id } = await threads.create({ metadata: { user: 'ann' } })
  await threads.create({ metadata: { user: 'bob' } })
  await expect(threads.create({ threadId: id })).rejects.toMatchObject({ status: 409 })
  await threads.updateState(id, { values: { step: 1 } })
  await threads.updateState(id, { values: { step: 2 } })
  await threads.update(id, { metadata: { topic: 'tea' } })
  expect(await threads.get(id)).toMatchObject({
    metadata: { user: 'ann', topic: 'tea' },
    values: { step: 2 },
    status: 'idle',
  })
  expect(await threads.search({ metadata: { user: 'ann' } })).toMatchObject([{ thread_id: id }])
  const history = await threads.getHistory(id)
  expect(history.map(({ values }: any) => values.step)).toEqual([2, 2, 1, undefined])
  expect((await threads.getState(id, history[2]!.checkpoint.checkpoint_id!)).values).toEqual({ step: 1 })
  const copy = await threads.copy(id)
  await threads.delete(id)
  await expect(threads.get(id)).rejects.toMatchObject({ status: 404 })
  expect(await threads.getHistory(copy.thread_id)).toHaveLength(4)
})

function follow(token: string, path: string) {
  const agent = new HttpAgent({ url: node.apiUrl + path, headers: { authorization: `Bearer ${token}` } })
  const events: any[] = []
  const ended = agent.runAgent({}, { onEvent: ({ event }) => void events.push(event) })
  return { agent, events, ended }
}

test("AG-UI's own client follows a task to its end", async () => {
  await worker.client.offers.add({ name: 'slow', handler: { type: 'pull' }, allow: [node.did] })
  const { client, token } = await agentOf(node, 'page')
  const { id } = await client.delegate('worker', 'slow', 'go', { detach: true })
  const { agent, events, ended } = follow(token, `/v1/ag-ui/tasks/${id}`)
  const [{ lease }] = (await worker.client.work.claim({ wait: '30s' })).items as [any]
  await worker.client.work.progress({ lease, message: 'halfway' })
  await until(() => JSON.stringify(events).includes('halfway'))
  await worker.client.work.complete({ lease, output: 'all done' })
  await ended
  expect([events[0].type, events.at(-1).type]).toEqual(['RUN_STARTED', 'RUN_FINISHED'])
  expect(JSON.stringify([agent.state, agent.messages])).toMatch(/completed[^]*all done/)
})

test("AG-UI's own client follows a space, until its token is revoked", async () => {
  const { client, token } = await agentOf(node, 'board', { spaces: ['board'] })
  const put = (key: string, body: string, ifRevision = 0) =>
    client.state.put({ space: 'board', key, body, ifRevision })
  await put('memory/a', 'first')
  const { agent, ended } = follow(token, '/v1/ag-ui/state?space=board')
  const sees = (text: string, is = true) =>
    until(() => JSON.stringify(agent.state).includes(text) === is, text)
  await sees('first')
  await put('memory/b', 'second')
  await put('memory/a', 'third', 1)
  await sees('third')
  await sees('second')
  await node.client.memory.forget({ space: 'board', keys: ['memory/b'] })
  await sees('second', false)
  await node.client.tokens.revoke({ name: 'board' })
  await node.client.state.put({ space: 'board', key: 'memory/c', body: 'too late' })
  await ended.catch(() => {})
  expect(JSON.stringify(agent.state)).not.toMatch(/first|too late/)
})
