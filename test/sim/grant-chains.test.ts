import { expect, test } from 'vitest'
import type { InputOf } from '../../client/calls.ts'
import type { SettingsInput } from '../../config/settings.ts'
import { timestamp } from '../../did/time.ts'
import { MAX_CHAIN } from '../../protocol/spaces/checks.ts'
import { type Grant, grantId, grantOperation } from '../../protocol/spaces/grant.ts'
import { createTestNetwork, refuseConnection, type TestNetwork } from '../support/network.ts'
import { byHand, expectSound, GATE, grantAt, lineageOf, refusalOf, using } from './grants-support.ts'
import { befriend, lenders, SPACE, wire, write } from './sharing-support.ts'
import { keysOf } from './spaces-support.ts'
import { DAY, keyCaller } from './support.ts'
import { grant, MAX_AGE, ruleFor } from './trust-support.ts'

/** An owner, a holder that may pass its grant on, and a third node that is the holder's peer alone. */
async function chain(
  net: TestNetwork,
  terms: Partial<InputOf<'memory.share'>> = {},
  limits?: SettingsInput['limits'],
) {
  const { owner, holder, share } = await lenders(net, { owner: { limits } })
  const third = await net.join('third')
  await befriend(holder, third)
  const { id } = await share({ actions: ['read', 'write', 'delegate'], for: '1d', ...terms })
  const pass = (more: Partial<InputOf<'grants.delegate'>> = {}) =>
    holder.api.grants.delegate({ id, peer: third.did, ...more })
  return { owner, holder, third, id, pass, hand: await byHand(net, holder, owner) }
}

test('a grant that is passed on is narrower, and works at the owner', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { owner, holder, third, id, pass } = await chain(net)
  const { read, write: put } = using(third, owner)
  const { expiresAt } = grantAt(owner, id)

  expect(await pass()).toMatchObject({ role: 'passed', parent: id, delivery: 'taken', expiresAt })
  expect([await read(), await put()]).toEqual(['ok', 'forbidden'])
  await pass({ actions: ['write'], for: '1h' })
  expect(await put()).toBe('commit')
  for (const wider of [{ for: '2d' }, { actions: ['export' as const] }])
    expect(await refusalOf(pass(wider))).toMatch(/^forbidden.*(last beyond 2030|lacks the action export)/)
  expect(await refusalOf(pass({ peer: holder.did }))).toMatch(/^invalid_input.*this node itself/)
  const hopeless = { space: SPACE, peer: holder.did, require: [owner.did] }
  expect(await refusalOf(owner.api.memory.share(hopeless))).toMatch(/^invalid_input.*could never use/)
  await expectSound(owner)
})

test('a link that drops a limit is refused', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { owner, third, id, hand } = await chain(net, { require: ['domain:holder.test'] })
  await write(owner, GATE, 'Another gate', { space: 'projects/ab' })
  const stranger = await byHand(net, third, owner)
  const drops = [
    [{ require: undefined }, 'the rule domain:holder.test'],
    [{ require: ['anyone'] }, 'the rule domain:holder.test'],
    [{ name: 'projects/ab' }, 'its space'],
    [{ expiresAt: timestamp(net.clock.now() + 2 * DAY) }, 'last beyond'],
    [{ actions: ['read' as const, 'forget' as const] }, 'cannot pass that on'],
  ] satisfies [object, string][]
  for (const [changes, reason] of drops) {
    const link = await hand.link(id, third.did, changes)
    expect(link).toMatchObject({ verdict: 'forbidden', message: expect.stringContaining(reason) })
    expect(await stranger.read(link.id)).toBe('forbidden')
  }
  const kept = await hand.link(id, third.did)

  expect(kept.verdict).toBe('commit')
  expect((await stranger.call('list', { grant: kept.id })).error.message).toContain(
    'requires domain:holder.test',
  )
})

test("a link cannot ask by one of the owner's sets, whose members its audience would be told", async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { third, id, hand } = await chain(net)

  expect((await hand.link(id, third.did, { require: [ruleFor('set:auditors')] })).verdict).toBe(
    'invalid_input',
  )
})

test('nothing can grant itself authority', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { owner, holder, third, id, hand } = await chain(net)
  const before = await lineageOf(owner)
  const wider: Grant = { ...grantAt(owner, id), issuer: holder.did, parent: id, actions: ['forget'] }
  const forget = { op: 'forget', key: GATE, reason: 'user_request' }
  const giving = (one: Grant) => [{ operations: [grantOperation(one)] }, { grants: [one] }] as const
  const { head: base } = await owner.api.state.hash({ space: SPACE })
  const narrow: Grant = { ...wider, actions: ['read'] }
  const tries = [
    () => hand.put(id, 'memory/x', { authority: 'owner' }),
    () => hand.put(id, 'memory/x', { proposer: owner.did }),
    () => hand.put(id, 'memory/x', { token: 'clerk' }),
    () => hand.put(id, 'memory/x', {}, { author: { writer: owner.did, trust: 'owner' } }),
    async () => (await byHand(net, third, owner)).put(id, 'memory/x'),
    () => hand.propose(id, { operations: [grantOperation(wider), forget] }, { grants: [wider] }),
    () => hand.put(id, 'memory/x', { authority: grantId(wider) }),
  ]
  for (const attempt of tries) expect((await attempt()).verdict).toBe('forbidden')
  const malformed = [
    () => hand.propose(id, { ...giving(wider)[0], authority: grantId(wider) }, giving(wider)[1]),
    () => hand.propose(id, { base, operations: [{ op: 'fence', target: holder.did }] }),
    () => hand.propose(id, ...giving({ ...narrow, parent: undefined })),
    () => hand.propose(id, ...giving({ ...narrow, issuer: owner.did })),
    // The kernel would see the narrow one, and the book would keep the wide.
    () =>
      hand.propose(id, { operations: [{ ...grantOperation(wider), actions: ['read'] }] }, giving(wider)[1]),
    () => hand.put(id, 'memory/x', {}, { digest: id }),
    () => hand.link(id, owner.did),
  ]
  for (const attempt of malformed) expect((await attempt()).verdict).toBe('invalid_input')

  expect(await lineageOf(owner)).toEqual(before)
})

test.each([
  ['the owner revokes the first', 'owner', 0],
  ['the owner revokes the second', 'owner', 1],
  ['the holder revokes the second', 'holder', 1],
  ['the holder gives up the first', 'holder', 0],
] as const)('when %s of three links, all below it end and none above', async (_name, who, at) => {
  await using net = createTestNetwork({ seed: 4 })
  const parties = await chain(net)
  const { owner, holder, third, id, pass } = parties
  const second = await pass({ actions: ['read', 'write', 'delegate'] })
  const last = await byHand(net, keyCaller(net), owner)
  const lowest = await third.api.grants.delegate({
    id: second.id,
    peer: last.did,
    actions: ['read', 'write'],
  })
  // Its audience is below the others, and ends none of them.
  for (const grant of [id, second.id]) await last.call('revoke', { grant })
  expect(await last.read(lowest.id)).toBe('ok')
  await parties[who].api.grants.revoke({ id: at === 0 ? id : second.id })

  expect(await last.read(lowest.id)).toBe('grant_revoked')
  expect((await last.put(lowest.id, 'memory/x')).verdict).toBe('grant_revoked')
  await net.settle()
  for (const node of [owner, third])
    expect((await node.api.grants.show({ id: lowest.id })).state).toBe('revoked')
  expect(await using(third, owner).read()).toBe('grant_revoked')
  expect(await using(holder, owner).read()).toBe(at === 0 ? 'grant_revoked' : 'ok')
  await expectSound(owner)
})

test('a link holds only while those above it meet their rules and are not blocked', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const issuer = await net.join('issuer')
  const { owner, holder, third, pass } = await chain(net, { require: [ruleFor(issuer)] })
  const { read, write: put } = using(third, owner)
  const holders = await grant(issuer, holder)
  await pass({ actions: ['read', 'write'] })
  expect(await read()).toBe('credential_required')
  await grant(issuer, third)
  expect(await read()).toBe('ok')
  await owner.api.blocks.add({ who: holder.did })
  expect([await read(), await put()]).toEqual(['forbidden', 'forbidden'])
  await owner.api.blocks.remove({ who: holder.did })
  await issuer.api.credentials.revoke({ id: holders.id as string })
  await net.clock.advance(MAX_AGE)

  expect([await read(), await put()]).toEqual(['credential_revoked', 'credential_revoked'])
})

test('a link that is revoked before it reaches the owner never holds', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const { owner, holder, third, id, hand } = await chain(net)
  const changes = { issuedAt: timestamp(net.clock.now()) }
  const link = { ...grantAt(owner, id), issuer: holder.did, audience: third.did, parent: id, ...changes }
  await hand.call('revoke', { grant: grantId(link) })

  expect(await hand.link(id, third.did, changes)).toMatchObject({
    id: grantId(link),
    verdict: 'grant_revoked',
  })
})

test('a chain has a greatest length', async () => {
  await using net = createTestNetwork({ seed: 7 })
  const { id, hand } = await chain(net)
  const verdicts: string[] = []
  for (let parent = id; verdicts.length < MAX_CHAIN; ) {
    const link = await hand.link(parent, hand.did)
    verdicts.push(link.verdict)
    parent = link.id
  }

  expect(verdicts).toEqual([...Array(MAX_CHAIN - 1).fill('commit'), 'forbidden'])
})

test('a link for which the owner has no room is refused, and holds up no write', async () => {
  await using net = createTestNetwork({ seed: 8 })
  const { owner, holder, pass } = await chain(net, {}, { grants: 4 })
  await pass()

  expect(await refusalOf(pass())).toMatch(/^rate_limited.*limits.grants/)
  expect(await using(holder, owner).write()).toBe('commit')
})

test('a link that is made while the owner is away is delivered once that has committed it', async () => {
  await using net = createTestNetwork({ seed: 9 })
  const { third, pass } = await chain(net)
  const lift = net.intercept({ method: wire('propose') }, refuseConnection)
  const { id, state } = await pass()
  expect([state, (await third.api.grants.list({})).items]).toEqual(['queued', []])
  lift()
  await net.settle()

  expect((await third.api.grants.show({ id })).state).toBe('active')
})

test("a made-up link does not spoil the reading of an owner's real grants", async () => {
  await using net = createTestNetwork({ seed: 10 })
  const { owner, holder, third, id } = await chain(net)
  const madeUp = { ...grantAt(owner, id), issuer: third.did, parent: id, space: id, name: 'made-up' }
  expect((await (await byHand(net, third, holder)).call('grant', { grant: madeUp })).code).toBeUndefined()

  expect(keysOf(await holder.api.memory.search({ from: owner.did, query: 'gate' }))).toEqual([GATE])
  expect(keysOf(await holder.api.memory.list({ from: owner.did }))).toContain(GATE)
})
