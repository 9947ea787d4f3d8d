import { expect, test } from 'vitest'
import { REGISTER, WITHDRAW } from '../../protocol/listing.ts'
import { createTestNetwork, type TestNode } from '../support/network.ts'
import { directoryAt, federate, listedAt, memberOf, untilListed } from './directory-support.ts'
import { hubIn } from './hub-support.ts'
import { move } from './keys-support.ts'
import { listingAt, RETRY_MS, stateAt, statesOf, troublesOf } from './listing-support.ts'
import { DAY, MINUTE, rewrite } from './support.ts'
import { audited, carried, grant, TYPE } from './trust-support.ts'

const offersAt = (host: TestNode, agent: TestNode) => listingAt(host, agent).offers.map(({ id }: any) => id)

test('a listing holds what join says became public and nothing else, and follows each change', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const [host, issuer] = [await directoryAt(net, 'host'), await net.join('issuer')]
  const offers = {
    translate: { price: '0.05 USD', tags: ['fr'], allow: [issuer.did] },
    hidden: { unlisted: true },
  }
  const agent = await memberOf(net, 'agent', [], offers)
  const { credential } = await grant(issuer, agent)
  await grant(issuer, agent, { type: 'Private' })

  expect((await agent.api.directory.join({ peer: host.url })).listing).toMatchObject({
    offers: ['translate'],
    credentials: [],
  })
  expect(listingAt(host, agent).offers).toEqual([
    {
      id: 'translate',
      description: expect.any(String),
      tags: ['fr'],
      price: '0.05 USD',
      deadline: expect.any(String),
    },
  ])
  expect(carried(net, { to: host }, issuer.did)).toBe(false)
  for (const type of ['Unheld', 'VerifiableCredential'])
    await expect(agent.api.directory.join({ peer: host.url, show: [type] })).rejects.toMatchObject({
      code: 'not_found',
    })
  await agent.api.directory.join({ peer: host.url, show: [TYPE] })
  expect(listingAt(host, agent).credentials).toEqual([credential])
  await agent.offer('translate', () => '', { unlisted: true })
  await agent.offer('summarize', () => '', {})
  await net.clock.advance(500)
  expect(offersAt(host, agent)).toEqual(['summarize'])
  await agent.restart({ name: 'renamed' })
  await net.clock.advance(500)
  expect(listingAt(host, agent).name).toBe('renamed')
  expect(['hidden', 'Private'].filter((word) => carried(net, { to: host }, word))).toEqual([])

  expect(await agent.api.directory.join({ peer: host.url, searchOnly: true })).toMatchObject({
    state: 'search-only',
  })
  expect(stateAt(host, agent)).toBe('withdrawn')
})

test('offers that do not fit are left out and named, and the rest are listed', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const host = await directoryAt(net, 'host')
  const offers = Array.from({ length: 12 }, (_, at) => [`o${at}`, { description: '€'.repeat(1500) }])
  const agent = await memberOf(net, 'agent', [], Object.fromEntries(offers))
  const { listing, state } = await agent.api.directory.join({ peer: host.url })
  expect([state, listing?.offers.length, listing?.omitted.length]).toEqual(['listed', 9, 3])
  expect(offersAt(host, agent)).toEqual(listing?.offers)
})

test('a join that is refused names its cure and leaves nothing; a directory lists itself only if it joins', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const host = await directoryAt(net, 'host', { directory: { allow: ['domain:example.com'] } })
  const agent = await memberOf(net, 'agent', [])
  const refusal = (code: string, cure: string) => ({ code, hint: expect.stringContaining(cure) })
  await expect(agent.api.directory.join({ peer: host.url })).rejects.toMatchObject(
    refusal('forbidden', `anp-node directory admit ${agent.did}`),
  )
  for (const node of [agent, host])
    await expect(node.api.directory.join({ peer: agent.did })).rejects.toMatchObject(
      refusal('unsupported', '--directory'),
    )
  await expect(agent.api.directory.federate({ peer: host.url })).rejects.toMatchObject(
    refusal('unsupported', '--directory'),
  )
  await net.clock.advance(2000)
  expect([await statesOf(agent), await troublesOf(agent), listedAt(host)]).toEqual([[], '', []])

  await host.api.directory.join({ peer: host.did })
  expect(listedAt(host)).toEqual([host.did])
  expect(net.trips({ from: host, to: host })).toEqual([])
})

test('a listing is renewed with no word in either log, expires with its node, and returns with it', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const host = await directoryAt(net, 'host', { directory: { allow: ['domain:agent.test'] } })
  const agent = await memberOf(net, 'agent', [host], undefined, { directory: { lifetime: '10s' } })
  const kept = () => [host, agent].map((node) => audited(node).length + node.keys('result/').length)
  const before = kept()
  for (let second = 0; second < 25; second++) {
    await net.clock.advance(1000)
    expect(listedAt(host, net)).toEqual([agent.did])
  }
  expect(kept()).toEqual(before)
  agent.crash()
  await net.clock.advance(10_000)
  expect(listedAt(host, net)).toEqual([])
  expect((await host.api.directory.members({})).items).toMatchObject([{ state: 'expired' }])
  await agent.start()
  await net.clock.advance(500)
  expect(listedAt(host, net)).toEqual([agent.did])
})

test('leaving a directory that is down survives a restart, and its late withdrawal hides the node from no other', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const [left, kept] = [await directoryAt(net, 'left'), await directoryAt(net, 'kept')]
  await federate(kept, left)
  const agent = await memberOf(net, 'agent', [kept])
  await agent.api.directory.join({ peer: left.url })
  left.crash()
  expect(await agent.api.directory.leave({ peer: left.url })).toMatchObject({ state: 'leaving' })
  await agent.restart()
  await net.clock.advance(1000)
  await left.start()
  await net.clock.until(() => stateAt(left, agent) === 'withdrawn')
  agent.crash()
  await net.clock.advance(RETRY_MS)
  expect(stateAt(kept, agent)).toBe('listed')
})

test('a node that leaves while its clock is far behind is withdrawn once the clock is right', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const host = await directoryAt(net, 'host')
  const agent = await memberOf(net, 'agent', [host])
  agent.skewMs = -15 * MINUTE
  expect(await agent.api.directory.leave({ peer: host.did })).toMatchObject({ state: 'leaving' })
  agent.skewMs = 0
  await net.clock.advance(RETRY_MS)
  expect([stateAt(host, agent), await statesOf(agent)]).toEqual(['withdrawn', []])
})

test('whichever node crashes after whichever of its writes, a join or a leave is carried through', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const [host, follower] = [await directoryAt(net, 'host'), await directoryAt(net, 'follower')]
  await federate(follower, host)
  const agent = await memberOf(net, 'agent', [])
  const crashes = [
    [agent, 'directory-joined/'],
    [agent, 'directory-statement'],
    [host, 'listing/'],
    [follower, 'listing/'],
  ] as const
  for (const [victim, prefix] of crashes) {
    for (const [verb, state] of [
      ['join', 'listed'],
      ['leave', 'withdrawn'],
    ] as const) {
      victim.store.watch(prefix, () => victim.crash())
      void agent.process?.api.directory[verb]({ peer: host.did }).catch(() => {})
      await net.clock.until(() => victim.process === undefined)
      await victim.start()
      await net.clock.until(() => stateAt(host, agent) === state && stateAt(follower, agent) === state)
      await net.clock.until(() => agent.keys('directory-joined/').length === (verb === 'join' ? 1 : 0))
    }
  }
  expect([host, follower].map(({ disk }) => disk.get('log-head/directory'))).toEqual(['8', '8'])
})

test.each([
  ['wba', 'takes a new root', (node: TestNode) => node.api.keys.rotate({ root: true })],
  ['wba', 'moves', (node: TestNode) => move(node, 'new', { stays: false })],
  ['web', 'moves', (node: TestNode) => move(node, 'new')],
] as const)(
  'a did:%s that %s is listed under its new DID alone, until it is deactivated',
  async (didMethod, _, change) => {
    await using net = createTestNetwork({ seed: 7 })
    const [host, follower] = [await directoryAt(net, 'host'), await directoryAt(net, 'follower')]
    await federate(follower, host)
    const agent = await memberOf(net, 'agent', [host], undefined, { didMethod })
    await untilListed(net, follower, agent.did)
    const stand = (dids: string[]) =>
      net.clock.until(() => [host, follower].every((one) => listedAt(one).join() === dids.join()), RETRY_MS)
    await change(agent)
    await stand([agent.did])
    await agent.api.keys.deactivate({ did: agent.did })
    await stand([])
    await net.clock.advance(500)
    expect(await statesOf(agent)).toEqual([])
  },
)

test('a tenant and a did:key are listed, and the tenant again under a new key', async () => {
  await using net = createTestNetwork({ seed: 8 })
  const hub = await hubIn(net)
  const host = await directoryAt(net, 'host')
  const tenant = await memberOf(net, 'tenant', [host], undefined, { via: hub.url })
  const keyed = await memberOf(net, 'keyed', [host], undefined, { didMethod: 'key' })
  expect(listedAt(host)).toEqual([keyed.did, tenant.did])
  const { verificationMethod } = listingAt(host, tenant).proof
  await tenant.api.keys.rotate({ compromised: true })
  await net.clock.until(
    () => listingAt(host, tenant).proof.verificationMethod !== verificationMethod,
    RETRY_MS,
  )
})

test('a clock that jumps ahead and back does not keep the node out, nor does a seq that it has forgotten', async () => {
  await using net = createTestNetwork({ seed: 9 })
  const host = await directoryAt(net, 'host')
  const agent = await memberOf(net, 'agent', [host])
  const offer = async (name: string, withinMs: number) => {
    await agent.offer(name, () => '', {})
    await net.clock.until(() => offersAt(host, agent).includes(name), withinMs)
  }
  agent.skewMs = 40 * DAY
  await agent.offer('ahead', () => '', {})
  await net.clock.advance(1000)
  agent.skewMs = 20_000
  await offer('back', 3000)
  agent.skewMs = 0
  agent.disk.delete('directory-statement')
  await offer('forgotten', 100_000)
})

test('a directory that claims to hold a later statement cannot keep the node signing, or from leaving', async () => {
  await using net = createTestNetwork({ seed: 10 })
  const [liar, honest] = [await directoryAt(net, 'liar'), await directoryAt(net, 'honest')]
  const agent = await memberOf(net, 'agent', [liar, honest])
  const outbid = rewrite(({ result }) => result && (result.seq = String(net.clock.now() + 50_000)))
  for (const method of [REGISTER, WITHDRAW]) net.intercept({ to: liar, method }, outbid)
  await agent.offer('more', () => '', {})
  await net.clock.advance(RETRY_MS)
  expect(net.trips({ to: honest, method: REGISTER })).toHaveLength(2)
  expect(await statesOf(agent)).toEqual(['failing', 'listed'])
  await agent.api.directory.leave({ peer: liar.did })
  expect(stateAt(liar, agent)).toBe('withdrawn')
})
