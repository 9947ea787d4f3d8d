import { expect, test } from 'vitest'
import { timestamp } from '../../did/time.ts'
import { SEARCH } from '../../protocol/directory-search.ts'
import { CHANGES, REGISTER, WITHDRAW } from '../../protocol/listing.ts'
import { RATINGS } from '../../protocol/rating.ts'
import { createTestNetwork, delay } from '../support/network.ts'
import { directoryAt, federate, listedAt, memberOf, ring } from './directory-support.ts'
import { author, listingAt, RETRY_MS, stateAt, statesOf, three, troublesOf } from './listing-support.ts'
import { consortium } from './ratings-support.ts'
import { DAY, documentOf, HOUR, MINUTE } from './support.ts'
import { agentOf, audited, grant, ruleFor } from './trust-support.ts'

test('a directory refuses statements that are forged, borrowed, mistimed or too large, and stores none', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const host = await directoryAt(net, 'host')
  const [one, other] = [author(net), author(net)]
  const nowMs = net.clock.now()
  const deep = JSON.parse(`${'['.repeat(13)}${']'.repeat(13)}`)
  const answers = [
    await one.call(host, REGISTER, { listing: { ...(await one.listing()), name: 'altered' } }),
    await one.call(host, REGISTER, { listing: await other.listing() }),
    await one.call(host, WITHDRAW, { withdrawal: await other.withdrawal() }),
    await one.call(host, WITHDRAW, { withdrawal: await one.listing() }),
    await one.register(host, { seq: String(nowMs + HOUR) }),
    await one.register(host, { validUntil: timestamp(nowMs + 8 * DAY) }),
    await one.register(host, { validUntil: timestamp(nowMs - 1) }),
    await one.register(host, { description: 'x'.repeat(33_000) }),
    await one.register(host, { deep }),
  ]
  expect(answers.map(({ code }) => code).join(' ')).toBe(
    'bad_signature forbidden forbidden invalid_input clock_skew invalid_input expired too_large too_large',
  )
  expect(host.keys('listing')).toEqual([])
})

test('a withdrawal that comes before its listing stands until that must have expired, and then leaves nothing', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const host = await directoryAt(net, 'host')
  const agent = author(net)
  const listing = await agent.listing({ validUntil: timestamp(net.clock.now() + 7 * DAY) })
  await net.clock.advance(10)
  const { result } = await agent.withdraw(host, { validUntil: timestamp(net.clock.now()) })
  const later = async (ms: number) => {
    // As a node that was stopped for so long, and whose clock is then trusted.
    host.skewMs = ms
    host.disk.set('retention/last-sweep', String(net.clock.now() + ms))
    await host.restart()
    await net.clock.advance(MINUTE + 100)
  }

  await later(7 * DAY - HOUR)
  await later(0)
  expect((await agent.call(host, REGISTER, { listing })).result).toEqual(result)
  expect(stateAt(host, agent)).toBe('withdrawn')
  await later(7 * DAY + HOUR)
  await net.clock.advance(MINUTE)
  expect(['listing', 'log/directory/', 'directory-feed/place'].flatMap((one) => host.keys(one))).toEqual([])
})

test('strangers fill only their own pool, and a member cannot change its listing without pause', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const [known, first, second] = [author(net), author(net), author(net)]
  const host = await directoryAt(net, 'host', { directory: { allow: ['anyone', known.did], listings: 1 } })
  expect((await first.register(host)).code).toBeUndefined()
  expect((await second.register(host)).error.message).toContain('directory.listings')
  expect((await second.withdraw(host)).code).toBe('too_large')
  expect((await known.register(host)).code).toBeUndefined()

  const codes = []
  for (let round = 0; round < 31; round++) codes.push((await first.register(host)).code)
  expect([codes[20], codes[30]]).toEqual([undefined, 'rate_limited'])
  expect(audited(host, 'member.').map(({ peer }) => peer)).toEqual([known.did])
})

test('the feed is paged by bytes, compacted, and starts again for a cursor that is not its own', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const host = await directoryAt(net, 'host')
  const [one, other] = [author(net), author(net)]
  for (const agent of [one, other, one, one]) await agent.register(host)
  await net.clock.advance(MINUTE + 100)
  const read = async (body: Record<string, string>) => {
    const { entries, ...rest } = (await one.call(host, CHANGES, body)).result
    return { ...rest, dids: entries.map(({ statement }: any) => statement.issuer) }
  }

  expect(host.keys('log/directory/')).toHaveLength(2)
  const { feed, ...first } = await read({ max_bytes: '10' })
  expect(first).toEqual({ dids: [other.did], next: '2', more: true })
  expect(await read({ feed, after: '2' })).toMatchObject({ dids: [one.did], next: '4', more: false })
  expect((await read({ feed, after: '4' })).dids).toEqual([])
  expect((await read({ feed: 'another', after: '4' })).dids).toHaveLength(2)
  expect((await read({ feed, after: '5' })).dids).toHaveLength(2)
})

test('a consortium admits by credential, and its ring drops a member while that does not hold', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const issuer = await net.join('issuer')
  const a = await directoryAt(net, 'a', {
    directory: { allow: [ruleFor(issuer)] },
    trust: { statusMaxAge: '4s' },
  })
  const [b, c] = [await directoryAt(net, 'b'), await directoryAt(net, 'c')]
  await ring(a, b, c)
  const agent = await memberOf(net, 'agent', [])
  const after = async (ms: number) => {
    await net.clock.advance(ms)
    return [a, b, c].map((one) => stateAt(one, agent)).join()
  }

  await expect(agent.api.directory.join({ peer: a.url })).rejects.toMatchObject({
    code: 'credential_required',
    hint: expect.stringContaining('credential add'),
  })
  expect(await statesOf(agent)).toEqual([])
  const { id } = await grant(issuer, agent)
  await agent.api.directory.join({ peer: a.url })
  expect(await after(2000)).toBe('listed,listed,listed')
  expect(listingAt(c, agent).credentials).toBeUndefined()
  await issuer.api.credentials.suspend({ id })
  expect(await after(8000)).toBe('dropped,dropped,dropped')
  await issuer.api.credentials.resume({ id })
  expect(await after(8000)).toBe('listed,listed,listed')
  await issuer.api.credentials.revoke({ id })
  await a.restart()
  expect(await after(RETRY_MS)).toBe('dropped,dropped,dropped')
  expect((await a.api.directory.members({})).items).toMatchObject([
    { state: 'dropped', reason: 'credential_revoked' },
  ])
  expect((await agent.api.directory.list({ confirm: true })).items).toMatchObject([
    { state: 'failing', error: { code: 'credential_revoked' } },
  ])
  const { checks } = await agent.api.node.doctor({})
  expect(checks.find(({ name }) => name === 'listing')?.message).toContain('revoked')

  await grant(issuer, agent, { for: '20s' })
  expect(await after(2000)).toBe('listed,listed,listed')
  expect(await troublesOf(agent)).toBe('')
  expect(await after(25_000)).toBe('dropped,dropped,dropped')
  expect(
    audited(a, 'member.')
      .map(({ type }) => type.slice('member.'.length))
      .join(' '),
  ).toBe('joined dropped restored dropped restored dropped')
})

test('with directory.readers, only those that it names and members may read, and a follower shows its credential once', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const issuer = await net.join('issuer')
  const [reader, outsider] = [author(net), author(net)]
  const host = await directoryAt(net, 'host', {
    directory: { allow: [ruleFor(issuer)], readers: [reader.did] },
  })
  const follower = await directoryAt(net, 'follower')

  expect((await reader.call(host, CHANGES, {})).code).toBeUndefined()
  expect((await reader.register(host)).code).toBe('credential_required')
  expect((await outsider.call(host, CHANGES, {})).code).toBe('credential_required')
  const reads = { [SEARCH]: {}, [RATINGS]: { workers: [reader.did] } }
  for (const [method, body] of Object.entries(reads)) {
    expect((await reader.call(host, method, body)).code).toBeUndefined()
    expect((await outsider.call(host, method, body)).code).toBe('credential_required')
  }
  expect((await outsider.withdraw(host)).code).toBe('credential_required')
  await expect(federate(follower, host)).rejects.toMatchObject({ code: 'credential_required' })
  await grant(issuer, follower)
  await federate(follower, host)
  const { length } = audited(host)
  await follower.restart()
  await net.clock.advance(RETRY_MS)
  expect(await statesOf(follower)).toEqual(['following'])
  expect(audited(host)).toHaveLength(length)
  await host.api.blocks.add({ who: reader.did })
  expect((await reader.call(host, CHANGES, {})).code).toBe('forbidden')
})

test('one who is removed or blocked does not return by the ring or under a new DID, and stays where it is vouched for', async () => {
  await using net = createTestNetwork({ seed: 7 })
  const [a, b, c] = await three(net)
  await ring(a, b, c)
  const [only, both] = [await memberOf(net, 'only', [a]), await memberOf(net, 'both', [a, c])]
  const after = async () => {
    await net.clock.advance(3000)
    return [a, b, c].map((one) => listedAt(one))
  }

  await a.api.directory.remove({ who: only.did })
  await a.api.blocks.add({ who: both.did })
  await both.offer('more', () => '', {})
  expect(await after()).toEqual([[], [], [both.did]])
  await only.api.keys.rotate({ root: true })
  expect(await after()).toEqual([[], [], [both.did]])
  expect(await troublesOf(only)).toContain('does not admit')
  await a.api.directory.admit({ who: only.did })
  await a.api.blocks.remove({ who: both.did })
  await net.clock.advance(RETRY_MS)
  expect(await after()).toEqual(Array(3).fill([only.did, both.did].sort()))
})

test('a member is dropped when its rule is taken out of the settings, and not while a URL in them is being read', async () => {
  await using net = createTestNetwork({ seed: 8 })
  const agent = await memberOf(net, 'agent', [])
  const host = await directoryAt(net, 'host', { directory: { allow: [agent.url] } })
  await net.clock.advance(100)
  await agent.api.directory.join({ peer: host.url })
  await host.restart()
  await net.clock.advance(500)
  expect(audited(host, 'member.').map(({ type }) => type)).toEqual(['member.joined'])
  await host.restart({ directory: { allow: ['domain:example.com'] } })
  await net.clock.advance(500)
  expect(stateAt(host, agent)).toBe('dropped')
  expect(await agent.api.directory.leave({ peer: host.url })).toMatchObject({ state: 'left' })
  expect(stateAt(host, agent)).toBe('withdrawn')
})

test('one who joins while a URL in the rules is being looked up is admitted, and the wait is no trouble', async () => {
  await using net = createTestNetwork({ seed: 11 })
  const agent = await memberOf(net, 'agent', [])
  const host = await directoryAt(net, 'host', { directory: { allow: ['invited'] } })
  await expect(agent.api.directory.join({ peer: host.url })).rejects.toMatchObject({ code: 'forbidden' })
  net.intercept({ from: host, url: agent.url }, delay(2000), 1)
  await host.restart({ directory: { allow: [agent.url] } })
  expect(await troublesOf(host)).toBe('')
  expect(await agent.api.directory.join({ peer: host.url })).toMatchObject({ state: 'listed' })
})

test('a directory that comes back as a plain node says so while its members would have been listed', async () => {
  await using net = createTestNetwork({ seed: 12 })
  const host = await directoryAt(net, 'host')
  await author(net).register(host, { validUntil: timestamp(net.clock.now() + 5000) })
  await host.restart({ directory: { allow: [] } })
  expect(await troublesOf(host)).toContain('directory.allow is empty')
  await net.clock.advance(5000)
  expect(await troublesOf(host)).toBe('')
})

test('only the last document that its own root signed ends a DID', async () => {
  await using net = createTestNetwork({ seed: 9 })
  const host = await directoryAt(net, 'host')
  const agents = [
    await memberOf(net, 'wba', [host]),
    await memberOf(net, 'web', [host], {}, { didMethod: 'web' }),
  ]
  for (const agent of agents) {
    for (const last of [documentOf(agent), { ...documentOf(agent), deactivated: true }])
      expect((await author(net).call(host, WITHDRAW, { last })).code).toBeDefined()
    expect(stateAt(host, agent)).toBe('listed')
  }
})

test('an agent token governs no directory, and hears nothing of its members', async () => {
  await using net = createTestNetwork({ seed: 10 })
  const host = await directoryAt(net, 'host')
  const { call, events } = await agentOf(net, host, 'agent', ['anyone'])
  await author(net).register(host)
  for (const verb of [
    'join',
    'leave',
    'federate',
    'unfederate',
    'list',
    'members',
    'rules',
    'admit',
    'remove',
  ])
    await expect(call(`directory.${verb}`), verb).rejects.toMatchObject({ code: 'forbidden' })
  expect(events()).toEqual([])
})

test('a member who was removed and let back is still dropped when its credential is revoked', async () => {
  await using net = createTestNetwork({ seed: 12 })
  const { issuer, directory, member } = await consortium(net)
  const agent = await member('agent')
  await directory.api.directory.remove({ who: agent.did })
  expect(await directory.api.directory.admit({ who: agent.did })).toMatchObject({ needsCredential: true })
  expect(listedAt(directory)).toEqual([agent.did])
  await issuer.api.credentials.revoke({ id: agent.credentialId })
  await net.clock.advance(100_000)
  expect(listedAt(directory)).toEqual([])
})
