import { expect, test, vi } from 'vitest'
import { holdInThread } from '../../node/core/signatures/thread.ts'
import { createTestNetwork, type TestNetwork } from '../support/network.ts'
import { caller, GET, keyCaller } from './support.ts'

vi.mock('node:os', async (real) => ({ ...(await real<object>()), availableParallelism: () => 2 }))
vi.mock('../../node/core/signatures/thread.ts', { spy: true })

/** A node whose gate has had a rush, and what it then says to one caller and to a crowd. */
async function rushed(net: TestNetwork) {
  const [honest, other] = [keyCaller(net), keyCaller(net)]
  const impostor = caller(net, honest.did, {
    keyId: honest.signer.keyId,
    sign: (bytes) => other.signer.sign(bytes),
  })
  const node = await net.join('worker')
  await node.offer('echo', (input) => input, { allow: [honest.did] })
  const ask = async (callers: (typeof honest)[]) => {
    const bodies = await Promise.all(callers.map((one) => one.sign(node, GET, { task_id: 'none' })))
    const answers = bodies.map(async (body) => {
      const answer = await node.process!.fetch(new Request(`${node.url}/anp`, { method: 'POST', body }))
      return ((await answer.json()) as any).error.data.details.code
    })
    return net.clock.run(Promise.all(answers))
  }
  for (let hundred = 0; hundred < 6; hundred++) await ask(Array(100).fill(honest))
  vi.mocked(holdInThread).mockClear()
  // So few that the thread is never too far behind to be given them.
  const crowd = (forgeEvery: number) =>
    ask(Array.from({ length: 12 }, (_, at) => ((at + 1) % forgeEvery ? honest : impostor)))
  return { alone: () => ask([honest]), crowd }
}

const MIXED = Array(4).fill(['not_found', 'not_found', 'bad_signature']).flat()
const verdicts = () => new Set(vi.mocked(holdInThread).mock.settledResults.map(({ value }) => value))

test('in a rush a thread checks signatures, lets no bad one through, and costs no good one its answer', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { alone, crowd } = await rushed(net)
  expect([await alone(), verdicts()]).toEqual([['not_found'], new Set()])
  expect([await crowd(100), verdicts()]).toEqual([Array(12).fill('not_found'), new Set([true])])
  expect([await crowd(3), verdicts()]).toEqual([MIXED, new Set([true, false])])
})

test('a thread that has died changes no answer', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { crowd } = await rushed(net)
  vi.mocked(holdInThread).mockResolvedValue(false)
  expect([await crowd(3), verdicts()]).toEqual([MIXED, new Set([false])])
})
