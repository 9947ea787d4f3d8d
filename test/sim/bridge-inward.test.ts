import { expect, test, vi } from 'vitest'
import type { SettingsInput } from '../../config/settings.ts'
import type { AnpNode } from '../../node/index.ts'
import type { FunctionHandler, OfferOptions } from '../../node/tasks/index.ts'
import { answerWith, createTestNetwork, refuseConnection } from '../support/network.ts'
import { a2aCaller, bearer, callPlain, doorOf, knock, legacy, rpc, saying, signed } from './bridge-support.ts'
import { caller, DAY, GET, HOUR, keyCaller, MINUTE, takes } from './support.ts'

const LATER = { returnImmediately: true }

async function meet(settings: SettingsInput = {}) {
  const net = createTestNetwork({ seed: 8 })
  const worker = await net.join('worker', { bridges: { a2a: true }, ...settings })
  const door = doorOf(net, worker)
  const { did, signer } = keyCaller(net)
  const tokens = []
  for (const name of ['one', 'two'])
    tokens.push((await worker.api.tokens.create({ name, scope: 'a2a' })).token)
  const [one, two, anonymous] = [a2aCaller(door, tokens[0]), a2aCaller(door, tokens[1]), a2aCaller(door)]
  const offer = async (handler: FunctionHandler, options?: OfferOptions) => {
    const spy = vi.fn(handler)
    await worker.offer('echo', spy, { allow: ['anyone'], ...options })
    return spy
  }
  const start = async (more: object = {}, as = one) =>
    (await as('SendMessage', { message: saying('hi'), configuration: { ...LATER, ...more } })).result.task
      .id as string
  return {
    net,
    worker,
    door,
    did,
    signer,
    tokens,
    one,
    two,
    anonymous,
    offer,
    start,
    [Symbol.asyncDispose]: () => net[Symbol.asyncDispose](),
  }
}

const askTwice: FunctionHandler = async (_input, task) => [
  await task.ask('First?'),
  await task.ask('Second?'),
]

test('a body that was added to a request signed without one is refused, as is a replay after a restart', async () => {
  await using m = await meet()
  const handler = await m.offer((input) => input)
  const body = rpc('echo', { input: 'hi' })
  const added = await knock(m.door, '/rpc', body, await signed(m.door, m.signer, '/rpc', ''))
  expect([added.status, added.headers.get('www-authenticate')]).toEqual([
    401,
    expect.stringMatching(/^DIDWba realm="worker.test", error="invalid_signature".*content-digest/),
  ])
  const headers = await signed(m.door, m.signer, '/rpc', body)
  expect((await knock(m.door, '/rpc', body, headers)).result).toBe('hi')
  await m.worker.restart()
  expect(await knock(m.door, '/rpc', body, headers)).toMatchObject({ status: 401, code: 'replayed' })
  expect(handler).toHaveBeenCalledOnce()
})

test('a signature for another node is refused here, whatever Host says, and the legacy header is off', async () => {
  await using m = await meet()
  await m.offer((input) => input)
  const body = rpc('echo', { input: 'hi' })
  const headers = await signed({ ...m.door, url: 'https://other.test' }, m.signer, '/rpc', body)
  expect((await knock({ ...m.door, url: 'https://other.test' }, '/rpc', body, headers)).code).toBe(
    'bad_signature',
  )
  expect((await knock(m.door, '/rpc', body, await legacy(m.door, m.signer))).code).toBe('unauthorized')
})

test('a signature from another time is refused', async () => {
  await using m = await meet()
  await m.offer((input) => input)
  for (const offMs of [-6 * MINUTE, 2 * MINUTE]) {
    const door = { ...m.door, now: () => m.door.now() + offMs }
    expect(await callPlain(door, m.signer, 'echo', { input: 1 })).toMatchObject({
      status: 401,
      code: 'clock_skew',
    })
  }
})

test('a bridge that is switched off serves nothing, and is not described', async () => {
  await using m = await meet({ bridges: { anp: false } })
  for (const [path, body] of [
    ['/rpc', '{}'],
    ['/openrpc.json'],
    ['/a2a', '{}'],
    ['/.well-known/agent-card.json'],
  ])
    expect((await knock(m.door, path as string, body)).status).toBe(404)
  expect((await knock(m.door, '/ad.json', undefined)).text).not.toMatch(/openrpc|A2A/)
})

test('an unlisted offer is described only to one whom it admits', async () => {
  await using m = await meet()
  await m.offer((input) => input, { allow: [m.did, 'token:one'], unlisted: true })
  const seen = [
    await knock(m.door, '/openrpc.json', undefined),
    await knock(
      m.door,
      '/openrpc.json',
      undefined,
      await signed(m.door, keyCaller(m.net).signer, '/openrpc.json'),
    ),
    await knock(
      m.door,
      '/openrpc.json',
      undefined,
      await signed(m.door, { ...keyCaller(m.net).signer, keyId: m.signer.keyId }, '/openrpc.json'),
    ),
    await knock(m.door, '/.well-known/agent-card.json', undefined),
    await knock(m.door, '/a2a/echo/.well-known/agent-card.json', undefined),
    await m.two('GetExtendedAgentCard', {}),
    await m.two('SendMessage', { message: saying('hi') }),
    await knock(m.door, '/openrpc.json', undefined, await signed(m.door, m.signer, '/openrpc.json')),
    await m.one('GetExtendedAgentCard', {}),
  ]
  expect(seen.map(({ text }) => text.includes('echo'))).toEqual([
    false,
    false,
    false,
    false,
    false,
    false,
    false,
    true,
    true,
  ])
})

test("a plain caller answers its task's questions, and nobody else sees that task", async () => {
  await using m = await meet()
  await m.offer(askTwice)
  const { task_id, question } = (await callPlain(m.door, m.signer, 'echo', { input: 1 })).error.data.details
  expect(question).toBe('First?')
  expect(
    (await callPlain(m.door, keyCaller(m.net).signer, 'rpc.wait', { task_id, answer: 0 })).error.message,
  ).toMatch(/no task/)
  expect((await m.anonymous('GetTask', { id: task_id })).error.code).toBe(-32001)
  expect(
    (await callPlain(m.door, m.signer, 'rpc.wait', { task_id, answer: 'a' })).error.data.details.question,
  ).toBe('Second?')
  await m.worker.api.blocks.add({ who: m.did })
  expect((await callPlain(m.door, m.signer, 'rpc.wait', { task_id, answer: 'x' })).code).toBe('forbidden')
  await m.worker.api.blocks.remove({ who: m.did })
  expect((await callPlain(m.door, m.signer, 'rpc.wait', { task_id, answer: 'b' })).result).toEqual(['a', 'b'])
})

test('a repeated messageId is one task: at once, after a restart, and until the task is pruned', async () => {
  await using m = await meet()
  const handler = await m.offer((input) => input)
  const message = saying('hi')
  const idOf = async (as = m.one, sent = message) =>
    (await as('SendMessage', { message: sent })).result.task.id
  const request = () =>
    new Request(`${m.door.url}/a2a`, {
      method: 'POST',
      body: rpc('SendMessage', { message }),
      headers: { 'content-type': 'application/json', ...bearer(m.tokens[0]) },
    })
  const racing = Array.from(
    { length: 5 },
    async () => ((await (await (m.worker.process as AnpNode).fetch(request())).json()) as any).result.task.id,
  )
  const ids = await m.net.clock.run(Promise.all(racing))
  await m.worker.restart()
  expect(new Set([...ids, await idOf()]).size).toBe(1)
  expect(handler).toHaveBeenCalledOnce()
  expect((await m.one('SendMessage', { message: { ...message, parts: [{ text: 'other' }] } })).code).toBe(
    'idempotency_conflict',
  )

  // An id is its caller's own. Without a token, only the whole message finds a task.
  const others = [
    await idOf(m.two),
    await idOf(m.anonymous),
    await idOf(m.anonymous, { ...message, parts: [{ text: 'other' }] }),
  ]
  expect(new Set([ids[0], ...others, await idOf(m.anonymous)]).size).toBe(4)
  m.worker.skewMs = 31 * DAY
  await m.net.clock.advance(3 * HOUR)
  expect(m.worker.keys('a2a-')).toEqual([])
})

test('a repeated answer is not taken for the next question', async () => {
  await using m = await meet()
  await m.offer(askTwice)
  const { id } = (await m.one('SendMessage', { message: saying('go') })).result.task
  const message = saying('a', { taskId: id })
  for (const _ of [1, 2])
    expect((await m.one('SendMessage', { message })).result.task.status.message.parts).toEqual([
      { text: 'Second?' },
    ])
  expect(
    (await m.one('SendMessage', { message: saying('b', { taskId: id }) })).result.task.artifacts[0].parts,
  ).toEqual([{ data: ['a', 'b'] }])
  expect((await m.one('SendMessage', { message: saying('c', { taskId: id }) })).error.code).toBe(-32004)
})

test("one caller can do nothing with another's task, and a token for A2A opens nothing else", async () => {
  await using m = await meet()
  await m.offer(takes(m.net, HOUR))
  const id = await m.start()
  const attempts: [string, object][] = [
    ...['GetTask', 'CancelTask', 'SubscribeToTask', 'tasks/pushNotificationConfig/list'].map(
      (method): [string, object] => [method, { id }],
    ),
    ['SendMessage', { message: saying('x', { taskId: id }) }],
    ['CreateTaskPushNotificationConfig', { taskId: id, url: 'https://hook.test' }],
    ['DeleteTaskPushNotificationConfig', { taskId: id, id }],
  ]
  for (const as of [m.two, m.anonymous])
    for (const attempt of attempts) expect((await as(...attempt)).error.code).toBe(-32001)
  expect((await m.two('ListTasks', {})).result.tasks).toEqual([])
  expect((await m.one('ListTasks', { status: 'TASK_STATE_WORKING' })).result.tasks).toMatchObject([{ id }])
  expect((await m.one('ListTasks', { contextId: 'other' })).result.tasks).toEqual([])
  expect((await m.anonymous('ListTasks', {})).status).toBe(401)

  const { token } = await m.worker.api.tokens.create({ name: 'own', scope: 'admin' })
  expect((await a2aCaller(m.door, token)('GetTask', { id })).status).toBe(401)
  await m.worker.api.tokens.revoke({ name: 'one' })
  expect((await m.one('GetTask', { id })).status).toBe(401)
})

test('a stream stops once its token is revoked', async () => {
  await using m = await meet()
  await m.offer(async (_input, task) => {
    await takes(m.net, MINUTE)(null, task)
    await m.worker.process?.api.tokens.revoke({ name: 'one' })
    return 'secret'
  })
  const { text, events } = await m.one('SendStreamingMessage', { message: saying('hi') })
  expect([events.length, text.includes(':\n\n'), text.includes('secret')]).toEqual([1, true, false])
})

test('callers who wait keep no request out, and cannot wait without number', async () => {
  await using m = await meet({ limits: { openRequests: 8 } })
  await m.offer(takes(m.net, HOUR))
  const id = await m.start()
  const sent = {
    method: 'POST',
    body: rpc('SubscribeToTask', { id }),
    headers: { 'content-type': 'application/json', ...bearer(m.tokens[0]) },
  }
  let ended = 0
  for (let count = 0; count < 20; count++) {
    const response = await m.net.clock.run(
      m.worker.process?.fetch(new Request(`${m.door.url}/a2a`, sent)) as Promise<Response>,
    )
    void response.text().then(() => ended++)
  }
  await m.net.clock.advance(MINUTE)
  expect([ended, (await m.two('ListTasks', {})).status]).toEqual([18, 200])
})

test('bad requests to A2A are refused by their own codes, and leave nothing behind', async () => {
  await using m = await meet()
  await m.offer((input) => input, { allow: ['token:one'], inputSchema: { type: 'object' } })
  const send = (parts: object[], as = m.one) => as('SendMessage', { message: saying('', { parts }) })
  const file = { raw: 'AAAA' }
  const answers = [
    await knock(m.door, '/a2a', '{'),
    await knock(m.door, '/a2a', `[${rpc('GetTask', {})}]`),
    await knock(m.door, '/a2a', rpc('GetTask', { id: 'x' }), { 'content-type': 'text/plain' }),
    await knock(m.door, '/a2a', rpc('GetTask', { id: 'x' }), { 'a2a-version': '2.0' }),
    await m.one('constructor', {}),
    await send([]),
    await send([{ raw: '!' }]),
    await send([{ url: 'https://worker.test/ad.json' }]),
    await send([{ text: 'no object' }, file]),
    await send([{ data: {} }, file], m.two),
  ]
  expect(answers.map(({ error }) => error.code)).toEqual([
    -32700, -32600, -32600, -32009, -32601, -32602, -32602, -32005, -32602, 1006,
  ])
  expect([m.worker.keys('task/'), m.worker.keys('attachment/'), m.net.trips()]).toEqual([[], [], []])
  expect((await send([{ text: '{"n": 1}' }])).result.task.artifacts[0].parts).toEqual([{ data: { n: 1 } }])
})

test('a notification outlasts a restart and an outage, and carries its credentials', async () => {
  await using m = await meet()
  const url = 'https://hook.test/a'
  const lift = m.net.intercept({ url }, refuseConnection)
  await m.offer((input) => input)
  await m.start({
    taskPushNotificationConfig: { url, token: 't', authentication: { scheme: 'Bearer', credentials: 'c' } },
  })
  await m.net.clock.advance(MINUTE)
  await m.worker.restart()
  lift()
  m.net.intercept({ url }, answerWith(204))
  await m.net.settle()
  const { headers, body = '' } = m.net.trips({ url }).at(-1) ?? {}
  expect(headers).toMatchObject({ authorization: 'Bearer c', 'x-a2a-notification-token': 't' })
  expect(JSON.parse(body).task.status.state).toBe('TASK_STATE_COMPLETED')
})

test.each(['revoked', 'blocked', 'anonymous'])('notifications stop for a caller who is %s', async (how) => {
  await using m = await meet()
  const url = 'https://hook.test/a'
  m.net.intercept({ url }, answerWith(500))
  await m.offer((input) => input)
  await m.start({ taskPushNotificationConfig: { url } }, how === 'anonymous' ? m.anonymous : m.one)
  await m.net.clock.advance(10_000)
  if (how === 'revoked') await m.worker.api.tokens.revoke({ name: 'one' })
  if (how === 'blocked') await m.worker.api.blocks.add({ who: 'token:one' })
  await m.net.settle(5 * MINUTE)
  expect(m.net.trips({ url }).length).toBeGreaterThan(0)
})

test('a task takes only so many addresses, and none that could forge a header', async () => {
  await using m = await meet()
  await m.offer(takes(m.net, HOUR))
  await m.worker.api.blocks.add({ who: 'domain:blocked.test' })
  const taskId = await m.start()
  const add = async (more: object) =>
    (await m.one('CreateTaskPushNotificationConfig', { taskId, url: 'https://hook.test', ...more })).code
  const bad = [
    { token: 'a\r\nb: c' },
    { url: 'http://hook.test' },
    { url: 'file:///etc/passwd' },
    { url: 'https://blocked.test' },
  ]
  for (const more of bad) expect(await add(more)).toMatch(/invalid_input|forbidden/)
  const codes = []
  for (let at = 0; at < 9; at++) codes.push(await add({ url: `https://hook.test/${at}` }))
  expect(codes.lastIndexOf(undefined)).toBe(7)
})

test('a plain caller is told of files that it cannot be sent', async () => {
  await using m = await meet()
  await m.offer((input, task) => task.attach('a.txt', 'a').then(() => input))
  expect((await callPlain(m.door, m.signer, 'echo', { input: 'see' })).json).toMatchObject({
    result: 'see',
    x_note: expect.stringContaining('files'),
  })
  expect((await callPlain(m.door, m.signer, 'echo', { input: null })).error.message).toMatch(
    /whole result is files/,
  )
})

test("a task that came by a bridge is none of its caller's in the node's own protocol", async () => {
  await using m = await meet()
  await m.offer((input) => input)
  await callPlain(m.door, m.signer, 'echo', { input: 'hi' })
  const [task] = (await m.worker.api.tasks.list()).items
  const answer = await caller(m.net, m.did, m.signer).call(m.worker, GET, { task_id: task?.id as string })
  expect(answer.code).toBe('not_found')
})
