import { expect, test } from 'vitest'
import { Refusal } from '../../did/refusal.ts'
import { sleep } from '../../node/core/world.ts'
import { toRpcError } from '../../protocol/errors.ts'
import {
  answerWith,
  createTestNetwork,
  delay,
  dropAnswer,
  dropRequest,
  type Fault,
  refuseConnection,
} from '../support/network.ts'
import { both, CANCEL, GET, keyCaller, MINUTE, pair, SUBMIT, submission, takes, UPDATE } from './support.ts'

test('a quick task needs no second trip', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { requester, delegate } = await pair(net)
  const id = await delegate()
  await net.clock.advance(MINUTE)

  expect(await requester.task(id)).toMatchObject({ state: 'completed', output: 'hi', receipt: {} })
  expect(net.trips().flatMap(({ method }) => method.match(/task.*/) ?? [])).toEqual(['task.submit'])
})

test('a key names one task across a lost answer and restarts, for one input and one requester', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { requester, worker, delegate, states, handler } = await pair(net, { offer: { allow: ['anyone'] } })
  const mend = net.intercept({ method: SUBMIT }, dropAnswer)
  const id = await delegate('hi', { key: 'k1' })
  await net.clock.advance(100)
  await requester.restart()
  await worker.restart()
  mend()

  expect(await delegate('hi', { key: 'k1' })).toBe(id)
  await net.settle()
  expect(await states(id)).toEqual(both('completed'))
  expect(handler).toHaveBeenCalledOnce()
  await expect(delegate('ho', { key: 'k1' })).rejects.toMatchObject({ code: 'idempotency_conflict' })
  const other = await net.join('other')
  expect((await other.delegate(worker.did, 'echo', 'hi', { key: 'k1' })).id).not.toBe(id)
  await net.settle()
  expect(handler).toHaveBeenCalledTimes(2)
})

test('one task id from two requesters is two tasks', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { worker } = await pair(net, { offer: { allow: ['anyone'] } })

  for (const input of ['a', 'b']) {
    const { result } = await keyCaller(net).call(worker, SUBMIT, submission('t1', { input, wait_ms: '100' }))
    expect(result).toMatchObject({ task_id: 't1', output: input })
  }
})

test('a retry learns its task though the right to call has lapsed', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { delegate, states, handler, offer } = await pair(net)
  const mend = net.intercept({ method: SUBMIT }, dropAnswer)
  const id = await delegate()
  await net.clock.advance(100)
  await offer({ allow: [] })
  mend()
  await net.settle()

  expect(await states(id)).toEqual(both('completed'))
  expect(handler).toHaveBeenCalledOnce()
})

test('a peer that answers 503 twice gets the task once', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { delegate, states, handler } = await pair(net)
  net.intercept({ method: SUBMIT }, answerWith(503), 2)
  const id = await delegate()
  await net.settle()

  expect(await states(id)).toEqual(both('completed'))
  expect(net.trips({ method: SUBMIT })).toHaveLength(3)
  expect(handler).toHaveBeenCalledOnce()
})

test('a peer that answers 410 is given up, and the agent told', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { requester, delegate } = await pair(net)
  net.intercept({ method: SUBMIT }, answerWith(410))
  const id = await delegate()
  await net.settle()

  expect(await requester.task(id)).toMatchObject({ state: 'failed', error: { code: 'gone' } })
  expect(
    requester.keys('log/events/').map((key) => JSON.parse(requester.disk.get(key) ?? '')),
  ).toContainEqual(expect.objectContaining({ type: 'outbox.abandoned', about: id }))
  expect(net.trips({ method: SUBMIT })).toHaveLength(1)
})

test.each([0, 1])('Retry-After is honoured, with %i other failures just before it', async (others) => {
  await using net = createTestNetwork({ seed: 3 })
  const { delegate, states } = await pair(net)
  const late =
    (ms: number, fault: Fault): Fault =>
    (pass, trip, clock) =>
      sleep(clock, ms).then(() => fault(pass, trip, clock))
  net.intercept({ method: SUBMIT }, late(50, dropRequest), others)
  net.intercept({ method: SUBMIT }, late(80, answerWith(503, { 'retry-after': '40' })), 1)
  if (others > 0) await delegate()
  const id = await delegate()
  await net.clock.advance(39_000)

  expect(net.trips({ method: SUBMIT })).toHaveLength(1 + others)
  await net.settle(5000)
  expect(await states(id)).toEqual(both('completed'))
})

test.each(['url', 'did'] as const)(
  'a task for a peer that is down, by %s, outlives a restart',
  async (by) => {
    await using net = createTestNetwork({ seed: 3 })
    const { requester, worker, states } = await pair(net)
    worker.crash()
    const { id } = await requester.delegate(worker[by], 'echo', 'hi')
    await requester.restart()
    await net.clock.advance(5 * MINUTE)

    expect(await requester.task(id)).toMatchObject({ state: 'queued', waiting: {} })
    expect(net.trips().length).toBeLessThan(30)
    await worker.start()
    await net.settle()
    expect(await states(id)).toEqual(both('completed'))
  },
)

test('a task expires while it is certainly unsent', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { requester, delegate, handler } = await pair(net, { requester: { tasks: { deliverWithin: '1m' } } })
  net.intercept({ method: SUBMIT }, refuseConnection)
  const ids = [await delegate('a', { deadline: '10s' }), await delegate('b')]
  await net.settle()

  for (const id of ids) expect(await requester.task(id)).toMatchObject({ state: 'expired' })
  expect(handler).not.toHaveBeenCalled()
})

test("a task that may have been sent is overdue until the worker's word", async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { requester, delegate, states } = await pair(net)
  net.intercept({ method: SUBMIT }, dropAnswer, 1)
  const mend = net.intercept({ method: SUBMIT }, refuseConnection)
  const id = await delegate('hi', { deadline: '10s' })
  await net.clock.advance(MINUTE)

  expect(await requester.task(id)).toMatchObject({ state: 'queued', overdue: true })
  mend()
  await net.settle()
  expect(await states(id)).toEqual(both('completed'))
})

test('a task canceled before it is sent never leaves', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { requester, worker, delegate } = await pair(net)
  worker.crash()
  const id = await delegate()

  expect(await requester.api.tasks.cancel({ id })).toMatchObject({ state: 'canceled' })
  await worker.start()
  await net.clock.advance(MINUTE)
  expect(net.trips({ method: SUBMIT })).toEqual([])
})

test('cancelling an id that the worker never saw bars the submit that comes late', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { requester, worker, delegate, handler } = await pair(net)
  net.intercept({ method: SUBMIT }, delay(MINUTE))
  const id = await delegate()
  await requester.api.tasks.cancel({ id })
  await net.clock.advance(2 * MINUTE)

  expect(await requester.task(id)).toMatchObject({ state: 'canceled' })
  expect(net.trips({ method: CANCEL })).toHaveLength(1)
  expect(worker.keys('task/')).toEqual([])
  expect(handler).not.toHaveBeenCalled()
})

test('polling finishes a task whose pushes are lost', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { delegate, states } = await pair(net, { handler: takes(net, 20_000) })
  net.intercept({ method: UPDATE }, dropRequest)
  const id = await delegate()
  await net.clock.advance(2 * MINUTE)

  expect(await states(id)).toEqual(both('completed'))
})

test('polling goes on after a slow poll is overtaken by a push', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { delegate, states } = await pair(net, {
    async handler(input, task) {
      await sleep(net.clock, 4000)
      await task.progress('half')
      await sleep(net.clock, 20_000)
      return input
    },
  })
  net.intercept({ method: GET }, (pass) => pass().finally(() => sleep(net.clock, 8000)), 1)
  net.intercept({ method: UPDATE }, delay(0), 1)
  net.intercept({ method: UPDATE }, dropRequest)
  const id = await delegate()
  await net.clock.advance(2 * MINUTE)

  expect(await states(id)).toEqual(both('completed'))
})

test('a did:key requester polls, and is never pushed to', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { worker, delegate, states } = await pair(net, {
    handler: takes(net, 5000),
    requester: { didMethod: 'key' },
  })
  const id = await delegate()
  await net.settle()

  expect(await states(id)).toEqual(both('completed'))
  expect(net.trips({ from: worker })).toEqual([])
})

test('one slow peer delays no other', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { requester, delegate, states, handler } = await pair(net)
  const slow = await net.join('slow')
  await slow.offer('echo', handler, { allow: [requester.did] })
  net.intercept({ to: slow, method: SUBMIT }, delay(MINUTE))
  for (let count = 0; count < 70; count++) await requester.delegate(slow.did, 'echo', count)
  const id = await delegate()
  await net.clock.advance(100)

  expect(await states(id)).toEqual(both('completed'))
  expect(handler).toHaveBeenCalledOnce()
})

test.each([
  ['requester', false],
  ['requester', true],
  ['worker', false],
  ['worker', true],
] as const)('nothing is lost to a failed write on the %s (it lands: %s)', async (side, lands) => {
  await using net = createTestNetwork({ seed: 3 })
  const nodes = await pair(net, { handler: takes(net, 1000) })
  const ids = [await nodes.delegate('a')]
  await net.clock.advance(700)
  nodes[side].store.failWrites({ lands })
  await net.clock.advance(5000)
  if (side === 'worker') ids.push(await nodes.delegate('b'))
  else await expect(nodes.delegate('b')).rejects.toMatchObject({ code: 'unavailable' })
  nodes[side].store.recover()
  ids.push(await nodes.delegate('c'))
  await net.settle()
  await nodes[side].restart()

  for (const id of ids) expect(await nodes.states(id)).toEqual(both('completed'))
  expect(nodes.handler).toHaveBeenCalledTimes(ids.length)
})

test('a task is not sent while the write that calls it unsent is in doubt', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { requester, delegate, handler } = await pair(net)
  const failAndRefuse: Fault = (...args) => {
    requester.store.failWrites({ lands: true })
    return refuseConnection(...args)
  }
  net.intercept({ method: SUBMIT }, failAndRefuse, 1)
  const id = await delegate()
  await net.clock.advance(5000)
  requester.store.recover()
  await requester.api.tasks.cancel({ id })
  await net.settle()

  expect(await requester.task(id)).toMatchObject({ state: 'canceled' })
  expect(handler).not.toHaveBeenCalled()
})

test.for(['clock_skew', 'rate_limited', 'did_unresolvable'] as const)(
  'a task that was turned away as %s is not written off while a copy of it could be served',
  async (code) => {
    await using net = createTestNetwork({ seed: 3 })
    const { requester, delegate, states } = await pair(net)
    const mend = net.intercept({ method: CANCEL }, dropRequest)
    let late: (() => Promise<unknown>) | undefined
    const error = toRpcError(new Refusal(code, 'not now'))
    net.intercept({ method: SUBMIT }, (pass, trip, clock) => {
      late ??= pass
      return answerWith(200, {}, JSON.stringify({ jsonrpc: '2.0', id: null, error }))(pass, trip, clock)
    })
    const id = await delegate()
    await net.clock.advance(100)
    await requester.api.tasks.cancel({ id })
    await net.clock.advance(100)
    const copy = late?.()
    await net.clock.advance(1000)
    await copy
    mend()
    await net.clock.advance(5 * MINUTE)

    expect(await states(id)).toEqual(both('completed'))
  },
)

test('a task that a full worker has refused is canceled at once, since no copy of it can be served', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { requester, delegate } = await pair(net, {
    handler: takes(net, MINUTE),
    worker: { limits: { peerOpenTasks: 1 } },
  })
  await delegate()
  await net.clock.advance(1000)
  const id = await delegate()
  await net.clock.advance(100)

  expect((await requester.api.tasks.cancel({ id })).state).toBe('canceled')
  expect(net.trips({ method: CANCEL })).toEqual([])
})

test("a task that waits on a wrong clock says to set the clocks, not to raise the peer's limit", async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { requester, worker, delegate } = await pair(net)
  await delegate()
  await net.settle()
  worker.skewMs = 10 * MINUTE
  const id = await delegate()
  await net.clock.advance(100)

  expect(JSON.stringify(await requester.task(id))).toMatch(/clock_skew.*Set both by NTP/)
})
