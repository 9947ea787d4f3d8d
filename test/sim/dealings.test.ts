import { expect, test } from 'vitest'
import { digestOf } from '../../did/digest.ts'
import { signReceipt } from '../../protocol/receipt.ts'
import { createTestNetwork, dropRequest, type TestNode } from '../support/network.ts'
import { move } from './keys-support.ts'
import { GET, HOUR, MINUTE, pair, rewrite, SUBMIT, signerOf, takes, UPDATE } from './support.ts'

const NONE = { completed: 0, late: 0, failed: 0, invalid: 0, scores: [] }
const recordOf = async (node: TestNode, peer: TestNode) =>
  (await node.api.reputation.show({ peer: peer.did })).own

test('each task that a worker accepted counts once, by how it ended', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { requester, worker, delegate } = await pair(net, {
    offer: { deadline: '30s', outputSchema: { type: 'string' }, concurrency: 10 },
    handler(input, task) {
      if (input === 'fail') throw new Error('no')
      if (input === 'ask') return task.ask('Which?')
      return input === 'slow' ? takes(net, HOUR)(input, task) : input
    },
  })
  const signer = await signerOf(worker)
  const breakSchema = rewrite(async ({ result }) => {
    const subject = { ...result.receipt.credentialSubject, outputDigest: digestOf(7) }
    Object.assign(result, {
      output: 7,
      receipt: await signReceipt(worker.did, subject, signer, net.clock.now()),
    })
  })
  for (const fault of [breakSchema, rewrite(({ result }) => delete result.receipt)]) {
    net.intercept({ method: SUBMIT }, fault, 1)
    await delegate()
    await net.settle()
  }
  await Promise.all(['a', 'b', 'c', 'fail', 'slow', 'ask'].map((input) => delegate(input)))
  const [ours, theirs] = [await delegate('slow'), await delegate('slow')]
  await net.clock.advance(5000)
  await requester.api.tasks.cancel({ id: ours })
  await worker.api.tasks.cancel({ id: theirs })
  await net.settle()

  // The unanswered question and the requester's own cancel are not the worker's doing.
  expect(await recordOf(requester, worker)).toEqual({ ...NONE, completed: 3, late: 1, failed: 2, invalid: 2 })
  expect(await recordOf(worker, requester)).toEqual(NONE)
})

test('a task that was never accepted is not held against the worker', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { requester, worker, delegate } = await pair(net)
  worker.crash()
  await delegate('hi', { deadline: '10s' })
  await net.settle()

  expect((await requester.api.reputation.list({})).items).toEqual([])
})

test.each([
  ['the worker holds it back', 'late'],
  ['this node was down', 'completed'],
])('a result that comes long after its deadline because %s is %s', async (why, outcome) => {
  await using net = createTestNetwork({ seed: 1 })
  const { requester, worker, delegate } = await pair(net, {
    handler: takes(net, 20_000),
    offer: { deadline: '30s' },
  })
  await delegate()
  await net.clock.advance(15_000)
  const lifts = [GET, UPDATE].map((method) => net.intercept({ method }, dropRequest))
  if (outcome === 'completed') requester.crash()
  await net.clock.advance(3 * MINUTE)
  for (const lift of lifts) lift()
  if (outcome === 'completed') await requester.start()
  await net.settle()

  expect(await recordOf(requester, worker), why).toEqual({ ...NONE, [outcome]: 1 })
})

test('a worker whose clock is behind is not late for that', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { requester, worker, delegate } = await pair(net, {
    offer: { deadline: '10s' },
    worker: { limits: { clockAhead: '5m' } },
  })
  worker.skewMs = -2 * MINUTE
  await delegate()
  await net.settle()

  expect(await recordOf(requester, worker)).toEqual({ ...NONE, completed: 1 })
})

test('the record outlives its tasks, and follows a worker that moves', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { requester, worker, delegate } = await pair(net, { requester: { limits: { retention: '1h' } } })
  await delegate()
  await net.settle()
  await net.clock.advance(HOUR + 2 * MINUTE)
  expect(requester.keys('task/')).toEqual([])
  await move(worker, 'elsewhere')
  await delegate()
  await net.settle()
  await requester.restart()

  expect((await requester.api.reputation.list({})).items).toMatchObject([
    { did: worker.did, value: 0.75, own: { completed: 2 } },
  ])
})

test('the tasks of a home that kept no record are counted, once', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { requester, worker, delegate } = await pair(net, {
    handler: (input) => (input === 'fail' ? Promise.reject(new Error('no')) : input),
  })
  for (const input of ['a', 'b', 'fail']) await delegate(input)
  await net.settle()
  requester.crash()
  for (const key of requester.keys('dealing')) requester.disk.delete(key)
  await requester.start()
  await requester.restart()

  expect(await recordOf(requester, worker)).toEqual({ ...NONE, completed: 2, failed: 1 })
})
