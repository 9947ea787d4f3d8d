import { expect, test } from 'vitest'
import { documentUrl } from '../../did/did.ts'
import type { JsonObject } from '../../did/json.ts'
import { CHANGES } from '../../protocol/listing.ts'
import { section } from '../support/manual.ts'
import { createTestNetwork, delay, type TestNode } from '../support/network.ts'
import { directoryAt, federate, listedAt, memberOf, ring, rowAt, untilListed } from './directory-support.ts'
import {
  author,
  cut,
  feed,
  listingAt,
  RETRY_MS,
  stateAt,
  statesOf,
  three,
  troublesOf,
} from './listing-support.ts'
import { documentOf, MINUTE, signerOf } from './support.ts'

const headOf = (node: TestNode) => node.disk.get('log-head/directory')

test('a listing goes round a ring within two seconds and stops, with no look-up; so does its withdrawal', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const all = await three(net)
  await ring(...all)
  const agent = await memberOf(net, 'agent', [all[0]])
  await net.clock.advance(2000)
  expect(all.map((one) => listedAt(one))).toEqual(Array(3).fill([agent.did]))
  expect(net.trips({ to: agent }).map(({ from }) => from)).toEqual([all[0]])
  const polls = net.trips({ method: CHANGES }).length
  await net.clock.advance(20_000)
  expect(all.map(headOf)).toEqual(['1', '1', '1'])
  expect(net.trips({ method: CHANGES }).length - polls).toBeLessThanOrEqual(3)

  await agent.api.directory.leave({ peer: all[0].url })
  await net.clock.advance(2000)
  expect(all.map((one) => stateAt(one, agent))).toEqual(Array(3).fill('withdrawn'))
})

test('a withdrawal stays through a partition, and through the loss of the first directory’s data', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const [a, b, c] = await three(net)
  await ring(a, b, c)
  const agent = await memberOf(net, 'agent', [a])
  await untilListed(net, c, agent.did)
  const mend = await cut(net, c, b)
  await agent.api.directory.leave({ peer: a.did })
  await net.clock.advance(2000)
  expect(await troublesOf(c)).toContain('a followed directory is not being read')

  // With a new feed and no cursor, the first directory is now told the old listing by the one that was cut off.
  await a.api.directory.unfederate({ peer: c.did })
  for (const key of ['listing', 'log/directory', 'log-head/directory', 'directory-'].flatMap((one) =>
    a.keys(one),
  ))
    a.disk.delete(key)
  await a.restart()
  await federate(a, c)
  const late = await memberOf(net, 'late', [a])
  await net.clock.advance(RETRY_MS)
  expect([a, b].map((one) => listedAt(one))).toEqual([[late.did], [late.did]])
  mend()
  await net.clock.advance(RETRY_MS + 2000)
  expect([a, b, c].map((one) => stateAt(one, agent))).toEqual(Array(3).fill('withdrawn'))
  expect(listedAt(c)).toEqual([late.did])
  expect(await troublesOf(c)).toBe('')
})

test('forged, altered and replayed entries change nothing, and do not hold up the rest of their page', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const [source, follower] = [await directoryAt(net, 'source'), await directoryAt(net, 'follower')]
  await federate(follower, source)
  const [agent, other] = [await memberOf(net, 'agent', [follower]), await memberOf(net, 'other', [])]
  const old = listingAt(follower, agent)
  await agent.offer('more', () => '', {})
  await net.clock.advance(500)
  const before = rowAt(follower, agent.did)
  const [document, honest] = [documentOf(agent), author(net)]
  const impostor = author(net, { did: agent.did, signer: await signerOf(other) })

  await feed(
    net,
    follower,
    { statement: { ...before?.statement, seq: String(net.clock.now()), name: 'altered' }, document },
    { statement: await impostor.withdrawal(), document },
    { statement: await impostor.listing(), document: { ...documentOf(other), id: agent.did } },
    { ended: agent.did, document: { ...document, deactivated: true } },
    { statement: { type: 'Listing' } },
    { statement: old, document },
    { dropped: agent.did },
    { kind: 'of a later version' },
    { statement: await honest.listing() },
  )
  expect(rowAt(follower, agent.did)).toEqual(before)
  expect(stateAt(follower, honest)).toBe('listed')
  expect((await follower.api.directory.list({})).items).toMatchObject([{ refused: 5, unverified: 0 }])
  const { checks } = await follower.api.node.doctor({})
  expect(checks.find(({ name }) => name === 'federation')?.message).toContain('5 entries')
})

test('a statement under a retired key loses to one under the new document, whichever comes first', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const [source, follower] = [await directoryAt(net, 'source'), await directoryAt(net, 'follower')]
  await federate(follower, source)
  const agent = await memberOf(net, 'agent', [follower])
  const document = documentOf(agent)
  const thief = author(net, { did: agent.did, signer: await signerOf(agent) })
  const stolen = async () => ({
    statement: await thief.listing({ seq: String(net.clock.now() + 50_000) }),
    document,
  })

  await feed(net, follower, await stolen())
  expect(listingAt(follower, agent).name).toBe('n')
  await agent.api.keys.rotate({ compromised: true })
  await net.clock.advance(2000)
  expect(listingAt(follower, agent).name).toBe('agent')
  await feed(net, follower, await stolen())
  expect(listingAt(follower, agent).name).toBe('agent')
})

test('a did:web whose host hangs holds up nobody, and is listed once it answers, unless it was dropped since', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const [source, follower] = [await directoryAt(net, 'source'), await directoryAt(net, 'follower')]
  const web = (name: string) => memberOf(net, name, [source], {}, { didMethod: 'web' })
  const [slow, removed, quick] = [await web('slow'), await web('removed'), await web('quick')]
  const mends = [slow, removed].map(({ did }) =>
    net.intercept({ from: follower, url: documentUrl(did) }, delay(MINUTE)),
  )
  await federate(follower, source)
  await untilListed(net, follower, quick.did, 1000)
  expect((await follower.api.directory.list({})).items).toMatchObject([{ state: 'following', unverified: 2 }])

  await source.api.directory.remove({ who: removed.did })
  await net.clock.advance(1000)
  for (const mend of mends) mend()
  await follower.restart()
  await net.clock.advance(1000)
  expect(listedAt(follower)).toEqual([slow.did, quick.did].sort())
  expect(follower.keys('directory-parked/')).toEqual([])
})

test('a did:web that leaves and shuts down is listed nowhere, though no follower can check its withdrawal', async () => {
  await using net = createTestNetwork({ seed: 7 })
  const [a, b, c] = await three(net)
  await ring(a, b, c)
  const agent = await memberOf(net, 'agent', [a], {}, { didMethod: 'web' })
  await untilListed(net, c, agent.did)
  b.crash()
  await agent.api.directory.leave({ peer: a.did })
  agent.crash()
  await b.start()
  await net.clock.advance(RETRY_MS)
  expect([a, b, c].map((one) => stateAt(one, agent))).toEqual(['withdrawn', 'dropped', 'dropped'])
})

test('a followed directory fills only its own share, of listings and of entries that cannot be checked', async () => {
  await using net = createTestNetwork({ seed: 8 })
  const source = await directoryAt(net, 'source')
  const follower = await directoryAt(net, 'follower', { directory: { listings: 2 } })
  await federate(follower, source)
  const listed = async (more?: JsonObject) => ({ statement: await author(net).listing(more) })
  const unknown = (name: string) => listed({ issuer: `did:web:${name}.test` })

  const oversized = { ...(await unknown('big')), padding: 'x'.repeat(65_536) }
  await feed(net, follower, oversized, ...(await Promise.all([listed(), listed(), listed()])))
  expect([listedAt(follower).length, follower.keys('directory-parked/').length]).toEqual([2, 0])
  await feed(net, follower, ...(await Promise.all(['x', 'y', 'z'].map(unknown))))
  expect((await follower.api.directory.list({})).items).toMatchObject([{ refused: 3, unverified: 2 }])
  expect((await author(net).register(follower)).code).toBeUndefined()
})

test('a listing that has come through 16 directories goes no further', async () => {
  await using net = createTestNetwork({ seed: 9 })
  const [source, follower] = [await directoryAt(net, 'source'), await directoryAt(net, 'follower')]
  await federate(follower, source)
  const [near, far] = [author(net), author(net)]
  const by = (hops: number) => Array.from({ length: hops }, (_, at) => `hop${at}`)
  await feed(
    net,
    follower,
    { statement: await near.listing(), path: by(15) },
    { statement: await far.listing(), path: by(16) },
  )
  expect(listedAt(follower)).toEqual([near.did])
})

test("the protocol's examples are taken, and the withdrawal then stands against the listing", async () => {
  await using net = createTestNetwork({ seed: 10 })
  const [source, follower] = [await directoryAt(net, 'source'), await directoryAt(net, 'follower')]
  await federate(follower, source)
  const page = section('docs/protocol/profiles.md', '## Directories')
  const [listing, withdrawal] = [...page.matchAll(/```json\n(.*?)```/gs)].map(([, json]) =>
    JSON.parse(json as string),
  )
  const states = []
  for (const statement of [listing, withdrawal, listing]) {
    await feed(net, follower, { statement })
    states.push(stateAt(follower, { did: listing.issuer }))
  }
  expect(states).toEqual(['listed', 'withdrawn', 'withdrawn'])
})

test('to stop following drops what only that directory brought, and to follow again brings it back', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const [a, b, c] = await three(net)
  const [only, both] = [author(net), author(net)]
  await only.register(a)
  const listing = await both.listing()
  for (const one of [a, b]) await both.call(one, 'anpnode.directory.register', { listing })
  await c.api.directory.federate({ peer: a.url })
  await federate(c, b)
  a.crash()
  await c.api.directory.unfederate({ peer: a.url })
  expect(listedAt(c)).toEqual([both.did])
  expect(await statesOf(c)).toEqual(['following'])
  await a.start()
  await federate(c, a)
  await untilListed(net, c, only.did)
  await expect(federate(c, c)).rejects.toThrow('cannot follow itself')
})

test.each([1, 2])(
  'directories agree after random joins, leaves, removals, cuts and crashes (seed %i)',
  async (seed) => {
    await using net = createTestNetwork({ seed })
    const pick = <T>(from: readonly T[]) => from[(net.random(1)[0] as number) % from.length] as T
    const hosts = await three(net)
    await ring(...hosts)
    await federate(hosts[0], hosts[1])
    const agents = [await memberOf(net, 'x', []), await memberOf(net, 'y', [], {}, { didMethod: 'web' })]
    const mends: (() => void)[] = []
    const steps: ((agent: TestNode, host: TestNode, at: number) => Promise<unknown>)[] = [
      (agent, host) => agent.api.directory.join({ peer: host.did }),
      (agent, host) => agent.api.directory.join({ peer: host.did }),
      (agent, host) => agent.api.directory.leave({ peer: host.did }),
      (agent, _host, at) => agent.api.offers.add({ name: `offer${at}`, handler: { type: 'pull' } }),
      (agent, host) => pick([agent, host]).restart(),
      async (agent, host) => mends.push(await cut(net, pick([agent, ...hosts]), host)),
      async () => mends.shift()?.(),
      async (agent, host) => {
        await host.api.directory.remove({ who: agent.did })
        await net.clock.advance(pick([0, 700]))
        await host.api.directory.admit({ who: agent.did })
      },
    ]
    for (let at = 0; at < 24; at++) {
      await pick(steps)(pick(agents), pick(hosts), at).catch(({ code }) =>
        expect(['unreachable', 'did_unresolvable', 'not_found']).toContain(code),
      )
      await net.clock.advance(pick([0, 3, 120, 900]))
    }
    for (const mend of mends) mend()
    await net.clock.advance(RETRY_MS + 4000)

    for (const agent of agents) {
      const states = await statesOf(agent)
      expect(states.filter((state) => state !== 'listed')).toEqual([])
      const standing = hosts.map((host) =>
        stateAt(host, agent) === 'listed' ? listingAt(host, agent) : undefined,
      )
      const latest =
        states.length > 0 ? JSON.parse(agent.disk.get('directory-statement') as string).statement : undefined
      expect(standing).toEqual(Array(3).fill(latest))
      if (latest) expect(latest.offers).toHaveLength(agent.keys('offer/').length)
    }
  },
)
