import { expect, test } from 'vitest'
import { SECURITY_PROFILE } from '../../protocol/envelope.ts'
import { CORE_PROFILE } from '../../protocol/negotiation.ts'
import { createTestNetwork } from '../support/network.ts'
import {
  both,
  caller,
  callerOf,
  GET,
  keyCaller,
  MINUTE,
  pair,
  post,
  SUBMIT,
  submission,
  takes,
} from './support.ts'

test('each kind of bad envelope gets its own code and changes nothing', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { requester, worker, handler } = await pair(net)
  const peer = await callerOf(net, requester)
  const used = await peer.sign(worker, SUBMIT, submission('t0'))
  await post(net, worker, used)
  await net.clock.advance(5000)
  const good = await peer.sign(worker, SUBMIT, submission())
  const withInput = (json: string) => good.replace('"hi"', json)
  const forger = caller(net, peer.did, { ...keyCaller(net).signer, keyId: peer.signer.keyId })
  const cases: [string, string, number][] = [
    [withInput('"ho"'), 'bad_signature', 1005],
    [await forger.sign(worker, SUBMIT, submission()), 'bad_signature', 1005],
    [good.replace(/"auth":.*?}},/, ''), 'unauthorized', 1005],
    [used, 'replayed', 9006],
    [await peer.sign(requester, SUBMIT, submission()), 'wrong_recipient', 1014],
    [await peer.sign(worker, SUBMIT, submission(), {}, -6 * MINUTE), 'clock_skew', 9005],
    [await peer.sign(worker, SUBMIT, submission(), {}, 2 * MINUTE), 'clock_skew', 9005],
    [withInput(`"${'x'.repeat(2 ** 20)}"`), 'too_large', 9001],
    [withInput('['.repeat(65) + ']'.repeat(65)), 'too_deep', 9002],
    [withInput('"ho","input":"hi"'), 'duplicate_key', 9003],
    [withInput('9007199254740993'), 'inexact_number', 9004],
    [good.slice(1), 'invalid_json', -32700],
    [`[${good}]`, 'unsupported', 1004],
    [await peer.sign(worker, 'anpnode.task.steal', submission()), 'unsupported', -32601],
    [await peer.sign(worker, SUBMIT, submission(), { profile: CORE_PROFILE }), 'unsupported', 1001],
    [await peer.sign(worker, SUBMIT, submission(), { colour: 'red' }), 'invalid_input', 1003],
    [await peer.sign(worker, SUBMIT, submission(), { operation_id: undefined }), 'invalid_input', 1003],
  ]
  const before = new Map(worker.disk)
  const answers = []
  for (const [text] of cases) answers.push(await post(net, worker, text))

  expect(answers.map(({ code, error }) => [code, error?.code])).toEqual(cases.map((row) => row.slice(1)))
  expect(worker.disk).toEqual(before)
  expect(handler).toHaveBeenCalledOnce()
  expect((await post(net, worker, good)).result).toMatchObject({ task_id: 't1' })
})

test('an envelope is refused as replayed after a restart', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { worker, delegate } = await pair(net)
  await delegate()
  await net.settle()
  await worker.restart()
  await net.clock.advance(5000)
  const before = new Map(worker.disk)

  expect((await post(net, worker, net.trips({ method: SUBMIT })[0]?.body as string)).code).toBe('replayed')
  expect(worker.disk).toEqual(before)
})

test('of two copies that arrive together, one is served', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { requester, worker, handler } = await pair(net)
  const body = await (await callerOf(net, requester)).sign(worker, SUBMIT, submission())
  const send = async () =>
    (await worker.process?.fetch(new Request(`${worker.url}/anp`, { method: 'POST', body })))?.text()
  const answers = await net.clock.run(Promise.all([send(), send()]))
  await net.settle()

  expect(answers.filter((text) => text?.includes('"replayed"'))).toHaveLength(1)
  expect(handler).toHaveBeenCalledOnce()
})

test('an operation repeats its result, and conflicts with another body', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { worker, handler } = await pair(net, { offer: { allow: ['anyone'] } })
  const peer = keyCaller(net)
  const meta = { operation_id: 'op' }
  const first = await peer.call(worker, SUBMIT, submission('t1', { wait_ms: '100' }), meta)

  expect(first.result).toMatchObject({ state: 'completed', output: 'hi' })
  expect((await peer.call(worker, SUBMIT, submission('t1'), meta)).result).toEqual(first.result)
  expect((await peer.call(worker, SUBMIT, submission('t1'))).result).toEqual(first.result)
  expect((await peer.call(worker, SUBMIT, submission('t2'), meta)).code).toBe('idempotency_conflict')
  expect((await peer.call(worker, SUBMIT, submission('t1', { input: 2 }))).code).toBe('idempotency_conflict')
  expect(handler).toHaveBeenCalledOnce()
})

test('a did:key caller costs no look-up, needs a rule, and sees only its own tasks', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const [friend, stranger] = [keyCaller(net), keyCaller(net)]
  const { worker } = await pair(net, { offer: { allow: [friend.did] } })

  expect((await friend.call(worker, SUBMIT, submission())).result).toMatchObject({ task_id: 't1' })
  expect((await stranger.call(worker, SUBMIT, submission())).code).toBe('forbidden')
  expect((await stranger.call(worker, GET, { task_id: 't1' })).code).toBe('not_found')
  expect(net.trips()).toEqual([])
})

test.each(['peerRate', 'rate'])('a known peer over limits.%s is told so, and served later', async (name) => {
  await using net = createTestNetwork({ seed: 1 })
  const { requester, worker } = await pair(net, { worker: { limits: { [name]: 1 } } })
  const peer = await callerOf(net, requester)
  const ask = () => peer.call(worker, 'anpnode.describe', {})
  await ask()
  await ask()
  const { code, error, response } = await ask()

  expect([code, response.status, response.headers.get('retry-after')]).toEqual(['rate_limited', 429, '1'])
  expect(error.message).toContain(`limits.${name})`)
  await net.clock.advance(1000)
  expect((await ask()).code).toBeUndefined()
})

test("strangers and forged names cannot spend a known peer's share", async () => {
  await using net = createTestNetwork({ seed: 1 })
  const limits = { strangerRate: 1, peerRate: 2, rate: 2 }
  const { requester, worker } = await pair(net, { worker: { limits } })
  const peer = await callerOf(net, requester)
  const forger = caller(net, peer.did, { ...keyCaller(net).signer, keyId: peer.signer.keyId })
  const refusals = []
  for (let round = 0; round < 8; round++) {
    refusals.push((await keyCaller(net).call(worker, 'anpnode.describe', {})).error?.message)
    expect((await forger.call(worker, 'anpnode.describe', {})).code).toBe('bad_signature')
  }

  expect(refusals.at(-1)).toContain('limits.strangerRate')
  expect((await peer.call(worker, SUBMIT, submission())).code).toBeUndefined()
})

test('invented DIDs cause no more look-ups than limits.lookupRate', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const worker = await net.join('worker', { limits: { lookupRate: 1 } })
  const messages = []
  for (const did of ['did:web:a.test', 'did:web:b.test', 'did:web:c.test']) {
    const invented = caller(net, did, { ...keyCaller(net).signer, keyId: `${did}#k` })
    messages.push((await invented.call(worker, 'anpnode.describe', {})).error.message)
  }

  expect(messages[2]).toContain('limits.lookupRate')
  expect(net.trips()).toHaveLength(2)
})

test.each([
  ['openTasks', 1, true],
  ['peerOpenTasks', 1, true],
  ['strangerOpenTasks', 1, false],
  ['stored', '4KiB', true],
  ['peerStored', '4KiB', true],
  ['strangerStored', '4KiB', false],
])('a task over limits.%s is refused by that name', async (name, limit, known) => {
  await using net = createTestNetwork({ seed: 1 })
  const friend = keyCaller(net)
  const { worker } = await pair(net, {
    handler: takes(net, MINUTE),
    offer: { allow: [friend.did, 'anyone'] },
    worker: { limits: { [name]: limit } },
  })
  const submit = (id: string) => (known ? friend : keyCaller(net)).call(worker, SUBMIT, submission(id))
  await submit('t1')
  const { code, error } = await submit('t2')

  expect([code, error.data.retryable]).toEqual(['rate_limited', true])
  expect(error.message).toContain(`limits.${name})`)
  expect((await friend.call(worker, SUBMIT, submission('t3'))).code).toBe(known ? 'rate_limited' : undefined)
})

test('a task that found no room is delivered once there is some', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const worker = { limits: { peerOpenTasks: 1 } }
  const { delegate, states } = await pair(net, { handler: takes(net, 5000), worker })
  const ids = [await delegate(), await delegate()]
  await net.settle()

  for (const id of ids) expect(await states(id)).toEqual(both('completed'))
})

test('anp.get_capabilities needs no proof', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const worker = await net.join('worker')
  const params = { meta: { profile: CORE_PROFILE, security_profile: SECURITY_PROFILE }, body: {} }
  const { result } = await post(net, worker, {
    jsonrpc: '2.0',
    id: '1',
    method: 'anp.get_capabilities',
    params,
  })

  expect(result).toMatchObject({
    service_did: worker.did,
    supported_profiles: expect.arrayContaining(['anpnode.task.v1']),
  })
})

test('an unlisted offer exists only for those whom it admits', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { requester, worker } = await pair(net, { offer: { unlisted: true } })
  const stranger = keyCaller(net)
  const published = await worker.process?.fetch(new Request(`${worker.url}/ad.json`))

  expect((await requester.api.peers.show({ peer: worker.url })).capabilities).toMatchObject([{ id: 'echo' }])
  expect((await stranger.call(worker, 'anpnode.describe', {})).result.capabilities).toEqual([])
  expect((await stranger.call(worker, SUBMIT, submission())).code).toBe('not_found')
  expect(await published?.text()).not.toContain('echo')
})

test('the worker checks the input itself, for a requester that did not', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { requester, worker, handler } = await pair(net, { offer: { inputSchema: { type: 'number' } } })
  const peer = await callerOf(net, requester)

  const { code, response } = await peer.call(worker, SUBMIT, submission('t1', { input: 'not a number' }))
  expect(code).toBe('invalid_input')
  expect(response.headers.get('x-content-type-options')).toBe('nosniff')
  expect(worker.keys('task/')).toEqual([])
  const { result } = await peer.call(worker, SUBMIT, submission('t2', { input: 2, wait_ms: '1000' }))
  expect(result.output).toBe(2)
  expect(handler).toHaveBeenCalledOnce()
})
