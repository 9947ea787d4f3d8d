// What a delegated task does when its bridge fails. The agent here is a node that is called as if it were none.
import { describe, expect, test, vi } from 'vitest'
import type { FunctionHandler } from '../../node/tasks/index.ts'
import {
  answerWith,
  createTestNetwork,
  delay,
  dropAnswer,
  dropRequest,
  type Fault,
  refuseConnection,
} from '../support/network.ts'
import { HOUR, MINUTE, takes } from './support.ts'

const CARD = 'https://agent.test/.well-known/agent-card.json'
const AD = 'https://agent.test/ad.json'

async function meet(
  url: string,
  work: (net: ReturnType<typeof createTestNetwork>) => FunctionHandler = () => (input) => input,
) {
  const net = createTestNetwork({ seed: 8 })
  const node = await net.join('node')
  const agent = await net.join('agent', { bridges: { a2a: true } })
  const handler = vi.fn(work(net))
  await agent.offer('echo', handler, { allow: ['anyone'] })
  const delegate = async (options: object = {}) =>
    (await node.delegate(url, 'echo', 'hi', { bridge: true, ...options })).id
  const ended = async (id: string) => {
    await net.clock.until(() => !node.disk.has(`task-open/${id}`), HOUR)
    return node.task(id)
  }
  return {
    net,
    node,
    agent,
    handler,
    delegate,
    ended,
    [Symbol.asyncDispose]: () => net[Symbol.asyncDispose](),
  }
}

describe.each([
  { bridge: 'anp', url: AD, method: 'echo' },
  { bridge: 'a2a', url: CARD, method: 'SendMessage' },
])('by $bridge', ({ bridge, url, method }) => {
  test('a long task completes, and says what it lacks', async () => {
    await using m = await meet(url, (net) => takes(net, 2 * MINUTE))
    const id = await m.delegate({ key: 'k' })
    await m.net.clock.advance(MINUTE)
    expect([(await m.node.task(id)).state, await m.delegate({ key: 'k' })]).toEqual(['working', id])
    const task = await m.ended(id)
    expect(task).toMatchObject({
      output: 'hi',
      bridge,
      lacks: ['terms', 'receipt', 'safe_retry'],
      terms: undefined,
      receipt: undefined,
    })
    await expect(m.node.api.tasks.export({ id })).rejects.toThrow(/no terms or receipt/)
    expect(m.handler).toHaveBeenCalledOnce()
  })

  const IN_DOUBT: [string, Fault][] = [
    ['a lost request', dropRequest],
    ['a lost answer', dropAnswer],
    ['a 502', answerWith(502)],
    ['a 503', answerWith(503)],
    ['a page that is no answer', answerWith(200, {}, '<html>')],
    ['silence', delay(HOUR)],
  ]
  test.each(IN_DOUBT)('after %s it is not sent again', async (_name, fault) => {
    await using m = await meet(url)
    m.net.intercept({ method }, fault, 1)
    const task = await m.ended(await m.delegate())
    expect([task.state, task.error?.code, task.error?.message]).toEqual([
      'failed',
      'interrupted',
      expect.stringMatching(/is not known$/),
    ])
    await m.net.clock.advance(MINUTE)
    expect(m.net.trips({ method })).toHaveLength(1)
  })

  test.each([
    ['a refused connection', refuseConnection],
    ['a 429', answerWith(429, { 'retry-after': '5' })],
  ])('after %s it is sent again, also across a restart', async (_name, fault) => {
    await using m = await meet(url)
    const lift = m.net.intercept({ method }, fault)
    const id = await m.delegate()
    await m.net.clock.until(() => m.node.logs.some(({ event }) => event === 'outbox.retrying'))
    await m.node.restart()
    lift()
    expect((await m.ended(id)).output).toBe('hi')
    expect(m.handler).toHaveBeenCalledOnce()
  })

  test('a crash at any moment never sends it twice', async () => {
    const outcomes = new Set<string>()
    for (let ms = 0; ms < 24; ms += 2) {
      await using m = await meet(url)
      const id = await m.delegate()
      await m.net.clock.advance(ms)
      await m.node.restart()
      outcomes.add((await m.ended(id)).state)
      expect(m.net.trips({ method }).length).toBeLessThan(2)
    }
    expect([...outcomes].sort()).toEqual(['completed', 'failed'])
  })

  test('it waits for an agent that is down, and can be canceled until then', async () => {
    await using m = await meet(url)
    m.agent.crash()
    const [kept, dropped] = [await m.delegate(), await m.delegate()]
    expect((await m.node.api.tasks.cancel({ id: dropped })).state).toBe('canceled')
    await m.agent.start()
    expect((await m.ended(kept)).output).toBe('hi')
    expect(m.handler).toHaveBeenCalledOnce()
  })

  test('a block that comes while it waits keeps it from leaving', async () => {
    await using m = await meet(url)
    const lift = m.net.intercept({ method }, refuseConnection)
    const id = await m.delegate()
    await m.node.api.blocks.add({ who: 'domain:agent.test' })
    await m.net.clock.advance(100)
    lift()
    expect(await m.ended(id)).toMatchObject({ state: 'rejected', error: { code: 'forbidden' } })
  })

  test('a cancel and a deadline say whether the agent knows', async () => {
    await using m = await meet(url, (net) => takes(net, 5 * MINUTE))
    const [canceled, late] = [await m.delegate(), await m.delegate({ deadline: '1m' })]
    await m.net.clock.advance(10_000)
    await m.node.api.tasks.cancel({ id: canceled })
    const said = [await m.ended(canceled), await m.ended(late)].map(
      ({ state, error }) => `${state}: ${error?.message}`,
    )
    const wanted =
      bridge === 'a2a'
        ? [/^canceled: the agent canceled/, /^expired: .*the agent canceled it/]
        : [/^canceled: .*is not known/, /is not known/]
    expect(said).toEqual(wanted.map((pattern) => expect.stringMatching(pattern)))
  })
})

test('an A2A task is followed through an outage, and ends only when the agent does not know it', async () => {
  await using m = await meet(CARD, (net) => takes(net, MINUTE))
  for (const fault of [dropAnswer, answerWith(401), answerWith(500), answerWith(200, {}, '{"result":{}}')])
    m.net.intercept({ method: 'GetTask' }, fault, 1)
  expect((await m.ended(await m.delegate())).output).toBe('hi')
  m.net.intercept({ method: 'GetTask' }, answerWith(200, {}, '{"error":{"code":-32001}}'))
  expect((await m.ended(await m.delegate())).error?.message).toMatch(
    /no longer knows the task; whether the task ran is not known/,
  )
})

test('an answer to an A2A agent is not sent again on a guess either', async () => {
  await using m = await meet(CARD, () => (_input, task) => task.ask('Which?'))
  const id = await m.delegate()
  const asked = async () => (await m.node.api.tasks.get({ id, wait: '1m' })).question
  await asked()
  m.net.intercept({ method: 'SendMessage' }, dropRequest, 1)
  await m.node.api.tasks.answer({ id, answer: 'this' })
  expect([await asked(), m.net.trips({ method: 'SendMessage' }).length]).toEqual(['Which?', 2])
  m.net.intercept({ method: 'SendMessage' }, delay(HOUR), 1)
  await m.node.api.tasks.answer({ id, answer: 'that' })
  await m.net.clock.advance(1000)
  await m.node.restart()
  expect([await asked(), m.net.trips({ method: 'SendMessage' }).length]).toEqual(['Which?', 3])
  await m.node.api.tasks.answer({ id, answer: 'the other' })
  expect((await m.ended(id)).output).toBe('the other')
})

test('a bridge never stands in for a node', async () => {
  await using m = await meet(AD)
  expect(await m.ended(await m.delegate({ bridge: undefined }))).toMatchObject({
    bridge: undefined,
    receipt: { issuer: m.agent.did },
  })
  await expect(m.node.delegate(m.agent.did, 'echo', 'hi', { bridge: true })).rejects.toThrow(/needs the URL/)
  await expect(m.node.delegate(CARD, 'echo', 'hi', { bridge: false })).rejects.toThrow(
    /no terms, receipt or safe retry/,
  )

  // The same URL now serves a description without the node's own interface.
  await m.node.restart()
  const plain = JSON.stringify({ name: 'x', interfaces: [{ protocol: 'openrpc', url: '/openrpc.json' }] })
  for (const url of [AD, m.agent.url]) m.net.intercept({ url }, answerWith(200, {}, plain))
  for (const url of [AD, m.agent.url])
    await expect(m.node.delegate(url, 'echo', 'hi')).rejects.toThrow(/no node was found/)
  expect((await m.ended(await m.delegate())).bridge).toBe('anp')
})

test('a saved token goes to its own origin only, and a signature only to that of the description', async () => {
  await using m = await meet(CARD)
  const { token } = await m.agent.api.tokens.create({ name: 'partner', scope: 'a2a' })
  await m.node.api.bridges.add({ name: 'agent', peer: CARD, token })
  await m.ended((await m.node.delegate('agent', 'echo', 'hi')).id)
  expect(m.handler.mock.calls).toMatchObject([['hi', { caller: 'token:partner' }]])
  expect(
    JSON.stringify([await m.node.api.bridges.list({}), await m.node.api.audit.list({}), m.node.logs]),
  ).not.toContain(token)

  const moved: Fault = async (pass) => {
    const response = await pass()
    return {
      ...response,
      body: Buffer.from(
        Buffer.from(response.body)
          .toString()
          .replace(/agent\.test\/(a2a|rpc)"/g, 'third.test/$1"'),
      ),
    }
  }
  m.net.intercept({ method: 'GET', to: m.agent }, moved)
  await m.node.restart()
  await m.delegate()
  await m.net.clock.advance(1000)
  expect(m.net.trips({ url: 'https://third.test/a2a' })[0]?.headers).toEqual({ 'a2a-version': '1.0' })
  await expect(m.delegate({ require: ['domain:agent.test'] })).rejects.toThrow(/is at https:..third.test/)
  await expect(m.node.api.bridges.add({ name: 'agent', peer: CARD, token })).rejects.toThrow(
    /third.test, where its token would not be sent/,
  )
  await expect(m.node.delegate(AD, 'echo', 'hi', { bridge: true })).rejects.toThrow(
    /points to https:\/\/third.test/,
  )
})

test('an agent that claims a blocked DID is sent nothing', async () => {
  await using m = await meet(AD)
  await m.node.api.blocks.add({ who: m.agent.did })
  await expect(m.delegate()).rejects.toThrow(/block list/)
})

test.each([AD, CARD])("a node's refusal by %s is a rejection, with its code", async (url) => {
  await using m = await meet(url)
  await m.agent.offer('echo', m.handler, { allow: ['anyone'], price: '1 USD' })
  expect(await m.ended(await m.delegate())).toMatchObject({
    state: 'rejected',
    error: { code: 'terms_required' },
  })
})

test('a task that was stored for a node is rejected if its peer comes up as none', async () => {
  await using m = await meet(AD)
  const lift = m.net.intercept({ url: AD }, refuseConnection)
  const id = await m.delegate({ bridge: undefined })
  lift()
  m.net.intercept({ url: AD }, answerWith(200, {}, '{"name":"x","interfaces":[{"protocol":"openrpc"}]}'))
  expect(await m.ended(id)).toMatchObject({
    state: 'rejected',
    error: { message: expect.stringContaining('--bridge') },
  })
})

test("a method's only parameter is given by its name or just by its value", async () => {
  await using m = await meet(AD)
  const properties = { stay: { type: 'object' } }
  await m.agent.offer('echo', m.handler, { allow: ['anyone'], inputSchema: { type: 'object', properties } })
  for (const input of [{ nights: 1 }, { stay: { nights: 1 } }]) {
    const { id } = await m.node.delegate(AD, 'echo', input, { bridge: true })
    expect((await m.ended(id)).output).toEqual({ stay: { nights: 1 } })
  }
})
