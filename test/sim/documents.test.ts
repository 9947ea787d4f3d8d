import { expect, test } from 'vitest'
import { addProof } from '../../did/proof.ts'
import { answerWith, createTestNetwork, type TestNetwork, type TestNode } from '../support/network.ts'
import { caller, callerOf, documentOf, keyCaller, MINUTE, pair, signerOf } from './support.ts'

const DESCRIBE = 'anpnode.describe'

/** Serves the node's document once, as if its root had signed it this far from now. */
async function serveDated(net: TestNetwork, node: TestNode, aheadMs: number) {
  const { proof: _proof, ...draft } = documentOf(node)
  const dated = await addProof(draft, await signerOf(node, 'root'), net.clock.now() + aheadMs, 'base64url')
  net.intercept({ to: node, method: 'GET' }, answerWith(200, {}, JSON.stringify(dated)), 1)
}

test('a document is looked up once in five minutes, however many ask at once', async () => {
  await using net = createTestNetwork({ seed: 7 })
  const { requester, worker } = await pair(net)
  const show = () => requester.process?.api.peers.show({ peer: worker.did })
  const lookUps = () => net.trips({ from: requester, method: 'GET' }).length
  await net.clock.run(Promise.all([show(), show(), show()]))
  await net.clock.advance(5 * MINUTE - 1000)
  await requester.api.peers.show({ peer: worker.did })

  expect(lookUps()).toBe(1)
  await net.clock.advance(1000)
  await requester.api.peers.show({ peer: worker.did })
  expect(lookUps()).toBe(2)
})

test('setting the clock back does not stretch those five minutes', async () => {
  await using net = createTestNetwork({ seed: 7 })
  const { requester, worker } = await pair(net)
  const thief = await callerOf(net, requester)
  const knock = async () => (await thief.call(worker, DESCRIBE, {}, {}, worker.skewMs)).code
  expect(await knock()).toBeUndefined()
  await requester.api.keys.rotate({ compromised: true })
  await net.clock.advance(4 * MINUTE)
  worker.skewMs = -3 * MINUTE
  await net.clock.advance(MINUTE)

  expect(await knock()).toBe('bad_signature')
})

test('failed signatures cause one fresh look-up in each cooldown', async () => {
  await using net = createTestNetwork({ seed: 7 })
  const { requester, worker } = await pair(net)
  const peer = await callerOf(net, requester)
  const forger = caller(net, peer.did, { ...keyCaller(net).signer, keyId: peer.signer.keyId })
  await peer.call(worker, DESCRIBE, {})

  for (const lookUps of [2, 3]) {
    for (let count = 0; count < 4; count++) await forger.call(worker, DESCRIBE, {})
    expect(net.trips()).toHaveLength(lookUps)
    await net.clock.advance(10_000)
  }
})

test('a document dated in the future is refused, and the failure remembered briefly', async () => {
  await using net = createTestNetwork({ seed: 7 })
  const { requester, worker } = await pair(net)
  const peer = await callerOf(net, requester)
  await serveDated(net, requester, 2 * MINUTE)

  expect((await peer.call(worker, DESCRIBE, {})).error.message).toContain('dated in the future')
  expect((await peer.call(worker, DESCRIBE, {})).code).toBe('did_unresolvable')
  await net.clock.advance(2000)
  expect((await peer.call(worker, DESCRIBE, {})).code).toBeUndefined()
})

test.each([false, true])(
  "a caller's document cannot be rolled back (after a restart: %s)",
  async (restart) => {
    await using net = createTestNetwork({ seed: 7 })
    const { requester, worker } = await pair(net)
    const peer = await callerOf(net, requester)
    await serveDated(net, requester, 30_000)
    await peer.call(worker, DESCRIBE, {})
    await (restart ? worker.restart() : net.clock.advance(5 * MINUTE))

    expect((await peer.call(worker, DESCRIBE, {})).error.message).toContain('older than one already seen')
  },
)

test("a hired worker's document cannot be rolled back after a restart", async () => {
  await using net = createTestNetwork({ seed: 7 })
  const { requester, worker, delegate } = await pair(net)
  await serveDated(net, worker, 30_000)
  await delegate()
  await net.settle()
  await requester.restart()

  await expect(requester.api.peers.show({ peer: worker.did })).rejects.toThrow('older than one already seen')
})
