import { readFileSync } from 'node:fs'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { HttpEgress } from '../../node/core/egress/http.ts'
import { EgressPolicy } from '../../node/core/egress/policy.ts'
import { Traffic } from '../../node/core/p2p/relay/traffic.ts'
import { failureOf, folder, IMPATIENT, type Live, start, startKey, startWired } from '../p2p/fixtures.ts'
import { freePort, until } from '../support/processes.ts'
import { createCertificate } from '../support/tls.ts'

const startHub = (hub = {}) => start({ hub: { allow: ['anyone'], ...hub } })
const startTenant = async (hub: Live, settings = {}) => {
  const tenant = await start({ ...settings, via: hub.node.url })
  await until(() => tenant.core.p2p.relayTrouble === undefined)
  return tenant
}
const troublesOf = async ({ node }: Live) => (await node.api.node.status()).troubles

async function* endless() {
  for (;;) yield Buffer.alloc(65_536)
}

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

test("a relay passes a tenant's last byte for the day, and not one more", async () => {
  const hub = await startHub({ tenantTraffic: '16KiB' })
  const [tenant, a, b] = await Promise.all([startTenant(hub), start(), start()])
  // The bytes of a handshake cannot be foreseen, so the sums before and after each chunk are given.
  const [before, after] = [vi.spyOn(Traffic.prototype, 'of'), vi.spyOn(Traffic.prototype, 'add')]
  onTestFinished(() => [before, after].forEach((spy) => spy.mockRestore()))
  before.mockReturnValue(16_383)
  after.mockReturnValue(16_384)
  await a.ask(tenant.did)
  before.mockReturnValue(16_384)
  expect((await failureOf(b.ask(tenant.did))).message).toContain('hub.tenantTraffic')
  after.mockReturnValue(16_385)
  expect((await failureOf(a.ask(tenant.did))).code).toBe('unreachable')
})

test('a relay frees the places and circuits of peers that reconnect 50 times', async () => {
  const { live: hub, p2p: cable } = await startWired({ hub: { allow: ['anyone'], tenantCircuits: 2 } })
  const [tenant, caller] = await Promise.all([startTenant(hub), start()])
  const { peerId } = tenant
  for (let round = 0; round < 50; round++) {
    await until(() => caller.ask(tenant.did).catch(() => undefined))
    expect(hub.core.p2p.usageOf(peerId)).toMatchObject({ isConnected: true, circuits: 1 })
    cable.snap()
    await until(() => hub.core.p2p.usageOf(peerId).circuits === 0)
    tenant.core.p2p.reserveNow()
  }
  expect(cable.connections).toBeGreaterThanOrEqual(100)
})

test('connections that die without a word are noticed at both ends, in mid-transfer too, and replaced', async () => {
  // A WebSocket has no time limit of its own to fall back on.
  const { live: hub, p2p: cable } = await startWired({ ...IMPATIENT, hub: { allow: ['anyone'] } }, '/ws')
  const [tenant, caller] = await Promise.all([startTenant(hub, IMPATIENT), startTenant(hub, IMPATIENT)])
  const { peerId } = tenant
  await until(() => caller.ask(tenant.did).catch(() => undefined))
  tenant.core.serveTransfer = async () => ({ status: 200, headers: {}, body: endless() })
  const { signal } = new AbortController()
  const uri = `libp2p://${peerId}/attachments/x`
  const { body = [] } = await caller.core.wire.transfer(tenant.did, {
    method: 'GET',
    uri,
    headers: {},
    signal,
  })
  const reading = async () => {
    for await (const _chunk of body) cable.state = 'silent'
  }
  expect(await failureOf(reading())).toMatchObject({
    code: 'unreachable',
    message: expect.not.stringContaining('moved'),
  })
  await until(() => !hub.core.p2p.usageOf(peerId).isConnected && tenant.core.p2p.relayTrouble !== undefined)
  expect(hub.core.p2p.usageOf(peerId).circuits).toBe(0)
  cable.state = 'whole'
  await until(() => caller.ask(tenant.did).catch(() => undefined))
})

test('a transfer that stands still on a live connection is given up', async () => {
  const [a, b] = await Promise.all([startKey([], IMPATIENT), startKey()])
  b.core.serveTransfer = () => new Promise(() => {})
  const { signal } = new AbortController()
  const transfer = { method: 'GET', uri: `libp2p://${b.peerId}/x`, headers: {}, signal } as const
  await until(() => a.meet(b.multiaddr).catch(() => undefined))
  const failures = [transfer, { ...transfer, method: 'PUT' as const, body: endless() }].map((one) =>
    failureOf(a.core.wire.transfer(b.did, one)).then(({ message }) => message),
  )
  expect(await Promise.all(failures)).toEqual([
    expect.stringContaining('no answer came'),
    expect.stringContaining('nothing moved'),
  ])
  await a.ask(b.did)
})

test('on localhost, a tenant calls back a did:key that it met through its hub', async () => {
  const [tenant, key] = await Promise.all([startHub().then(startTenant), startKey()])
  await key.ask(tenant.did)
  await key.restart()
  await until(() => tenant.ask(key.did).catch(() => undefined), 'the call back', 10_000)
})

test("a relay at a private address is dialled only where the operator typed its hub's host", async () => {
  const { certFile: cert, keyFile: key } = await createCertificate(folder, 'hub', 'hub.test')
  const resolveHost = async () => [{ address: '127.0.0.1', family: 4 }]
  const join = (settings: object) => {
    const egress = new HttpEgress({
      policy: new EgressPolicy(['hub.test'], false),
      ca: readFileSync(cert, 'utf8'),
      resolveHost,
    })
    return start(settings, { egress, resolveHost })
  }
  const [port, relayPort] = [await freePort(), await freePort()]
  const url = `https://hub.test:${port}`
  const p2p = { listen: [`/ip4/127.0.0.1/tcp/${relayPort}`], announce: [`/dns4/hub.test/tcp/${relayPort}`] }
  await join({ url, port, host: '127.0.0.1', tls: { cert, key }, p2p, hub: { allow: ['anyone'] } })
  const [tenant, caller] = await Promise.all([join({ via: url }), join({ didMethod: 'key' })])
  await until(() => tenant.core.p2p.relayTrouble === undefined)
  expect(await failureOf(caller.ask(tenant.did))).toMatchObject({
    code: 'forbidden',
    message: expect.stringContaining("through its hub's relay: hub.test is at a private address"),
  })
  await caller.node.api.peers.add({ name: 'tenant', peer: tenant.node.url as string })
  await caller.ask(tenant.did)
})
