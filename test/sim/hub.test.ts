import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test, vi } from 'vitest'
import { documentUrl } from '../../did/did.ts'
import { P2p } from '../../node/core/p2p/p2p.ts'
import { APPLY, PUBLISH } from '../../protocol/hub.ts'
import { readLink, writeLink } from '../../protocol/invitation.ts'
import { createTestNetwork, dropAnswer, type TestNode } from '../support/network.ts'
import { attempt, echo, hubFinding, hubIn, RETRY_MS, rootOf, statusAt, tenantOf } from './hub-support.ts'
import { page, served } from './keys-support.ts'
import { DAY, documentOf, MINUTE } from './support.ts'
import { audited, grant, issue, ruleFor } from './trust-support.ts'

const states = async (hub: TestNode) => (await hub.api.hub.list({})).items.map(({ state }) => state)
const settingsOf = (node: TestNode) => readFileSync(join(node.home, 'anp-node.yaml'), 'utf8')

describe('admission', () => {
  test('a refused tenant is told what to have run, and gets in unaided', async () => {
    await using net = createTestNetwork({ seed: 1 })
    const hub = await hubIn(net, ['invited'])
    const tenant = await tenantOf(net, hub)
    const root = await rootOf(tenant)
    await net.clock.advance(RETRY_MS)
    expect(await hubFinding(tenant)).toMatchObject({
      status: 'fail',
      hint: `Its operator must run: anp-node hub admit ${root}`,
    })
    expect(await statusAt(net, hub, tenant.url)).toBe(404)
    expect([hub.keys('tenant'), audited(hub, 'request.')]).toEqual([[], []])
    expect(JSON.parse(net.trips({ method: APPLY })[0]?.body as string).params.meta.sender_did).toBe(root)

    await hub.api.hub.admit({ who: root })
    await net.clock.advance(6000)
    expect((await tenant.api.node.doctor({})).ok).toBe(true)
    expect((await hub.api.hub.list({})).items).toMatchObject([
      { url: tenant.url, did: tenant.did, rootKey: root, stored: expect.toSatisfy((bytes) => bytes > 2000) },
    ])
  })

  test('an invitation admits one tenant once, and its secret is not left about', async () => {
    await using net = createTestNetwork({ seed: 8 })
    const hub = await hubIn(net, ['invited'])
    const invite = async () => (await hub.api.invitations.create({ tenant: true })).link
    const link = await invite()
    const first = await tenantOf(net, hub, 'first', { via: link })
    const second = await tenantOf(net, hub, 'second', { via: link })
    expect([(await hubFinding(first))?.status, (await hubFinding(second))?.status]).toEqual(['ok', 'fail'])
    expect([settingsOf(first), first.keys('hub-invitation')]).toEqual([expect.not.stringContaining(link), []])
    await hub.api.hub.remove({ who: first.did })
    await first.restart()
    await net.clock.advance(RETRY_MS)
    expect(await statusAt(net, hub, first.url)).toBe(404)

    const mover = await net.join('mover')
    const astray = writeLink({ ...readLink(await invite()), did: mover.did })
    await expect(mover.api.node.move({ via: astray })).rejects.toMatchObject({ code: 'wrong_recipient' })
    expect(net.trips({ from: mover, method: APPLY })).toEqual([])
    expect(await statusAt(net, hub, (await mover.api.node.move({ via: await invite() })).url)).toBe(200)
  })

  test('a node that is no hub is named as such', async () => {
    await using net = createTestNetwork({ seed: 2 })
    await hubIn(net)
    const plain = await net.join('plain')
    const tenant = await tenantOf(net, plain)
    expect((await hubFinding(tenant))?.hint).toContain(`${await rootOf(tenant)} in the setting hub.allow`)
    await expect(plain.api.hub.list({})).rejects.toMatchObject({ code: 'unsupported' })
  })

  test('a block wins over anyone, takes the relay away, and can be lifted', async () => {
    await using net = createTestNetwork({ seed: 3 })
    using evict = vi.spyOn(P2p.prototype, 'evict')
    const hub = await hubIn(net)
    const tenant = await tenantOf(net, hub)
    const who = await rootOf(tenant)
    await hub.api.blocks.add({ who })
    expect(await statusAt(net, hub, documentUrl(tenant.did))).toBe(404)
    const [peerId] = evict.mock.calls[0] as [string]
    const relay = evict.mock.contexts[0] as P2p
    expect(JSON.stringify(documentOf(tenant))).toContain(`libp2p://${peerId}`)
    await expect(hub.api.hub.admit({ who: tenant.url })).rejects.toMatchObject({ code: 'forbidden' })
    await net.clock.advance(2 * MINUTE)
    expect([await states(hub), relay.isTenant(peerId)]).toEqual([['refused'], false])
    expect((await hubFinding(tenant))?.status).toBe('fail')

    await hub.api.blocks.remove({ who })
    expect([await statusAt(net, hub, tenant.url), relay.isTenant(peerId)]).toEqual([200, true])
  })

  test('a removed tenant loses its pages, and stays out until it is admitted by name', async () => {
    await using net = createTestNetwork({ seed: 4 })
    const hub = await hubIn(net)
    const tenant = await tenantOf(net, hub)
    const id = tenant.url.split('/').at(-1) as string
    await hub.api.hub.remove({ who: id })
    await hub.restart()
    await net.clock.advance(2 * MINUTE)
    expect([hub.keys('tenant/'), hub.keys('tenant-page/')]).toEqual([[], []])
    await expect(hub.api.hub.remove({ who: 'anyone' })).rejects.toMatchObject({ code: 'conflict' })

    await hub.api.hub.admit({ who: await rootOf(tenant) })
    await net.clock.advance(RETRY_MS)
    expect(await statusAt(net, hub, tenant.url)).toBe(200)
  })

  test('a tenancy that rests on a credential ends with it', async () => {
    await using net = createTestNetwork({ seed: 5 })
    const issuer = await net.join('issuer')
    const hub = await hubIn(net, [ruleFor(issuer)])
    const tenant = await tenantOf(net, hub)
    expect((await hubFinding(tenant))?.message).toContain('AuditedSupplier')
    const { id } = await grant(issuer, tenant)
    await hub.restart()
    await net.clock.advance(RETRY_MS)
    expect(await statusAt(net, hub, tenant.url)).toBe(200)

    tenant.crash()
    await hub.restart()
    await net.clock.advance(100)
    expect(await statusAt(net, hub, tenant.url)).toBe(200)
    await issuer.api.credentials.revoke({ id })
    await net.clock.advance(MINUTE + 1000)
    expect(await statusAt(net, hub, tenant.url)).toBe(404)
  })

  test('hub.tenants bounds those who apply at once, and one long silent gives up its place', async () => {
    await using net = createTestNetwork({ seed: 6 })
    const hub = await hubIn(net, ['anyone'], { tenants: 1 })
    const both = [await net.join('a', { via: hub.url }), await net.join('b', { via: hub.url })]
    await net.clock.advance(1000)
    const { items } = await hub.api.hub.list({})
    expect(items).toHaveLength(1)
    const [first, second] = (items[0]?.url === both[0]?.url ? both : both.toReversed()) as [
      TestNode,
      TestNode,
    ]
    expect((await hubFinding(second))?.message).toContain('hub.tenants')

    for (const node of both) node.crash()
    hub.skewMs = second.skewMs = 32 * DAY
    await net.clock.advance(65 * MINUTE)
    expect(audited(hub, 'tenant.expired')).toMatchObject([{ url: first.url }])
    await second.restart()
    await net.clock.advance(1000)
    expect(await statusAt(net, hub, second.url)).toBe(200)
  })

  test.each([
    [{ url: 'https://x.test/tenants/me' }, 'reserved'],
    [{ url: 'https://x.test/a/Tenants' }, 'reserved'],
    [{ via: 'https://hub.test/tenants/me' }, 'reserved'],
    [{ via: 'https://hub.test', url: 'https://x.test' }, 'either'],
    [{ via: 'https://hub.test', didMethod: 'web' }, 'only a did:wba'],
    [{ via: 'https://hub.test', hub: { allow: ['anyone'] } }, 'cannot be a tenant'],
    [{ via: 'https://hub.test', handle: 'me' }, 'no handle'],
    [{ hub: { allow: ['anyon'] } }, 'does not say who'],
    [{ hub: { allow: ['domain:*'] } }, 'not a domain rule'],
  ] as [object, string][])('a node is not made with %j', async (settings, reason) => {
    await using net = createTestNetwork({ seed: 7 })
    await expect(net.join('x', settings)).rejects.toThrow(reason)
  })
})

describe('a tenant', () => {
  test('is found by its URL with its latest offers, as JSON that no browser runs', async () => {
    await using net = createTestNetwork({ seed: 10 })
    const hub = await hubIn(net)
    const [tenant, peer] = [await tenantOf(net, hub), await net.join('peer')]
    await tenant.offer('echo', (input) => input, { allow: ['anyone'], description: '<script>1</script>' })
    expect(await attempt(net, peer, tenant.url)).toBe('completed')
    const response = await net.clock.run(hub.process?.fetch(new Request(tenant.url)) as Promise<Response>)
    expect(Object.fromEntries(response.headers)).toMatchObject({
      'content-type': 'application/json',
      'x-content-type-options': 'nosniff',
    })
    expect(await response.json()).toMatchObject({ capabilities: [{ id: 'echo' }] })
    expect(net.trips({ from: peer, to: hub }).map(({ method }) => method)).toEqual(['GET', 'GET'])
  })

  test('boots while its hub is down, and publishes again what the hub has lost', async () => {
    await using net = createTestNetwork({ seed: 11 })
    const hub = await hubIn(net)
    hub.crash()
    const tenant = await tenantOf(net, hub)
    expect((await issue(tenant, hub)).warning).toContain(hub.url)
    expect((await hubFinding(tenant))?.status).toBe('fail')
    net.intercept({ method: APPLY }, dropAnswer, 1)
    await hub.start()
    await net.clock.advance(12_000)
    expect((await hubFinding(tenant))?.status).toBe('ok')
    expect(audited(hub, 'tenant.joined')).toHaveLength(1)

    const pages = hub.keys('tenant-page/')
    expect(pages).toHaveLength(4)
    hub.crash()
    for (const key of hub.keys('tenant')) hub.disk.delete(key)
    await hub.start()
    await net.clock.advance(MINUTE + 6000)
    expect(hub.keys('tenant-page/')).toEqual(pages)
  })

  test('issues, renews its lists, and revokes though it crashes before the hub hears', async () => {
    await using net = createTestNetwork({ seed: 12 })
    const hub = await hubIn(net)
    const issuer = await tenantOf(net, hub, 'issuer', { trust: { statusLifetime: '2m' } })
    const [holder, worker] = [await net.join('holder'), await net.join('worker')]
    await echo(worker, [ruleFor(issuer)])
    const { id, warning } = await grant(issuer, holder)
    expect(warning).toBeUndefined()
    await net.clock.advance(5 * MINUTE)
    expect(await attempt(net, holder, worker.did)).toBe('completed')

    hub.crash()
    expect((await issuer.api.credentials.revoke({ id })).warning).toContain('This is stored')
    await issuer.restart()
    await hub.start()
    await net.clock.advance(MINUTE)
    expect(await attempt(net, holder, worker.did)).toBe('credential_revoked')
  })

  test('has a revocation published though its description is over hub.tenantStored', async () => {
    await using net = createTestNetwork({ seed: 13 })
    const hub = await hubIn(net, ['anyone'], { tenantStored: '8KiB' })
    const [tenant, peer] = [await tenantOf(net, hub), await net.join('peer')]
    const { id, credential } = await issue(tenant, peer)
    const inputSchema = { description: 'x'.repeat(9000) }
    await tenant.offer('echo', (input) => input, { allow: ['anyone'], inputSchema })
    expect((await tenant.api.credentials.revoke({ id })).warning).toContain('hub.tenantStored')
    await expect(peer.api.credentials.add({ credential })).rejects.toMatchObject({
      code: 'credential_revoked',
    })
    expect((await hub.api.hub.list({})).items[0]?.stored).toBeLessThanOrEqual(8192)
  })

  test('loses no task by changing its key while the hub cannot hear of it', async () => {
    await using net = createTestNetwork({ seed: 14 })
    const hub = await hubIn(net)
    const [tenant, worker] = [await tenantOf(net, hub), await net.join('worker')]
    await echo(worker)
    const lift = net.intercept({ method: PUBLISH }, () => new Promise(() => {}))
    expect((await tenant.api.keys.rotate({ compromised: true })).warning).toContain(hub.url)
    const { id } = await tenant.delegate(worker.did, 'echo', 'hi')
    await net.clock.advance(5000)
    lift()
    await net.settle()
    expect((await tenant.task(id)).state).toBe('completed')
  })

  test('voids its credentials with a stolen key, and its holders fetch new ones', async () => {
    await using net = createTestNetwork({ seed: 17 })
    const hub = await hubIn(net)
    const [issuer, holder, worker] = [
      await tenantOf(net, hub),
      await net.join('holder'),
      await net.join('worker'),
    ]
    await echo(worker, [ruleFor(issuer)])
    const { credential } = await grant(issuer, holder)
    await issuer.api.keys.rotate({ compromised: true })
    expect((await worker.api.credentials.verify({ credential })).error?.code).toBe('credential_invalid')
    expect(await attempt(net, holder, worker.did)).toBe('completed')
  })

  test('keeps its URL and its admission through as many new roots as a stranger can follow', async () => {
    await using net = createTestNetwork({ seed: 15 })
    const hub = await hubIn(net, ['invited'])
    const [tenant, friend] = [await tenantOf(net, hub), await net.join('friend')]
    const { url, did: first } = tenant
    await hub.api.hub.admit({ who: await rootOf(tenant) })
    await net.clock.advance(6000)
    await echo(tenant)
    await friend.api.peers.add({ name: 't', peer: url })
    for (let round = 0; round < 8; round++)
      expect(await tenant.api.keys.rotate({ root: true })).toMatchObject({ url, warning: undefined })
    await expect(tenant.api.keys.rotate({ root: true })).rejects.toThrow('which is the most')
    await tenant.restart()
    expect(await attempt(net, await net.join('stranger'), url)).toBe('completed')
    expect(await attempt(net, friend, 't', 15_000)).toBe('completed')
    expect(await served(net, hub, first)).toMatchObject({ deactivated: true })
  })

  test('publishes with its root offline, and says so when it is deactivated', async () => {
    await using net = createTestNetwork({ seed: 16 })
    const hub = await hubIn(net, ['invited'])
    const [offline, ending] = [await tenantOf(net, hub, 'offline'), await tenantOf(net, hub, 'ending')]
    await offline.api.keys.dropRoot({ publicKey: (await offline.api.keys.exportRoot({})).root.publicKey })
    for (const { did } of [offline, ending]) await hub.api.hub.admit({ who: did })
    await net.clock.advance(6000)
    expect(await statusAt(net, hub, offline.url)).toBe(200)

    expect((await ending.api.keys.deactivate({ did: ending.did })).warning).toBeUndefined()
    expect(await served(net, hub, ending.did)).toMatchObject({ deactivated: true })
    expect(await statusAt(net, hub, ending.url)).toBe(410)
  })
})

test('a node moves to a hub, to another, and away, and its peers follow', async () => {
  await using net = createTestNetwork({ seed: 20 })
  const first = await hubIn(net, ['domain:mover.test'])
  const second = await hubIn(net, ['invited'], {}, 'second')
  const [mover, peer] = [await net.join('mover'), await net.join('peer')]
  await echo(mover)
  await echo(peer, [mover.did])
  await peer.api.peers.add({ name: 'mover', peer: mover.url })
  await mover.api.peers.add({ name: 'peer', peer: peer.url })
  const expectReached = async () => {
    await mover.restart()
    expect([await attempt(net, peer, 'mover'), await attempt(net, mover, 'peer')]).toEqual([
      'completed',
      'completed',
    ])
    expect((await mover.api.node.doctor({})).ok).toBe(true)
  }
  const { did } = mover
  await expect(mover.api.node.move({ via: second.url })).rejects.toMatchObject({
    hint: expect.stringContaining('anp-node hub admit'),
  })
  await expect(mover.api.node.move({ url: 'https://mover.test/tenants/x' })).rejects.toThrow('reserved')
  await expect(mover.api.node.move({})).rejects.toMatchObject({ code: 'invalid_input' })
  expect(mover.did).toBe(did)

  const { url: atFirst } = await mover.api.node.move({ via: first.url })
  expect(settingsOf(mover)).toMatch(/^(?![^]*^url:)[^]*^via: https:\/\/hub.test$/m)
  await expectReached()
  await second.api.hub.admit({ who: await rootOf(mover) })
  await mover.api.node.move({ via: second.url })
  await expectReached()
  mover.urls.add('https://own.test')
  await mover.api.node.move({ url: 'https://own.test' })
  expect(settingsOf(mover)).not.toContain('via:')
  await expectReached()

  expect([await states(first), await states(second)]).toEqual([['moved'], ['moved']])
  expect((await page(net, first, atFirst)).json.did).toBe(mover.did)
  expect(await attempt(net, await net.join('late'), atFirst)).toBe('completed')
})

test('a hub that moves goes on serving its tenants', async () => {
  await using net = createTestNetwork({ seed: 21 })
  const hub = await hubIn(net)
  const tenant = await tenantOf(net, hub)
  hub.urls.add('https://new.test')
  await hub.api.node.move({ url: 'https://new.test' })
  await echo(tenant)
  await net.clock.advance(RETRY_MS)
  expect((await page(net, hub, tenant.url)).json.capabilities).toHaveLength(1)
  await tenant.api.node.move({ via: hub.url })
  expect(await attempt(net, await net.join('peer'), tenant.url)).toBe('completed')
})
