import { expect, test } from 'vitest'
import { JOIN, PAIRING_PROFILE, readLink, writeLink } from '../../protocol/invitation.ts'
import {
  answerWith,
  createTestNetwork,
  dropAnswer,
  type TestNetwork,
  type TestNode,
} from '../support/network.ts'
import { HOUR, keyCaller, MINUTE } from './support.ts'
import { agentOf, audited } from './trust-support.ts'

async function strangers(net: TestNetwork) {
  const alice = await net.join('alice', { name: 'Alice', limits: { retention: '1h' } })
  const bob = await net.join('bob', { name: 'Bob' })
  for (const name of ['echo', 'private']) await alice.offer(name, (input) => input)
  return { alice, bob }
}

const saved = async (node: TestNode) =>
  Object.fromEntries((await node.api.peers.list()).items.map(({ name, did }) => [name, did]))

test('joining saves both peers and admits each to the offers that were named, and no others', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { alice, bob } = await strangers(net)
  await bob.offer('back', () => 'ok')
  await alice.offer('withdrawn', () => 'ok')
  const { link, id } = await alice.api.invitations.create({ offers: ['echo', 'withdrawn'] })
  await alice.api.offers.remove({ name: 'withdrawn' })
  expect(await bob.api.invitations.join({ link, offers: ['back'] })).toEqual({
    name: 'alice',
    did: alice.did,
    offers: ['echo'],
    offered: ['back'],
  })
  expect([await saved(alice), await saved(bob)]).toEqual([{ bob: bob.did }, { alice: alice.did }])
  const tasks = [await bob.delegate('alice', 'echo', 1), await alice.delegate('bob', 'back', 1)] as const
  await net.settle()
  expect([(await bob.task(tasks[0].id)).output, (await alice.task(tasks[1].id)).output]).toEqual([1, 'ok'])
  await expect(bob.delegate('alice', 'private', 1)).rejects.toMatchObject({ code: 'forbidden' })
  expect((await alice.api.invitations.list()).items).toMatchObject([{ id, state: 'used', usedBy: bob.did }])

  const { secret } = readLink(link)
  const kept = JSON.stringify([
    [...alice.disk],
    [...bob.disk],
    alice.logs,
    bob.logs,
    net.trips().map(({ url }) => url),
  ])
  expect(kept).not.toContain(secret)
  expect(kept).not.toContain(link.slice(-40))
  expect(net.trips().filter(({ body }) => body?.includes(secret))).toMatchObject([
    { to: alice, method: JOIN },
  ])
})

test('of those who race for one link, one wins', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { alice } = await strangers(net)
  const { secret } = readLink((await alice.api.invitations.create({ offers: ['echo'] })).link)
  const racers = Array.from({ length: 6 }, () => keyCaller(net))
  const texts = await Promise.all(
    racers.map(({ sign }, at) => sign(alice, JOIN, { secret, name: `r${at}` }, { profile: PAIRING_PROFILE })),
  )
  const post = async (body: string) =>
    (await alice.process?.fetch(new Request(`${alice.url}/anp`, { method: 'POST', body })))?.json() as any
  const answers = await net.clock.run(Promise.all(texts.map(post)))
  const codes = answers.map(({ error }) => error?.data.details.code)
  expect(codes.filter((code) => code === 'conflict')).toHaveLength(5)
  const winner = racers[codes.indexOf(undefined)]?.did
  expect(Object.values(await saved(alice))).toEqual([winner])
  expect((await alice.api.offers.show({ name: 'echo' })).allow).toEqual([winner])
})

test('the same joiner may try again, also late, and that brings back nothing which was taken away', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { alice, bob } = await strangers(net)
  const { link } = await alice.api.invitations.create({ offers: ['echo'], for: '1m' })
  net.intercept({ method: JOIN }, dropAnswer, 1)
  await expect(bob.api.invitations.join({ link })).rejects.toMatchObject({ code: 'unreachable' })
  await alice.restart()
  await net.clock.advance(2 * MINUTE)
  await alice.api.peers.remove({ name: 'bob' })
  expect(await bob.api.invitations.join({ link })).toMatchObject({ name: 'alice', offers: ['echo'] })
  await bob.api.invitations.join({ link })
  expect([await saved(alice), await saved(bob)]).toEqual([{}, { alice: alice.did }])
  expect(audited(alice, 'invitation.used')).toHaveLength(1)
})

test('each way in which a link fails has its own error, and saves nobody', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { alice, bob } = await strangers(net)
  const invite = (input = {}) => alice.api.invitations.create(input)
  const [expired, revoked, used, open] = [
    await invite({ for: '1m' }),
    await invite(),
    await invite(),
    await invite(),
  ]
  await alice.api.invitations.revoke({ id: revoked.id })
  await (await net.join('carol', { name: 'Carol' })).api.invitations.join({ link: used.link })
  await net.clock.advance(MINUTE)
  const { link } = open
  for (const [given, code, words] of [
    [expired.link, 'expired', 'expired at'],
    [revoked.link, 'forbidden', 'revoked'],
    [used.link, 'conflict', 'already been used'],
    [writeLink({ did: alice.did, secret: '0'.repeat(32) }), 'not_found', 'no such invitation'],
    [link.slice(0, -3), 'invalid_input', 'cut short or mistyped'],
    [
      writeLink({ did: alice.did, secret: '0'.repeat(32) }).slice(0, -6) + link.slice(-6),
      'invalid_input',
      'mistyped',
    ],
    [writeLink({ ...readLink(link), hub: bob.url }), 'invalid_input', 'not its maker'],
    [alice.url, 'invalid_input', 'not an invitation'],
  ] as const) {
    const refusal = { code, message: expect.stringContaining(words), hint: expect.any(String) }
    await expect(bob.api.invitations.join({ link: given }), words).rejects.toMatchObject(refusal)
  }
  await expect(alice.api.invitations.join({ link })).rejects.toThrow('made that invitation itself')
  await expect(bob.api.peers.add({ name: 'a', peer: link })).rejects.toThrow(
    /^that is an invitation, and not a peer$/,
  )
  await expect(alice.api.invitations.revoke({ id: used.id })).rejects.toMatchObject({ code: 'conflict' })
  await expect(invite({ offers: ['missing'] })).rejects.toMatchObject({ code: 'not_found' })
  await expect(invite({ tenant: true })).rejects.toThrow('no hub')
  await expect((await agentOf(net, alice, 'a', [])).call('invitations.create')).rejects.toThrow('admin token')
  await alice.api.blocks.add({ who: bob.did })
  await expect(bob.api.invitations.join({ link })).rejects.toThrow('does not pair')
  expect([Object.keys(await saved(alice)), await saved(bob)]).toEqual([['carol'], {}])

  await alice.api.blocks.remove({ who: bob.did })
  await bob.api.invitations.join({ link: ` <${link.slice(0, 70)}\r\n  ${link.slice(70)}>.\n` })
  await net.clock.advance(HOUR + 2 * MINUTE)
  const states = (await alice.api.invitations.list()).items.map(({ state }) => state)
  expect(states).toEqual(['revoked', 'used', 'used'])
})

test('no name is overwritten, and a peer cannot call itself a rule, a handle or a look-alike', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { alice, bob } = await strangers(net)
  const other = keyCaller(net).did
  const { link } = await alice.api.invitations.create({ name: 'chosen' })
  for (const name of ['chosen', 'Bank']) await alice.api.peers.add({ name, peer: other })
  await expect(alice.api.invitations.create({ name: 'Bank' })).rejects.toMatchObject({ code: 'conflict' })
  await bob.api.peers.add({ name: 'alice', peer: other })
  await expect(bob.api.invitations.join({ link, name: 'alice' })).rejects.toMatchObject({ code: 'conflict' })
  expect(net.trips({ method: JOIN })).toEqual([])
  expect((await bob.api.invitations.join({ link })).name).toBe('alice-2')
  expect(await saved(alice)).toEqual({ Bank: other, chosen: other, 'chosen-2': bob.did })

  for (const [name, given] of [
    ['bank', 'bank-2'],
    ['Anyone', 'anyone-2'],
    ['ceo.example.com', 'ceo-example-com'],
    ['\u001b[2J Zoë', '2j-zoe'],
    ['中文', 'peer'],
  ] as const) {
    const { secret } = readLink((await alice.api.invitations.create()).link)
    const { did, call } = keyCaller(net)
    await call(alice, JOIN, { secret, name }, { profile: PAIRING_PROFILE })
    expect((await saved(alice))[given], name).toBe(did)
  }
})

test("the secret follows the inviter's succession, and never goes to another node at its address", async () => {
  await using net = createTestNetwork({ seed: 6 })
  const { alice, bob } = await strangers(net)
  const { link } = await alice.api.invitations.create()
  const impostor = await net.join('impostor')
  const document = JSON.parse(impostor.disk.get('identity/current') as string).document
  const lift = net.intercept({ to: alice, method: 'GET' }, answerWith(200, {}, JSON.stringify(document)))
  await expect(bob.api.invitations.join({ link })).rejects.toMatchObject({ code: 'did_unresolvable' })
  expect(net.trips({ method: JOIN })).toEqual([])
  lift()
  await alice.api.keys.rotate({ root: true })
  await net.clock.advance(MINUTE)
  expect((await bob.api.invitations.join({ link })).did).toBe(alice.did)
})

test('a guest never takes the name of a peer that is reached by a bridge', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { alice, bob } = await strangers(net)
  await (await net.join('agent', { bridges: { a2a: true } })).offer('echo', () => 1, { allow: ['anyone'] })
  await alice.api.bridges.add({ name: 'bob', peer: 'https://agent.test/.well-known/agent-card.json' })
  await bob.api.invitations.join({ link: (await alice.api.invitations.create({})).link })
  expect(Object.values(await saved(alice))).toEqual([bob.did])
  expect(await saved(alice)).not.toHaveProperty('bob')
})
