import { expect, test } from 'vitest'
import { verifyEvidence } from '../../protocol/evidence.ts'
import { createTestNetwork } from '../support/network.ts'
import { both, callerOf, DAY, HOUR, MINUTE, pair, post, SUBMIT, submission } from './support.ts'

// Pruning waits an hour after a jump.
const UNTIL_PRUNED = HOUR + 3 * MINUTE

test.each([false, true])('a short jump of 40 days prunes nothing (with restarts: %s)', async (restarts) => {
  await using net = createTestNetwork({ seed: 6 })
  const { worker, delegate, states, handler } = await pair(net)
  const id = await delegate()
  await net.settle()
  for (const skewMs of [40 * DAY, 0]) {
    worker.skewMs = skewMs
    if (restarts) await worker.restart()
    await net.clock.advance(2 * MINUTE)
  }

  expect((await post(net, worker, net.trips({ method: SUBMIT })[0]?.body as string)).code).toBe('replayed')
  expect(await states(id)).toEqual(both('completed'))
  expect(handler).toHaveBeenCalledOnce()
})

test('what a long jump has pruned is refused when the clock comes back, and new work is not', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const { requester, worker, handler } = await pair(net)
  const peer = await callerOf(net, requester)
  const envelope = await peer.sign(worker, SUBMIT, submission())
  const { meta } = JSON.parse(envelope).params
  await post(net, worker, envelope)
  requester.crash()
  worker.skewMs = 40 * DAY
  await net.clock.advance(UNTIL_PRUNED)
  expect([...worker.keys('task/'), ...worker.keys('nonce/'), ...worker.keys('result/')]).toEqual([])
  worker.skewMs = MINUTE - UNTIL_PRUNED
  await worker.restart()
  await requester.start()

  expect((await post(net, worker, envelope)).code).toBe('clock_skew')
  expect((await peer.call(worker, SUBMIT, submission(), meta, worker.skewMs)).code).toBe('stale')
  expect(handler).toHaveBeenCalledOnce()
  expect((await peer.call(worker, SUBMIT, submission('t2'), {}, worker.skewMs)).code).toBeUndefined()
})

test('requests served under a wrong clock do not shut the gate once it is set right', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const { requester, worker, delegate, states } = await pair(net)
  await delegate()
  await net.settle()
  requester.skewMs = worker.skewMs = 40 * DAY
  await delegate()
  await net.clock.advance(UNTIL_PRUNED)
  expect(worker.keys('nonce/')).toEqual([])
  requester.skewMs = worker.skewMs = 0
  const id = await delegate()
  await net.settle()
  expect(await states(id)).toEqual(both('completed'))

  const { body = '', atMs = 0 } = net.trips({ method: SUBMIT }).at(-1) ?? {}
  await net.clock.advance(UNTIL_PRUNED)
  expect(worker.keys('nonce/')).toEqual([])
  worker.skewMs = atMs - net.clock.monotonic()
  expect((await post(net, worker, body)).code).toBe('clock_skew')
})

test('pruning keeps the evidence of kept tasks whole, and at last gives all room back', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const offer = { deadline: '90d', outputSchema: { type: 'string' } }
  const { requester, worker, delegate } = await pair(net, {
    offer,
    handler: (input, task) => (input === 'ask' ? task.ask('which?') : input),
  })
  const nodes = [requester, worker]
  const passDays = (days: number) => {
    for (const node of nodes) node.skewMs += days * DAY
    return net.clock.advance(UNTIL_PRUNED)
  }
  const old = await delegate('old', { key: 'k1' })
  const kept = await delegate('ask')
  await net.clock.advance(1000)
  for (const node of nodes) node.skewMs = 20 * DAY
  await requester.api.tasks.answer({ id: kept, answer: 'that' })
  await net.settle()
  await passDays(20)

  for (const node of nodes) {
    await node.restart()
    await expect(node.task(old)).rejects.toMatchObject({ code: 'not_found' })
    const evidence = JSON.parse(JSON.stringify(await node.api.tasks.export({ id: kept })))
    expect(await verifyEvidence(evidence, { pins: [] })).toMatchObject({ valid: true })
  }
  await passDays(20)
  for (const node of nodes)
    expect(
      node.keys('').filter((key) => /^(task|terms|result|expiry|nonce|outbox|log\/events)/.test(key)),
    ).toEqual([])
})

test('no task, message or write stores an empty value, for each of which the binding of LevelDB would leak', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { requester, worker, delegate } = await pair(net)
  const empty: string[] = []
  for (const { store } of [requester, worker])
    store.watch('', (key, value) => value === '' && empty.push(key))
  await worker.api.peers.add({ name: 'requester', peer: requester.did })
  const id = await delegate()
  await requester.api.messages.send({ peer: worker.did, text: 'hello' })
  await requester.api.memory.add({ body: 'Use gate four' })
  await net.settle()
  expect([(await requester.task(id)).state, empty]).toEqual(['completed', []])
})
