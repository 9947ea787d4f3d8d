import { describe, expect, test, vi } from 'vitest'
import { until } from '../support/processes.ts'
import { failureOf, type Live, start } from './fixtures.ts'

const startHub = (hub = {}) => start({ hub: { allow: ['anyone'], ...hub } })
const startTenant = async (hub: Live) => {
  const tenant = await start({ via: hub.node.url })
  await until(() => tenant.core.p2p.relayTrouble === undefined)
  return tenant
}
const troublesOf = async ({ node }: Live) => (await node.api.node.status()).troubles

describe.concurrent('a relay', () => {
  test('that restarts is found again unaided, also by a tenant that started while it was down', async () => {
    const hub = await startHub()
    const [a, b] = await Promise.all([startTenant(hub), startTenant(hub)])
    await b.node.offer('up', (text: string) => text.toUpperCase(), { allow: [a.did] })
    await a.ask(b.did)
    await hub.node.close()
    await b.node.close()
    const started = b.start()
    const { id } = await a.node.delegate(b.did, 'up', 'again', { detach: true })
    await started
    await b.node.offer('up', (text: string) => text.toUpperCase(), { allow: [a.did] })
    expect(await troublesOf(b)).toContainEqual(expect.stringContaining('cannot be reached through its hub'))
    expect((await b.node.api.node.doctor()).checks).toContainEqual(
      expect.objectContaining({ name: 'relay', status: 'fail' }),
    )
    await hub.start()
    await until(async () => (await a.node.task(id)).output === 'AGAIN')
    await until(async () => (await troublesOf(a)).length + (await troublesOf(b)).length === 0)
    expect((await b.node.api.node.doctor()).checks).toContainEqual(
      expect.objectContaining({ name: 'relay', status: 'ok' }),
    )
  })

  test('reports when a tenant has all its circuits, and frees them', async () => {
    const hub = await startHub({ tenantCircuits: 1 })
    const [tenant, a, b] = await Promise.all([startTenant(hub), start(), start()])
    await a.ask(tenant.did)
    expect(await failureOf(b.ask(tenant.did))).toMatchObject({
      code: 'unreachable',
      message: expect.stringContaining('hub.tenantCircuits'),
    })
    await a.node.close()
    await until(() => hub.core.p2p.usageOf(tenant.peerId).circuits === 0)
    await b.ask(tenant.did)
  })

  test("stops at a tenant's traffic for the day, which a restart does not reset", async () => {
    const hub = await startHub({ tenantTraffic: '16KiB' })
    const [tenant, a] = await Promise.all([startTenant(hub), start()])
    const { peerId } = tenant
    const refusal = () =>
      a.ask(tenant.did).then(
        () => '',
        ({ message }: Error) => message,
      )
    while (hub.core.p2p.usageOf(peerId).bytes <= 16_384) await refusal()
    const { bytes } = hub.core.p2p.usageOf(peerId)
    expect(await refusal()).not.toBe('')
    await hub.restart()
    await until(async () => (await refusal()).includes('hub.tenantTraffic'))
    expect(hub.core.p2p.usageOf(peerId).bytes).toBe(bytes)
    const tomorrow = vi
      .spyOn(hub.core, 'clock', 'get')
      .mockReturnValue({ ...hub.core.clock, now: () => Date.now() + 86_400_000 })
    expect(hub.core.p2p.usageOf(peerId).bytes).toBe(0)
    tomorrow.mockRestore()
  })

  test('drops the circuits of one who is no longer a tenant, and gives it no place again', async () => {
    const hub = await startHub()
    const [tenant, a] = await Promise.all([startTenant(hub), start()])
    const { peerId } = tenant
    await a.ask(tenant.did)
    hub.core.p2p.isTenant = () => false
    hub.core.p2p.evict(peerId)
    expect((await failureOf(a.ask(tenant.did))).code).toBe('unreachable')
    tenant.core.p2p.reserveNow()
    await until(() => tenant.core.p2p.relayTrouble?.includes('does not count it among its tenants'))
    expect(hub.core.p2p.usageOf(peerId)).toMatchObject({ isConnected: false, circuits: 0 })
  })
})
