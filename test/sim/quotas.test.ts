import { expect, test } from 'vitest'
import type { AnpNode } from '../../node/create-node.ts'
import type { FunctionHandler } from '../../node/tasks/index.ts'
import { createTestNetwork, type TestNetwork, type TestNode } from '../support/network.ts'
import { bytesOf, KIB } from './files-support.ts'
import { both, pair, SUBMIT } from './support.ts'

const files = [{ name: 'a.bin', bytes: bytesOf(400 * KIB) }]
const TIGHT = { limits: { peerStored: '600KiB' } }

const copy: FunctionHandler = async (input, task) => {
  for (const file of task.files) await task.attach(file.name, await file.bytes())
  return input
}

const upload = (net: TestNetwork, node: TestNode, sources = files) =>
  net.clock.run((node.process as AnpNode).files.upload(sources))

/** A message has taken two thirds of what the worker keeps for the requester. */
async function nearlyFull(net: TestNetwork, limits = TIGHT, handler = copy) {
  const parties = await pair(net, { worker: limits, handler })
  const { requester, worker } = parties
  await worker.api.peers.add({ name: 'requester', peer: requester.did })
  const send = async (more: object) => requester.api.messages.send({ peer: worker.did, wait: '5s', ...more })
  const first = await send({ files: await upload(net, requester), key: 'first' })
  expect(first.state).toBe('delivered')
  return { ...parties, send }
}

test("a task whose file does not fit holds up no other, and says that the limit is the peer's", async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { requester, delegate, states } = await nearlyFull(net)
  const stuck = await delegate('large', { files })
  await requester.api.tasks.get({ id: stuck, wait: '2s', until: 'final' })
  const submits = net.trips({ method: SUBMIT }).length

  const plain = await delegate()
  await requester.api.tasks.get({ id: plain, wait: '2s', until: 'final' })

  expect(await states(plain)).toEqual(both('completed'))
  expect((await requester.task(stuck)).waiting).toMatchObject({
    message: 'at the peer, the stored files would take up more than 600KiB (limits.peerStored)',
    hint: expect.stringContaining("the peer's"),
  })
  await net.clock.advance(20_000)
  expect(net.trips({ method: SUBMIT })).toHaveLength(submits + 1)
})

test('a message behind one that does not fit says so, and leaves once that is removed', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { requester, send } = await nearlyFull(net)
  const stuck = await send({ files: await upload(net, requester) })
  const behind = await send({ text: 'hello' })
  expect(stuck.trouble?.message).toMatch(/^at the peer.*peerStored/)
  expect(behind.trouble?.message).toContain('waits for an earlier message')

  await requester.api.messages.remove({ id: stuck.id })

  expect((await requester.api.messages.get({ id: behind.id, wait: '2s' })).state).toBe('delivered')
})

test('a full inbox holds up no task', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { requester, worker, delegate } = await pair(net, { worker: { messages: { peerStored: '4KiB' } } })
  await worker.api.peers.add({ name: 'requester', peer: requester.did })
  const send = () => requester.api.messages.send({ peer: worker.did, text: 'x'.repeat(2000), wait: '5s' })
  await send()
  expect((await send()).trouble?.code).toBe('rate_limited')

  const id = await delegate()

  expect((await requester.api.tasks.get({ id, wait: '2s', until: 'final' })).state).toBe('completed')
})

test.each([{ worker: TIGHT }, { requester: { limits: { stored: '600KiB' } } }])(
  "outputs may take the room of their task's inputs, with %j",
  async (settings) => {
    await using net = createTestNetwork({ seed: 4 })
    const { requester, delegate, states } = await pair(net, { ...settings, handler: copy })

    const id = await delegate('hi', { files })
    await requester.api.tasks.get({ id, wait: '20s', until: 'final' })

    expect(await states(id)).toEqual(both('completed'))
  },
)

test.each([
  [{ worker: TIGHT }, 'at the worker, ', "the worker's"],
  [{ requester: TIGHT }, 'but on this node ', "is this node's"],
])('an output that can never fit says whose limit it passed, with %j', async (settings, message, hint) => {
  await using net = createTestNetwork({ seed: 5 })
  const handler: FunctionHandler = (_input, task) => task.attach('big', bytesOf(700 * KIB)).then(() => '')
  const { requester, delegate } = await pair(net, { ...settings, handler })

  const { error } = await requester.api.tasks.get({ id: await delegate(), wait: '20s', until: 'final' })

  expect(error).toMatchObject({
    message: expect.stringContaining(message),
    hint: expect.stringContaining(hint),
  })
})

test('the doctor says what fills a quota, and a repeated message keeps no upload', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const { requester, worker, send } = await nearlyFull(net, { limits: { peerStored: '450KiB' } })
  const findings = async (node: TestNode) =>
    (await node.api.node.doctor()).checks.filter(({ name }) => name === 'attachments')

  await send({ files: await upload(net, requester), key: 'first' })

  expect(requester.keys('attachment/')).toEqual([])
  expect(await findings(requester)).toEqual([])
  expect(await findings(worker)).toMatchObject([
    {
      status: 'warn',
      message: expect.stringMatching(/of requester.*450KiB \(limits.peerStored\): 0.4MiB came with messages/),
      hint: expect.stringMatching(/task release.*message remove/),
    },
  ])
})

test('an empty name becomes "file", and an upload is used once', async () => {
  await using net = createTestNetwork({ seed: 7 })
  const { requester, send } = await nearlyFull(net)
  const nameless = await upload(net, requester, [{ name: '', bytes: bytesOf(4) }])

  expect((await send({ files: nameless })).files).toMatchObject([{ name: 'file' }])
  await expect(send({ files: nameless })).rejects.toMatchObject({
    hint: expect.stringContaining('used once'),
  })
})
