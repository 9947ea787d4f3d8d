import { expect, test } from 'vitest'
import { sleep } from '../../node/core/world.ts'
import { createTestNetwork, type TestNetwork } from '../support/network.ts'
import { both, callerOf, MINUTE, pair, takes, UPDATE } from './support.ts'

test('cancel races complete 100 times, and a late update changes nothing', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { requester, worker, delegate, states } = await pair(net, { handler: takes(net, 600) })
  const asWorker = await callerOf(net, worker)
  const endings = new Set()
  for (let round = 0; round < 100; round++) {
    const id = await delegate()
    await net.clock.advance(590 + (round % 20))
    await requester.api.tasks.cancel({ id })
    await net.settle()
    const [here, there] = await states(id)
    await asWorker.call(requester, UPDATE, { task_id: id, state: 'working', seq: '99', attempt: '1' })

    expect([here, ...(await states(id))]).toEqual([there, there, there])
    endings.add(there)
  }
  expect(endings).toEqual(new Set(['completed', 'canceled: canceled']))
})

test.each([
  [1, 1, 'failed: interrupted', 1],
  [2, 1, 'completed', 2],
  [2, 2, 'failed: interrupted', 2],
])('with %i attempts and %i crashes a task ends as %s', async (attempts, crashes, ending, runs) => {
  await using net = createTestNetwork({ seed: 4 })
  const options = { handler: takes(net, 5000), offer: { attempts } }
  const { worker, delegate, states, handler } = await pair(net, options)
  const id = await delegate()
  for (let count = 0; count < crashes; count++) {
    await net.clock.advance(1000)
    await worker.restart()
  }
  await net.settle()

  expect(await states(id)).toEqual(both(ending))
  expect(handler.mock.calls.map(([, task]) => task.id)).toEqual(Array(runs).fill(id))
})

test("a handler's own failure is not retried, and its text stays with the worker", async () => {
  await using net = createTestNetwork({ seed: 4 })
  const options = { handler: () => Promise.reject(new Error('secret')), offer: { attempts: 3 } }
  const { requester, delegate, states, handler } = await pair(net, options)
  const id = await delegate()
  await net.settle()

  expect(await states(id)).toEqual(both('failed: handler_failed'))
  expect(JSON.stringify(await requester.task(id))).not.toContain('secret')
  expect(handler).toHaveBeenCalledOnce()
})

test.each([
  [{ timeout: '5s' }, {}, 'failed: handler_failed'],
  [{ deadline: '5s' }, {}, 'expired: expired'],
  [{}, { deadline: '5s' }, 'expired: expired'],
])('a handler is stopped by the offer %j and the request %j', async (offer, terms, ending) => {
  await using net = createTestNetwork({ seed: 4 })
  const { delegate, states, handler } = await pair(net, { handler: takes(net, MINUTE), offer })
  const id = await delegate('hi', terms)
  await net.settle()

  expect(await states(id)).toEqual(both(ending))
  expect(handler.mock.calls[0]?.[1].signal.aborted).toBe(true)
})

test('no more handlers run at once than the offer allows', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { delegate, handler } = await pair(net, { handler: takes(net, 5000), offer: { concurrency: 2 } })
  for (let count = 0; count < 5; count++) await delegate(count)

  for (const started of [2, 4, 5]) {
    await net.clock.advance(4500)
    expect(handler).toHaveBeenCalledTimes(started)
  }
})

test('progress reaches the requester in order, and waiting for an answer does not time out', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { requester, delegate } = await pair(net, {
    offer: { timeout: '5s' },
    async handler(_input, task) {
      await task.progress('one')
      await sleep(net.clock, 1000)
      await task.progress('two')
      return task.ask('which?')
    },
  })
  const id = await delegate()
  await net.clock.advance(MINUTE)
  await requester.restart()

  expect(await requester.task(id)).toMatchObject({ state: 'input_required', question: 'which?' })
  await requester.api.tasks.answer({ id, answer: 'that' })
  await expect(requester.api.tasks.answer({ id, answer: 'no' })).rejects.toMatchObject({ code: 'conflict' })
  await net.settle()
  const { output, timeline } = await requester.task(id)
  expect(output).toBe('that')
  expect(timeline.flatMap(({ message }) => message ?? [])).toEqual([
    'one',
    'two',
    'which?',
    'the requester answered',
  ])
})

test('an answer that is too large for the worker is dropped, and another can be given', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { requester, delegate } = await pair(net, {
    worker: { limits: { envelope: '64KiB' } },
    handler: (_input, task) => task.ask('which?'),
  })
  const id = await delegate()
  await net.clock.advance(1000)
  await requester.api.tasks.answer({ id, answer: 'x'.repeat(100_000) })
  await net.clock.advance(1000)

  const asked = await requester.task(id)
  expect(asked.question).toBe('which?')
  expect(asked.timeline.at(-1)?.message).toContain('limits.envelope')
  await requester.api.tasks.answer({ id, answer: 'short' })
  await net.settle()
  expect((await requester.task(id)).output).toBe('short')
})

test('a block stops new tasks from either side, and lets a running one finish', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { requester, worker, delegate, states, handler } = await pair(net, { handler: takes(net, 5000) })
  const running = await delegate()
  await net.clock.advance(100)
  await worker.api.blocks.add({ who: 'domain:requester.test' })
  const refused = await delegate()
  await net.settle()
  await worker.api.blocks.remove({ who: 'domain:requester.test' })
  await requester.api.blocks.add({ who: worker.did })

  expect(await states(running)).toEqual(both('completed'))
  expect(await requester.task(refused)).toMatchObject({ state: 'rejected', error: { code: 'forbidden' } })
  await expect(delegate()).rejects.toMatchObject({ code: 'forbidden' })
  expect(handler).toHaveBeenCalledOnce()
})

test('removing an offer fails its waiting tasks and lets the running one finish', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const options = { handler: takes(net, 5000), offer: { concurrency: 1 } }
  const { worker, delegate, states } = await pair(net, options)
  const running = await delegate()
  await net.clock.advance(100)
  const waiting = await delegate()
  await net.clock.advance(100)
  await worker.api.offers.remove({ name: 'echo' })
  await net.settle()

  expect(await states(running)).toEqual(both('completed'))
  expect(await states(waiting)).toEqual(both('failed: not_found'))
})

async function pulled(net: TestNetwork, attempts: number) {
  const nodes = await pair(net)
  const { requester, worker } = nodes
  await worker.api.offers.add({ name: 'pull', handler: { type: 'pull' }, allow: [requester.did], attempts })
  const { id } = await requester.delegate(worker.did, 'pull', 'hi')
  const claim = async () => (await worker.api.work.claim({ wait: '5s' })).items[0]?.lease as string
  return { ...nodes, id, claim, lease: await claim() }
}

test('a lease lives by heartbeats, and lapses without them', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { worker, id, lease, states } = await pulled(net, 1)
  await net.clock.advance(50_000)
  await worker.api.work.heartbeat({ lease })
  await net.clock.advance(50_000)

  expect(await states(id)).toEqual(both('working'))
  await net.settle()
  expect(await states(id)).toEqual(both('failed: interrupted'))
})

test('a lapsed lease cannot write over the next one', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { requester, worker, id, lease, claim } = await pulled(net, 2)
  await net.clock.advance(61_000)
  const next = await claim()

  await expect(worker.api.work.complete({ lease, output: 1 })).rejects.toMatchObject({ code: 'lease_lost' })
  await worker.api.work.complete({ lease: next, output: 2 })
  await worker.api.work.complete({ lease: next, output: 3 })
  await net.settle()
  expect(await requester.task(id)).toMatchObject({ output: 2, attempt: 2 })
})

test('an agent gets a whole lease after its node was down', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { worker, id, lease, states } = await pulled(net, 1)
  worker.crash()
  await net.clock.advance(2 * MINUTE)
  await worker.start()
  await net.clock.advance(50_000)
  await worker.api.work.complete({ lease, output: 1 })
  await net.settle()

  expect(await states(id)).toEqual(both('completed'))
})

test('a claim stops waiting when its caller does', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { worker } = await pulled(net, 1)
  const caller = new AbortController()
  let claimed: unknown
  void worker.process?.api.work.claim({ wait: '30s' }, caller).then((page) => (claimed = page))
  await net.clock.advance(1000)
  caller.abort()
  await net.clock.advance(0)

  expect(claimed).toEqual({ items: [] })
})
