import { expect, test } from 'vitest'
import { createTestNetwork } from '../support/network.ts'
import { host, page, STATUS_AGE_MS, served, vouched } from './keys-support.ts'
import { pair, takes } from './support.ts'

test('a deactivated worker fails its tasks and serves its last document, also after a restart', async () => {
  await using net = createTestNetwork({ seed: 23 })
  const { requester, worker, delegate } = await pair(net, { handler: takes(net, 10_000) })
  const id = await delegate()
  await net.clock.advance(1000)
  await worker.api.keys.deactivate({ did: worker.did })
  await net.settle()
  await worker.restart({ documentProof: 'multibase' })

  expect(await requester.task(id)).toMatchObject({ state: 'failed', error: { code: 'gone' } })
  expect(await served(net, worker)).toMatchObject({
    deactivated: true,
    authentication: [`${worker.did}#root`],
  })
  expect((await page(net, worker, `${worker.url}/ad.json`)).status).toBe(410)
  await expect(worker.api.keys.rotate({})).rejects.toMatchObject({ code: 'gone' })
  await expect(worker.delegate(requester.did, 'echo', 'hi')).rejects.toMatchObject({ code: 'gone' })
  await requester.restart()
  await expect(delegate()).rejects.toMatchObject({ code: 'gone' })
  expect(await worker.api.audit.verify({})).toMatchObject({ valid: true })
})

test("a deactivated issuer's credentials stop, and its earlier document does not revive them", async () => {
  await using net = createTestNetwork({ seed: 23 })
  const { issuer, worker, attempt } = await vouched(net)
  const active = await served(net, issuer)
  expect(await attempt()).toBe('completed')
  await issuer.api.keys.deactivate({ did: issuer.did })
  await net.clock.advance(STATUS_AGE_MS)
  expect(await attempt()).toBe('credential_invalid')
  await worker.restart()
  expect(await attempt()).toBe('credential_invalid')

  host(net, active)
  await worker.restart()
  await expect(worker.api.peers.show({ peer: issuer.did })).rejects.toThrow('older than one already seen')
})

test('a did:key can change nothing of its identity', async () => {
  await using net = createTestNetwork({ seed: 23 })
  const { api, did } = await net.join('node', { didMethod: 'key' })

  for (const change of [
    () => api.keys.rotate({}),
    () => api.keys.rotate({ root: true }),
    () => api.keys.deactivate({ did }),
    () => api.keys.exportRoot({}),
    () => api.keys.dropRoot({ publicKey: did.slice('did:key:'.length) }),
    () => api.keys.apply({ answer: { type: 'KeyAnswer', version: '1', documents: [{}] } }),
    () => api.node.move({ url: 'https://new.test' }),
  ]) {
    await expect(change()).rejects.toMatchObject({ code: 'unsupported' })
  }
})
