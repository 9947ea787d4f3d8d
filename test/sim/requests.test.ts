import { expect, test } from 'vitest'
import type { InputOf } from '../../client/calls.ts'
import type { SettingsInput } from '../../config/settings.ts'
import type { AnpNode } from '../../node/create-node.ts'
import { createTestNetwork, type TestNetwork } from '../support/network.ts'
import { agent, BOTH_KEYS, byHand, expectSound, lineageOf, refusalOf, using } from './grants-support.ts'
import { lenders, SPACE, write } from './sharing-support.ts'
import { codeOf, keysOf } from './spaces-support.ts'
import { DAY, HOUR, keyCaller, MINUTE } from './support.ts'
import { audited, grant, MAX_AGE, ruleFor, TYPE } from './trust-support.ts'

/** An owner, and an asker that it has never heard of. */
async function asking(net: TestNetwork, settings: { owner?: SettingsInput; asker?: SettingsInput } = {}) {
  const { owner, holder: friend } = await lenders(net, settings)
  const asker = await net.join('asker', settings.asker)
  const wish = { peer: owner.did, space: SPACE, purpose: 'deliveries' }
  const ask = (more: Partial<InputOf<'memory.request'>> = {}) =>
    asker.api.memory.request({ ...wish, ...more })
  const allow = (more: Partial<InputOf<'allow.add'>> = {}) =>
    owner.api.allow.add({ what: 'requests', who: asker.did, ...more })
  return { owner, friend, asker, wish, ask, allow, ...using(asker, owner) }
}

const spanOf = (view: { issuedAt: string; expiresAt: string }) =>
  Date.parse(view.expiresAt) - Date.parse(view.issuedAt)

test.each(['wba', 'key'] as const)(
  'the operator previews and approves the request of a did:%s',
  async (didMethod) => {
    await using net = createTestNetwork({ seed: 1 })
    const { owner, asker, wish, ask, allow, read, write: put } = await asking(net, { asker: { didMethod } })
    expect(await refusalOf(ask())).toMatch(/^forbidden: .*takes no requests/)
    await allow()
    const actions = ['read' as const, 'write' as const]
    const { id, state } = await ask({ actions })
    expect([state, await read()]).toEqual(['requested', 'forbidden'])
    const waiting = (asker.process as AnpNode).api.memory.request({ ...wish, actions, wait: '1m' })
    await net.clock.advance(1000)
    expect((await owner.api.grants.list({})).items).toMatchObject([{ id, audience: asker.did, actions }])
    expect(keysOf(await owner.api.grants.preview({ id }))).toEqual(BOTH_KEYS)
    const given = await owner.api.grants.approve({ id, actions: ['read'], for: '1h' })

    expect(await net.clock.run(waiting)).toMatchObject({
      id: given.id,
      state: 'active',
      purpose: 'deliveries',
    })
    expect([spanOf(given), await read(), await put()]).toEqual([HOUR, 'ok', 'forbidden'])
    for (const node of [owner, asker])
      expect((await node.api.grants.list({})).items).toMatchObject([{ id: given.id }])
  },
)

test.each(['wba', 'key'] as const)(
  'a denial reaches a did:%s, and stands against a later rule',
  async (didMethod) => {
    await using net = createTestNetwork({ seed: 2 })
    const { owner, asker, ask, allow, read } = await asking(net, { asker: { didMethod } })
    await allow()
    const { id } = await ask()
    await owner.api.grants.deny({ id })
    await net.settle()
    expect((await asker.api.grants.show({ id })).state).toBe(didMethod === 'key' ? 'requested' : 'denied')
    await allow({ space: SPACE })

    expect([(await ask()).state, await read()]).toEqual(['denied', 'forbidden'])
    expect(audited(owner, 'grant.').map(({ type }) => type)).toEqual(['grant.requested', 'grant.denied'])
  },
)

test('a request is answered once, however many answer it at the same time', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { owner, ask, allow } = await asking(net)
  await allow()
  const { id } = await ask()
  const { grants } = (owner.process as AnpNode).api
  const codes = await net.clock.run(Promise.all([grants.approve({ id }), grants.approve({ id })].map(codeOf)))

  expect(codes.sort()).toEqual(['ok', 'stale'])
  expect((await lineageOf(owner)).filter((one) => one === 'grant')).toHaveLength(1)
})

test('an agent can ask, but can neither answer a request nor make a rule', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { owner, friend, wish } = await asking(net)
  const { id } = await (await agent(net, friend, {}))('memory.request', wish)
  const call = await agent(net, owner, { spaces: [SPACE], mayShare: true })

  expect(await codeOf(call('grants.approve', { id }))).toBe('forbidden')
  expect(await codeOf(call('allow.add', { what: 'requests', who: 'anyone', space: SPACE }))).toBe('forbidden')
  expect((await owner.api.grants.show({ id })).state).toBe('requested')
})

test('a rule grants at once what it covers, for no longer than it says, and leaves the rest to the operator', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { owner, friend, wish, ask, allow, write: put } = await asking(net, { asker: { didMethod: 'key' } })
  await write(owner, 'memory/x', 'x', { space: 'projects/ab' })
  await allow({ space: SPACE, actions: ['read', 'write'], for: '10m' })
  const terms = { actions: ['write' as const], for: '1d' }
  const first = await ask(terms)
  expect([first.state, spanOf(first), await put()]).toEqual(['active', 10 * MINUTE, 'commit'])
  expect((await ask(terms)).id).toBe(first.id)
  for (const beyond of [{ space: 'projects/ab' }, { actions: ['export' as const] }])
    expect((await ask(beyond)).state).toBe('requested')
  expect((await friend.api.memory.request(wish)).state).toBe('requested')
  await net.clock.advance(5 * MINUTE)

  expect(Date.parse((await ask(terms)).expiresAt)).toBeGreaterThan(Date.parse(first.expiresAt))
  await expectSound(owner)
})

test('no rule gives back what the operator has revoked, until the operator shares again', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { owner, asker, ask, allow, read } = await asking(net)
  await allow({ space: 'projects/*' })
  await owner.api.grants.revoke({ id: (await ask()).id })
  await asker.api.keys.rotate({ root: true })
  await owner.restart()

  const again = await ask({ purpose: 'another' })
  expect([again.state, await read()]).toEqual(['requested', 'grant_revoked'])
  await owner.api.grants.approve({ id: again.id })
  expect((await ask({ purpose: 'a third' })).state).toBe('active')
})

test.each(['a rule', 'the operator'])(
  'a grant that %s gives for a credential lasts no longer than that',
  async (by) => {
    await using net = createTestNetwork({ seed: 5 })
    const { owner, asker, ask, allow, read } = await asking(net)
    const issuer = await net.join('issuer')
    await allow({ who: ruleFor(issuer), space: by === 'a rule' ? SPACE : undefined })
    expect(await codeOf(ask())).toBe('credential_required')
    const issued = await grant(issuer, asker)
    const { id } = await ask()
    expect(await owner.api.grants.show({ id })).toMatchObject({
      require: [ruleFor(issuer)],
      credentials: [{ valid: true, issuer: issuer.did, type: expect.stringContaining(TYPE) }],
    })
    if (by === 'the operator') await owner.api.grants.approve({ id })
    expect(await read()).toBe('ok')
    await issuer.api.credentials.revoke({ id: issued.id as string })
    await net.clock.advance(MAX_AGE)

    expect(await read()).toBe('credential_revoked')
  },
)

test("a saved peer shows the credential that a rule asks for, and another issuer's gets it nothing", async () => {
  await using net = createTestNetwork({ seed: 6 })
  const { owner, friend, asker, wish, allow } = await asking(net)
  const issuer = await net.join('issuer')
  await allow({ who: ruleFor(issuer), space: SPACE })
  const { id } = await grant(asker, friend)
  expect((await friend.api.memory.request({ ...wish, credentials: [id as string] })).state).toBe('requested')
  await grant(issuer, friend)

  expect((await friend.api.memory.request(wish)).state).toBe('active')
  expect((await owner.api.grants.list({})).items).toMatchObject([{ state: 'active' }])
})

test('one who may ask learns nothing of which spaces exist, and asking makes none', async () => {
  await using net = createTestNetwork({ seed: 7 })
  const { owner, allow } = await asking(net)
  await allow({ who: 'anyone' })
  await allow({ who: ruleFor(await net.join('issuer')), space: 'projects/*' })
  await allow({ who: 'anyone', space: 'open/*' })
  const hand = await byHand(net, keyCaller(net), owner)
  const answer = async (name: string) => {
    const { result } = await hand.call('request', {
      name,
      actions: ['read'],
      purpose: 'x',
      credentials: [{}],
    })
    return { ...result, request: undefined }
  }
  const real = await answer(SPACE)

  expect(real.state).toBe('requested')
  expect([await answer('projects/z'), await answer('open/z')]).toEqual([real, real])
  expect((await owner.api.spaces.list({})).items.map(({ name }) => name)).not.toContain('open/z')
})

test('strangers fill only half of limits.requests, and a request lapses after a week', async () => {
  await using net = createTestNetwork({ seed: 8 })
  const { owner, friend, wish, ask, allow } = await asking(net, { owner: { limits: { requests: 2 } } })
  await allow({ who: 'anyone' })
  await ask()
  expect(await refusalOf(ask({ purpose: 'more' }))).toMatch(/^rate_limited.*limits.requests/)
  expect((await friend.api.memory.request(wish)).state).toBe('requested')
  expect(await codeOf(friend.api.memory.request({ ...wish, purpose: 'more' }))).toBe('rate_limited')
  owner.skewMs = 7 * DAY
  // Pruning pauses for an hour after the clock has jumped.
  await net.clock.advance(HOUR + 3 * MINUTE)

  expect((await owner.api.grants.list({})).items).toEqual([])
})

test('a blocked peer gets nothing by a rule, nor the grant that it had', async () => {
  await using net = createTestNetwork({ seed: 9 })
  const { owner, asker, ask, allow } = await asking(net)
  await allow({ space: SPACE })
  await ask()
  await owner.api.blocks.add({ who: asker.did })

  expect(await codeOf(ask())).toBe('forbidden')
  expect((await (await byHand(net, asker, owner)).call('grants', {})).result).toEqual({ grants: [] })
})
