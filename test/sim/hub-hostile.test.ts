import { readFileSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { encodeList, signStatusList } from '../../did/credential/index.ts'
import { documentUrl, hostedDid } from '../../did/did.ts'
import { peerIdOf } from '../../did/peer-id.ts'
import { placeIdsIn } from '../../did/place.ts'
import { APPLY, PUBLISH, tenantUrl } from '../../protocol/hub.ts'
import { answerWith, createTestNetwork, type TestNetwork } from '../support/network.ts'
import { ask, attempt, echo, forger, hubIn, serve, statusAt, tenantOf } from './hub-support.ts'
import { page, served } from './keys-support.ts'
import { caller, keyCaller, MINUTE, rewrite, SUBMIT, submission } from './support.ts'
import { fetches, grant, ruleFor } from './trust-support.ts'

async function scene(net: TestNetwork) {
  const hub = await hubIn(net)
  const [tenant, peer] = [await tenantOf(net, hub), await net.join('peer')]
  await echo(tenant)
  await net.clock.advance(100)
  const show = (address: string) => peer.api.peers.show({ peer: address })
  return { hub, tenant, peer, show }
}

describe('a hub is refused when it', () => {
  test.each([
    [
      'an endpoint of its own',
      (json: any) =>
        json.service.push({ type: 'ANPMessageService', serviceEndpoint: 'https://hub.test/anp' }),
    ],
    ['another peer id', (json: any) => (json.service[1].serviceEndpoint += 'x')],
    ['an end', (json: any) => (json.deactivated = true)],
  ])("gives a tenant's document %s", async (_what, change) => {
    await using net = createTestNetwork({ seed: 1 })
    const { tenant, peer, show } = await scene(net)
    net.intercept({ url: documentUrl(tenant.did) }, rewrite(change))
    await expect(show(tenant.did)).rejects.toThrow('its signature does not match')
    expect(net.trips({ from: peer }).every(({ method }) => method === 'GET')).toBe(true)
  })

  test('says, with no proof, that a tenant is gone', async () => {
    await using net = createTestNetwork({ seed: 2 })
    const { tenant, peer } = await scene(net)
    const lift = net.intercept({ url: documentUrl(tenant.did) }, answerWith(410))
    await echo(peer)
    const { id } = await tenant.delegate(peer.did, 'echo', 'hi')
    await net.clock.advance(3000)
    lift()
    await net.settle()
    expect((await tenant.task(id)).state).toBe('completed')
  })

  test('alters a description', async () => {
    await using net = createTestNetwork({ seed: 2 })
    const { tenant, show } = await scene(net)
    net.intercept(
      { url: tenant.url },
      rewrite((json) => (json.name = 'other')),
    )
    await expect(show(tenant.url)).rejects.toThrow('its description is not signed')
  })

  test('serves a document older than one that was seen', async () => {
    await using net = createTestNetwork({ seed: 3 })
    const { hub, tenant, peer, show } = await scene(net)
    const old = await served(net, hub, tenant.did)
    await peer.api.peers.add({ name: 't', peer: tenant.did })
    await tenant.api.keys.rotate({ compromised: true })
    await show('t')
    await peer.restart()
    serve(net, documentUrl(tenant.did), old)
    await expect(show('t')).rejects.toThrow('older than one already seen')
  })

  test('alters a status list, or holds an old one back beyond its lifetime', async () => {
    await using net = createTestNetwork({ seed: 4 })
    const hub = await hubIn(net)
    const issuer = await tenantOf(net, hub, 'issuer', { trust: { statusLifetime: '4m' } })
    const [holder, worker] = [await net.join('holder'), await net.join('worker')]
    await echo(worker, [ruleFor(issuer)])
    const { id, credential } = await grant(issuer, holder)
    const url = fetches(net, holder).find((trip) => trip.url.endsWith('revocation'))?.url as string
    const { json: old } = await page(net, hub, url)
    await issuer.api.credentials.revoke({ id })
    const verdict = async () => (await worker.api.credentials.verify({ credential })).error?.code

    const clear = rewrite((json) => (json.credentialSubject.encodedList = old.credentialSubject.encodedList))
    const lift = net.intercept({ url }, clear)
    expect(await verdict()).toBe('status_unknown')
    lift()
    serve(net, url, old)
    await net.clock.advance(5 * MINUTE)
    expect(await verdict()).toBe('status_unknown')
  })

  test.each([
    ['at that place', (url: string) => ({ url })],
    ['below it', (url: string) => ({ url: `${url}/x` })],
    ['as a did:web', (url: string) => ({ url, did: hostedDid('web', url, '') })],
    [
      'as an escaped did:web',
      (url: string) => ({ url, did: hostedDid('web', url, '').replace(':t', ':%74') }),
    ],
  ])("puts a DID of its own at a tenant's URL, %s", async (_how, where) => {
    await using net = createTestNetwork({ seed: 5 })
    const { tenant, peer, show } = await scene(net)
    const { url, ...more } = where(tenant.url)
    const forged = forger(net, url, more)
    serve(net, documentUrl(forged.did), await forged.document({ url: tenant.url }))
    serve(net, tenant.url, await forged.description())
    const reason = /belongs to one root key|proof against the host/
    await expect(peer.api.peers.add({ name: 't', peer: tenant.url })).rejects.toThrow(reason)
    await expect(show(forged.did)).rejects.toThrow(reason)

    await echo(peer, [`domain:${tenant.url.slice('https://'.length)}`])
    const { code } = await caller(net, forged.did, forged.signer).call(peer, SUBMIT, submission())
    expect(code).toBe('did_unresolvable')
    expect(await attempt(net, tenant, peer.did)).toBe('completed')
  })

  test("serves at a tenant's URL a DID from elsewhere that points back to it", async () => {
    await using net = createTestNetwork({ seed: 6 })
    const { tenant, peer } = await scene(net)
    const forged = forger(net, 'https://hub.test/other')
    serve(net, documentUrl(forged.did), await forged.document({ url: tenant.url }))
    serve(net, tenant.url, await forged.description())
    await expect(peer.api.peers.add({ name: 't', peer: tenant.url })).rejects.toThrow(
      'belongs to one root key',
    )
  })

  test("hands the did:web of a tenant's path over to a DID of its own", async () => {
    await using net = createTestNetwork({ seed: 6 })
    const { tenant, show } = await scene(net)
    const web = forger(net, tenant.url, { did: hostedDid('web', tenant.url, '') })
    const heir = forger(net, 'https://hub.test/other', { predecessor: web.did })
    serve(net, documentUrl(web.did), await web.last({ movedTo: heir.did }))
    serve(net, documentUrl(heir.did), await heir.document())
    await expect(show(web.did)).rejects.toThrow('proof against the host')
  })

  test("claims to have succeeded a tenant's root, or to have gone before it", async () => {
    await using net = createTestNetwork({ seed: 7 })
    const { tenant, peer, show } = await scene(net)
    const heir = forger(net, tenant.url, { predecessor: tenant.did })
    serve(net, documentUrl(heir.did), await heir.document())
    await expect(show(heir.did)).rejects.toThrow('belongs to one root key')

    const ancestor = forger(net, tenant.url)
    serve(net, documentUrl(ancestor.did), await ancestor.last({ successorDid: tenant.did }))
    await peer.api.blocks.add({ who: ancestor.did })
    await expect(show(ancestor.did)).rejects.toThrow('which does not')
    expect(await show(tenant.did)).toMatchObject({ blocked: false })
  })
})

test("domain:<hub> admits no tenant, and a tenant's URL takes no envelope", async () => {
  await using net = createTestNetwork({ seed: 8 })
  const { hub, tenant, peer } = await scene(net)
  await echo(peer, ['domain:hub.test'])
  expect(await attempt(net, hub, peer.did)).toBe('completed')
  expect(await attempt(net, tenant, peer.did)).toMatch(/forbidden|not_found/)

  tenant.crash()
  expect(await attempt(net, peer, tenant.url, 20_000)).not.toBe('completed')
  expect(net.trips({ from: peer, to: hub }).filter(({ body }) => body?.includes(tenant.did))).toEqual([])
  expect(JSON.stringify((await page(net, hub, tenant.url)).json)).not.toContain('/anp"')
})

test("other hosts' paths under tenants are not places", () => {
  const uuid = '0123456789abcdef'.repeat(2)
  expect(['did:web:a.test:tenants:acme', `did:web:a.test:tenants:${uuid}`].flatMap(placeIdsIn)).toEqual([])
})

test("the protocol's example gives its place", () => {
  const page = readFileSync(new URL('../../docs/protocol/profiles.md', import.meta.url), 'utf8')
  const [, root = '', id] = /`(z6Mk\w+)` \| `[\w-]{43}` \| `(\w+)`/.exec(page) ?? []
  expect(tenantUrl('https://hub.test', root)).toBe(`https://hub.test/tenants/${id}`)
})

describe('a hub refuses', () => {
  /** A tenant written by hand, which has applied and published. */
  async function lodger(net: TestNetwork, allow?: string[]) {
    const hub = await hubIn(net, allow)
    const made = forger(net, hub.url)
    const url = tenantUrl(hub.url, made.outline.keys.root)
    const own = forger(net, url, {}, made.pair)
    const document = await own.document()
    const send = async (method: string, body: object = {}, by = own.root) =>
      (await ask(by, hub, method, { url, document, ...body })).code
    return { hub, url, own, document, send, codes: [await send(APPLY), await send(PUBLISH)] }
  }

  test("a write in another's place, or with another's public document", async () => {
    await using net = createTestNetwork({ seed: 10 })
    const { hub, url, own, send, codes } = await lodger(net)
    expect(codes).toEqual([undefined, undefined])
    const other = forger(net, url, { predecessor: own.did })
    for (const method of [APPLY, PUBLISH]) {
      expect(await send(method, { document: await other.document() }, other.root)).toBe('forbidden')
      const former = [await own.document()]
      expect(await send(method, { document: await other.document(), former }, other.root)).toBe(
        'bad_signature',
      )
      expect(await send(method, {}, keyCaller(net))).toBe('forbidden')
      expect(await send(method, { url: url.replace('hub.', 'other.') })).toBe('wrong_recipient')
    }
    expect(await statusAt(net, hub, documentUrl(other.did))).toBe(404)
  })

  test('a publication from one who has not been admitted, whatever domain its document names', async () => {
    await using net = createTestNetwork({ seed: 11 })
    const { own, send, codes } = await lodger(net, ['domain:corp.test', 'domain:hub.test'])
    expect(codes).toEqual(['forbidden', 'forbidden'])
    expect(
      await send(APPLY, { document: await forger(net, 'https://corp.test', {}, own.pair).document() }),
    ).toBe('forbidden')
  })

  test('an older document, a second heir, a return, a new peer id, and a date in the future', async () => {
    await using net = createTestNetwork({ seed: 12 })
    const { url, own, send } = await lodger(net)
    const withPeer = (peerId: string, aheadMs: number) =>
      own.document({ libp2p: { peerId, multiaddrs: [] } }, aheadMs)
    const [one, other] = [own.outline.keys.root, own.outline.keys.signing].map(peerIdOf) as [string, string]
    expect(await send(PUBLISH, { document: await withPeer(one, 1000) })).toBeUndefined()
    expect(await send(PUBLISH)).toBe('stale')
    expect(await send(PUBLISH, { document: await withPeer(other, 2000) })).toBe('conflict')
    expect(await send(PUBLISH, { document: await withPeer(one, 10 * MINUTE) })).toBe('clock_skew')

    await net.clock.advance(5000)
    const handOver = async () => {
      const heir = forger(net, url, { predecessor: own.did })
      const former = [await own.last({ successorDid: heir.did })]
      return send(PUBLISH, { document: await heir.document(), former }, heir.root)
    }
    expect([await handOver(), await handOver()]).toEqual([undefined, 'stale'])
    expect(await send(PUBLISH, { document: await withPeer(one, 9000) })).toBe('stale')
  })

  test('a page that is unsigned, older, misplaced or of another kind', async () => {
    await using net = createTestNetwork({ seed: 13 })
    const { url, own, send } = await lodger(net)
    const put = (path: string, content: object) => send(PUBLISH, { pages: [{ path, content }] })
    const path = `/status/${'0'.repeat(16)}/revocation`
    const list = (validFromMs: number) => {
      const encoded = encodeList(new Uint8Array(16_384))
      const times = { validFromMs, validUntilMs: validFromMs + MINUTE, ttlMs: 1000 }
      const draft = { url: url + path, issuer: own.did, purpose: 'revocation' as const, encoded, ...times }
      return signStatusList(draft, own.signer, validFromMs)
    }
    const [early, late] = [await list(net.clock.now() - 5000), await list(net.clock.now())]
    const description = await own.description()
    expect([await put(path, late), await put('/ad.json', description)]).toEqual([undefined, undefined])
    expect(await put(path, early)).toBe('stale')
    expect(await put(path, await list(net.clock.now() + 10 * MINUTE))).toBe('clock_skew')
    expect(await put(path, { ...late, validUntil: '2099-01-01T00:00:00Z' })).toBe('bad_signature')
    expect(await put('/ad.json', { ...description, name: 'x' })).toBe('bad_signature')
    expect(await put(path.replace('0', '1'), late)).toBe('invalid_input')
    for (const elsewhere of ['/index.html', '/../x/ad.json', '/e1_x/did.json', '__proto__'])
      expect(await put(elsewhere, description)).toBe('invalid_input')
  })
})
