import { describe, expect, test, vi } from 'vitest'
import { failureOf, start, startWired, TCP } from '../p2p/fixtures.ts'

/** A requester that listens on libp2p tries that first, and any other tries HTTPS first. */
async function startPair(first: string) {
  const { live: worker, http, p2p } = await startWired()
  const requester = await start({ p2p: { listen: first === 'libp2p' ? [TCP] : [] } })
  const run = vi.fn((input: string) => input.toUpperCase())
  await worker.node.offer('up', run, { allow: [requester.did] })
  const delegate = (input: string, options = {}) => requester.node.delegate(worker.did, 'up', input, options)
  await delegate('first')
  const [broken, other] = first === 'libp2p' ? [p2p, http] : [http, p2p]
  return { worker, requester, run, delegate, broken, other }
}

describe.concurrent.each(['https', 'libp2p'])('where %s comes first', (first) => {
  test.for(['cut', 'deaf', 'silent'] as const)('and is %s, the other takes over, once', async (state) => {
    const { requester, run, delegate, broken, other } = await startPair(first)
    if (state === 'silent') requester.core.settings.network.timeout = 1000
    const before = other.bytes
    if (state === 'cut') broken.cut()
    else broken.state = state
    const { id } = await delegate('second', { detach: true })
    await vi.waitFor(async () => expect((await requester.node.task(id)).output).toBe('SECOND'), 40_000)
    expect(run.mock.calls.map(([input]) => input)).toEqual(['first', 'second'])
    expect(other.bytes).toBeGreaterThan(before)
  })

  test('a read that was cut off is asked again by the other, which then stays first', async () => {
    const { worker, requester, broken } = await startPair(first)
    broken.state = 'deaf'
    await requester.ask(worker.did)
    const { connections } = broken
    await requester.ask(worker.did)
    expect(broken.connections).toBe(connections)
  })
})

test('an address that is barred does not end the retries on one that is only down', async () => {
  const { live: worker, http } = await startWired({
    p2p: { listen: [TCP], announce: ['/dns4/inner.test/tcp/1'] },
  })
  const requester = await start({}, { resolveHost: async () => [{ address: '127.0.0.1', family: 4 }] })
  await requester.ask(worker.did)
  requester.core.policy.isLocalNode = false
  requester.core.policy.trust(`https://localhost:${http.port}`)
  requester.core.policy.trust(worker.node.url as string)
  await http.unplug()
  for (let round = 0; round < 3; round++)
    expect((await failureOf(requester.ask(worker.did))).code).toBe('unreachable')
})
