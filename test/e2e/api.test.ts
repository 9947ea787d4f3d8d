import { get } from 'node:http'
import { createServer } from 'node:net'
import { expect, onTestFinished, test } from 'vitest'
import { ROUTES } from '../../client/calls.ts'
import { ApiError, createClient, type NodeEvent } from '../../client/index.ts'
import { listenOnLoopback, until } from '../support/processes.ts'
import { http, offerCommand, refusal, startPair } from './fixtures.ts'

const { sandbox, requester, worker, offer, delegate, submit, outcome } = await startPair()
await offer('echo', 'cat')
await offer('pull', '', { handler: { type: 'pull' } })

async function createAgent(node: typeof requester, name: string, peers: string[] = []) {
  const { token } = await node.client.tokens.create({ name, scope: 'agent', peers })
  return {
    token,
    client: createClient({ url: node.apiUrl, token }),
    headers: { authorization: `Bearer ${token}` },
  }
}

test('every route needs a token, and an agent cannot govern', async () => {
  const { headers, token } = await createAgent(requester, 'humble')
  const governing =
    /^(audit|blocks|credentials|keys|offers|reviews|tokens|trust)\.|^peers\.(add|remove)|^node\.(stop|doctor|move)|^tasks\.export|^memory\.(consent|forget|gc)|^spaces\.retain|^state\.(export|migrate|restore|verify)/
  for (const [name, template] of Object.entries({ ...ROUTES, events: 'GET /v1/events' })) {
    const route = template.replace(/\{\w+\}/g, 'x')
    expect((await http(requester, route, undefined, { authorization: 'Bearer wrong' })).status, name).toBe(
      401,
    )
    if (governing.test(name) && name !== 'tokens.self')
      expect((await http(requester, route, undefined, headers)).status, name).toBe(403)
  }
  expect(refusal(await requester.run(['offer', 'list', '--json'], { env: { ANP_TOKEN: token } })).code).toBe(
    'forbidden',
  )
  expect((await fetch(`${requester.url}/v1/status`, { headers })).status).toBe(404)
})

test('an agent reaches only its peers, and nothing is sent to another', async () => {
  let connections = 0
  const stranger = await listenOnLoopback(
    createServer((socket) => {
      connections++
      socket.destroy()
    }),
  )
  onTestFinished(stranger.close)
  const named = await createAgent(requester, 'named', [worker.url])
  const plain = await createAgent(requester, 'plain')
  const { id } = await named.client.delegate(worker.url, 'echo', 'hi')
  const forbidden = { code: 'forbidden' }
  for (const peer of [`http://localhost:${stranger.port}`, `did:web:localhost%3A${stranger.port}`]) {
    await expect(named.client.delegate(peer, 'echo', 'x', { detach: true })).rejects.toMatchObject(forbidden)
    await expect(named.client.peers.show({ peer })).rejects.toMatchObject(forbidden)
    await expect(named.client.peers.match({ peer, need: 'x' })).rejects.toMatchObject(forbidden)
    await expect(named.client.peers.terms({ peer, capability: 'echo' })).rejects.toMatchObject(forbidden)
  }
  expect(connections).toBe(0)

  await expect(plain.client.delegate(worker.did, 'echo', 'x')).rejects.toMatchObject(forbidden)
  await expect(plain.client.tasks.get({ id })).rejects.toMatchObject({ code: 'not_found' })
  expect((await plain.client.tasks.list()).items).toEqual([])
  await requester.client.peers.add({ name: 'worker', peer: worker.url })
  expect((await plain.client.delegate('worker', 'echo', 'saved')).output).toBe('saved')
})

test('a revoked token is refused at once', async () => {
  const { stdout } = await requester.run(['token', 'create', 'brief', '--scope', 'agent'])
  const client = createClient({ url: requester.apiUrl, token: stdout.trim() })
  expect((await client.node.status()).did).toBe(requester.did)
  await requester.run(['token', 'revoke', 'brief'])
  await expect(client.node.status()).rejects.toMatchObject({ code: 'unauthorized' })
})

test('a token that is revoked while it waits gets no task and no output', async () => {
  const [puller, asker] = [
    await createAgent(worker, 'puller'),
    await createAgent(requester, 'asker', [worker.did]),
  ]
  const codeOf = (waiting: Promise<unknown>) => waiting.catch((error: ApiError) => error.code)
  const claim = codeOf(puller.client.work.claim({ wait: '40s' }))
  // The claim was sent first, so it is waiting by the time that a whole task has been done.
  await delegate('echo')
  await worker.client.tokens.revoke({ name: 'puller' })
  const result = codeOf(
    asker.client.tasks.create({ peer: worker.did, capability: 'pull', input: 1, wait: '40s' }),
  )
  expect(await claim).toBe('unauthorized')

  const { id, lease } = await until(async () => (await worker.client.work.claim({ wait: '40s' })).items[0])
  await requester.client.tokens.revoke({ name: 'asker' })
  await worker.client.work.complete({ lease, output: 'private' })
  expect(await result).toBe('unauthorized')
  expect(await outcome(id)).toMatchObject({ state: 'completed', attempt: 1 })
})

test('an admin token can revoke itself', async () => {
  const { token } = await requester.client.tokens.create({ name: 'leaving', scope: 'admin' })
  expect(await createClient({ url: requester.apiUrl, token }).tokens.revoke({ name: 'leaving' })).toEqual({
    name: 'leaving',
  })
})

test('a foreign Host or Origin is refused, even with the token', async () => {
  const status = (headers: object) =>
    new Promise((resolve, reject) => {
      const options = { headers: { authorization: `Bearer ${requester.token}`, ...headers } }
      get(`${requester.apiUrl}/v1/status`, options, (response) => resolve(response.resume().statusCode)).on(
        'error',
        reject,
      )
    })
  expect(await status({ origin: requester.apiUrl })).toBe(200)
  for (const headers of [
    { host: 'rebound.example' },
    { host: 'localhost.example' },
    { origin: 'https://page.example' },
    { origin: 'null' },
    { origin: requester.url },
  ])
    expect(await status(headers), JSON.stringify(headers)).toBe(403)
})

test.each([
  ['POST /v1/tasks', '{', 400, 'invalid_json'],
  ['POST /v1/tasks', '[]', 400, 'invalid_input'],
  ['POST /v1/tasks', '{"input": 9007199254740993}', 400, 'inexact_number'],
  ['GET /v1/tasks/x?wait=30', undefined, 400, 'invalid_input'],
  ['GET /v1/tasks/%E0%A4%A', undefined, 404, 'not_found'],
  ['GET /v1/peers/did:web:%25zz', undefined, 400, 'invalid_input'],
  ['GET /v1/events?after=99999', undefined, 400, 'invalid_input'],
  ['GET /v1/nothing', undefined, 404, 'not_found'],
])('%s with %s is a %i', async (route, body, status, code) => {
  expect(await http(requester, route, body)).toMatchObject({ status, json: { error: { code } } })
})

test('the client refuses what JSON would change, and a body that is too large is named', async () => {
  for (const input of [Number.NaN, { n: 1n }])
    await expect(delegate('echo', input)).rejects.toBeInstanceOf(ApiError)
  for (const size of [2 ** 25, 4 * 2 ** 25])
    await expect(delegate('echo', 'x'.repeat(size))).rejects.toMatchObject({
      code: 'too_large',
      message: expect.stringContaining('limits.value'),
    })
})

test("a peer's schema of ^(a+)+$ gets an answer, and /healthz keeps answering", async () => {
  await offer('trap', 'cat', { inputSchema: { type: 'string', pattern: '^(a+)+$' } })
  const refused = submit('trap', `${'a'.repeat(50_000)}!`).catch((error: ApiError) => error.code)
  expect((await fetch(`${requester.apiUrl}/healthz`)).status).toBe(200)
  expect(await refused).toBe('invalid_input')
  expect((await delegate('trap', 'aaaa')).state).toBe('completed')
})

test('on a Unix socket, an event reader that drops after 2 of 5 resumes across a restart', async () => {
  const node = await sandbox.start('s', [], { ANP_NODE_API_SOCKET: 'api' })
  expect(node.apiUrl).toBe(`unix:${node.home}/api`)
  expect((await node.run(['status', '--json'])).json.did).toBe(node.did)
  await offerCommand(node, 'echo', 'cat')
  const runTask = () => requester.client.delegate(node.url, 'echo', '')
  const take = async (reader: AsyncGenerator<NodeEvent>, count: number) => {
    const ids: string[] = []
    while (ids.length < count) ids.push((await reader.next()).value.id)
    return ids
  }
  const done = new AbortController()
  onTestFinished(() => done.abort())
  const [dropping, staying] = [0, 1].map(() =>
    node.client.events({ after: '0', signal: done.signal }),
  ) as any[]
  await runTask()
  expect(await take(dropping, 2)).toEqual(['1', '2'])
  expect(await take(staying, 2)).toEqual(['1', '2'])
  await dropping.return()
  await runTask()

  await node.kill()
  await node.start()
  await runTask()
  const rest = ['3', '4', '5', '6', '7', '8', '9']
  expect(await take(node.client.events({ after: '2', signal: done.signal }), 7)).toEqual(rest)
  expect(await take(staying, 7)).toEqual(rest)
})
