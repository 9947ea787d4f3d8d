import { beforeEach, describe, expect, test, vi } from 'vitest'
import { ed25519 } from '../../did/ed25519.ts'
import { Refusal } from '../../did/refusal.ts'
import { seedSigner } from '../../did/signer.ts'
import { timestamp } from '../../did/time.ts'
import type { ExternalKey } from '../../node/identity/signers/index.ts'
import { grantId } from '../../protocol/spaces/grant.ts'
import { sha256 } from '../did/fixtures.ts'
import { createTestNetwork, delay, refuseConnection, type TestNode } from '../support/network.ts'
import {
  agent,
  BOTH_KEYS,
  byHand,
  expectSound,
  GATE,
  grantAt,
  lineageOf,
  refusalOf,
  using,
} from './grants-support.ts'
import { move } from './keys-support.ts'
import { befriend, lenders, SPACE, traces, wire, write } from './sharing-support.ts'
import { codeOf, keysOf } from './spaces-support.ts'
import { keyCaller, MINUTE, rewrite } from './support.ts'
import { audited, grant, MAX_AGE, ruleFor } from './trust-support.ts'

const device = { isUp: true }
const keyAt = (uri: string): ExternalKey => ({
  publicKey: ed25519.keyPair(sha256(uri)).publicKey,
  sign: async (message) =>
    device.isUp
      ? seedSigner(sha256(uri), '').sign(message)
      : Promise.reject(new Refusal('unavailable', 'the node cannot sign just now')),
  close: async () => {},
})
vi.mock('../../node/identity/signers/index.ts', () => ({
  SIGNER_SECRETS: [],
  openExternalKey: (uri: string) => keyAt(uri),
  findExternalKey: async (uri: string) => keyAt(uri),
}))
beforeEach(() => void (device.isUp = true))

const OTHER = 'projects/ab'

describe('reading', () => {
  test("a holder searches, gets and pages, all of it as a peer's, and each read is audited by record", async () => {
    await using net = createTestNetwork({ seed: 1 })
    const { owner, holder, share } = await lenders(net)
    const { id, ...view } = await share({ purpose: 'deliveries' })
    const from = 'owner'
    const mark = { trust: 'peer', from: owner.did, space: SPACE, writer: owner.did }

    expect(view).toMatchObject({ state: 'active', actions: ['read'], delivery: 'taken' })
    expect((await holder.api.grants.list({})).items).toMatchObject([{ id, role: 'held' }])
    expect((await holder.api.memory.search({ from, query: 'depot' })).items).toMatchObject([mark])
    expect(await holder.api.state.get({ from, key: GATE })).toMatchObject(mark)
    const first = await holder.api.memory.list({ from, limit: 1 })
    const second = await holder.api.memory.list({ from, limit: 1, cursor: first.next })
    expect([...second.items, ...first.items]).toMatchObject(BOTH_KEYS.map((key) => ({ key, ...mark })))
    expect(second.next).toBeUndefined()
    const { text } = await holder.api.memory.context({ from, query: 'gate' })
    expect(text).toMatch(/trust: peer.*\n```data\nDeliveries go to gate four\n```/)

    const reads = audited(owner, 'memory.read')
    expect(reads.map(({ how, records }) => `${how} ${records[0].key} ${records[0].revision}`)).toEqual([
      'search memory/hours 1',
      'get memory/gate 1',
      'list memory/hours 1',
      'list memory/gate 1',
      'search memory/gate 1',
    ])
    expect(new Set(reads.map((one) => one.peer + one.grant))).toEqual(new Set([holder.did + id]))
    expect(traces(holder, 'gate four')).toEqual([])
  })

  test("what a peer says of its records' trust counts for nothing", async () => {
    await using net = createTestNetwork({ seed: 2 })
    const { owner, holder, share } = await lenders(net)
    await share()
    const get = () => holder.api.state.get({ from: owner.did, key: GATE })
    const claim = (part: (record: any) => object) =>
      rewrite(({ result }) => Object.assign(part(result.records[0]), { trust: 'owner', writer: holder.did }))
    net.intercept(
      { method: wire('get') },
      claim((record) => record),
      1,
    )
    expect((await get()).trust).toBe('peer')
    net.intercept(
      { method: wire('get') },
      claim((record) => record.content),
      1,
    )
    expect(await codeOf(get())).toBe('unsupported')
    expect((await holder.api.memory.list({ from: owner.did, trusts: ['owner'] })).items).toEqual([])
  })

  test("the names of the owner's tokens are neither shown nor open to a guess", async () => {
    await using net = createTestNetwork({ seed: 2 })
    const { owner, holder, share } = await lenders(net)
    const clerk = await agent(net, owner, { name: 'clerk', spaces: [SPACE] })
    await clerk('state.put', { space: SPACE, key: 'memory/dock', body: 'The dock is wet' })
    await share()
    const list = (writer: string) => holder.api.memory.list({ from: owner.did, writer })

    expect((await list(owner.did)).items.map(({ writer }) => writer)).toEqual(Array(3).fill(owner.did))
    expect((await list('token:clerk')).items).toEqual([])
  })

  test.each([
    ['forgotten', (owner: TestNode) => owner.api.memory.forget({ space: SPACE, keys: [GATE] }), 'forgotten'],
    [
      'withheld',
      (owner: TestNode) => owner.api.memory.consent({ space: SPACE, key: GATE, consent: 'withdrawn' }),
      'not_found',
    ],
  ])('the next search and page have nothing of a record that is %s', async (_name, hide, code) => {
    await using net = createTestNetwork({ seed: 3 })
    const { owner, holder, share } = await lenders(net)
    await write(owner, 'memory/old', 'Deliveries go to the yard')
    await write(owner, GATE, 'Deliveries go to gate four', { supersedes: ['memory/old'] })
    await write(owner, 'memory/new', 'The depot is blue')
    await share()
    const { from, read } = using(holder, owner)
    const search = () => holder.api.memory.search({ ...from, query: 'gate' })
    expect(keysOf(await search())).toEqual([GATE])
    const { next: cursor } = await holder.api.memory.list({ ...from, limit: 1 })
    await hide(owner)

    expect(keysOf(await search())).toEqual([])
    for (const listing of [{ cursor }, { all: true }]) {
      const page = await holder.api.memory.list({ ...from, ...listing })
      expect(keysOf(page)).toContain('memory/hours')
      expect(JSON.stringify(page)).not.toContain('gate')
    }
    expect(await read()).toBe(code)
  })

  test('a record past its retention is not shared while it waits to be erased', async () => {
    await using net = createTestNetwork({ seed: 3 })
    const { owner, holder, share } = await lenders(net)
    await write(owner, GATE, 'Gate five for now', { retainUntil: timestamp(net.clock.now() + 5000) })
    await share()
    const { read } = using(holder, owner)
    expect(await read()).toBe('ok')
    await net.clock.advance(5000)

    expect([await read(), traces(owner, 'Gate five').length]).toEqual(['not_found', 1])
  })

  test('a preview grants nothing, and equals what the peer then gets', async () => {
    await using net = createTestNetwork({ seed: 4 })
    const { owner, holder, share } = await lenders(net)
    await write(owner, 'memory/pay', 'The depot pays late', { consent: 'withdrawn' })
    await write(owner, 'memory/new', 'The depot closes at one', { supersedes: ['memory/hours'] })
    const listed = await owner.api.grants.preview({ space: SPACE })
    const found = await owner.api.grants.preview({ space: SPACE, query: 'depot' })
    expect(await lineageOf(owner)).not.toContain('grant')
    const { id } = await share()
    const { from } = using(holder, owner)

    expect(keysOf(listed)).toEqual([...BOTH_KEYS, 'memory/new'])
    expect((await holder.api.memory.list({ ...from, all: true })).items).toEqual(listed.items)
    const { items } = await holder.api.memory.search({ ...from, query: 'depot' })
    expect(items.map((record) => ({ ...record, score: undefined }))).toEqual(found.items)
    expect((await owner.api.grants.preview({ id })).items).toEqual(listed.items)
    await owner.api.blocks.add({ who: holder.did })
    expect(await using(holder, owner).read()).toBe('forbidden')
    expect(await owner.api.grants.preview({ id })).toMatchObject({ items: [], actions: [] })
  })

  test.each([SPACE, OTHER])('of two spaces, %s is refused and the other is still read', async (refused) => {
    await using net = createTestNetwork({ seed: 5 })
    const { owner, holder, share } = await lenders(net)
    await write(owner, GATE, 'Parcels go to gate nine', { space: OTHER })
    const open = refused === SPACE ? OTHER : SPACE
    await share({ space: refused, require: ['domain:elsewhere.test'] })
    await share({ space: open })
    const from = owner.did
    const first = await holder.api.memory.list({ from, prefix: GATE })
    const rest = first.next && (await holder.api.memory.list({ from, prefix: GATE, cursor: first.next }))

    expect([...first.items, ...(rest ? rest.items : [])]).toMatchObject([{ space: open }])
    expect((await holder.api.memory.search({ from, query: 'gate' })).items).toMatchObject([{ space: open }])
    expect(await refusalOf(holder.api.memory.list({ from, space: refused }))).toMatch(
      /^forbidden.*domain:elsewhere.test/,
    )
  })
})

describe('the end of a grant', () => {
  test.each(['told', 'not told'])('a holder who is %s of a revocation is refused at once', async (how) => {
    await using net = createTestNetwork({ seed: 6 })
    const { owner, holder, share } = await lenders(net)
    const { from, read, write: put } = using(holder, owner)
    const hand = await byHand(net, holder, owner)
    if (how === 'not told') net.intercept({ method: wire('revoke') }, refuseConnection)
    let cursor: string | undefined
    const uses = [
      read,
      put,
      () => codeOf(holder.api.memory.list({ ...from, cursor })),
      () => codeOf(holder.api.memory.search({ ...from, query: 'gate' })),
    ]
    // Each is the first use after a revocation, since a refusal tells the holder as much as a notice.
    for (const use of uses) {
      const { id } = await share({ actions: ['read', 'write'] })
      cursor = (await holder.api.memory.list({ ...from, limit: 1 })).next
      expect(await use()).toMatch(/^(ok|commit)$/)
      const delivery = how === 'told' ? 'taken' : 'pending'
      expect(await owner.api.grants.revoke({ id })).toMatchObject({ state: 'revoked', delivery, others: [] })

      expect((await holder.api.grants.show({ id })).state).toBe(how === 'told' ? 'revoked' : 'active')
      expect(await use()).toBe('grant_revoked')
      expect((await holder.api.grants.show({ id })).state).toBe('revoked')
      expect(await hand.read(id)).toBe('grant_revoked')
      expect((await hand.put(id, 'memory/late')).verdict).toBe('grant_revoked')
    }
    await expectSound(owner)
  })

  test('a grant expires, whatever the clock of its holder says', async () => {
    await using net = createTestNetwork({ seed: 7 })
    const { owner, holder, share } = await lenders(net)
    const { read, write: put } = using(holder, owner)
    const { id } = await share({ actions: ['read', 'write'], for: '1m' })
    const hand = await byHand(net, holder, owner)
    holder.skewMs = -30_000
    expect([await read(), await put()]).toEqual(['ok', 'commit'])
    await net.clock.advance(MINUTE)
    expect([await read(), await put()]).toEqual(['grant_expired', 'grant_expired'])
    await net.clock.advance(2 * MINUTE)

    expect(owner.keys('grant/')).toEqual([])
    expect([await hand.read(id), (await hand.put(id, 'memory/x')).verdict]).toEqual(
      Array(2).fill('grant_expired'),
    )
    expect((await owner.api.grants.list({ all: true })).items).toMatchObject([{ id, state: 'expired' }])
  })

  test('its credential rule is checked at every use, against a status no older than the status age', async () => {
    await using net = createTestNetwork({ seed: 8 })
    const { owner, holder, share } = await lenders(net)
    const issuer = await net.join('issuer')
    const { read, write: put } = using(holder, owner)
    const { id } = await share({ actions: ['read', 'write'], require: [ruleFor(issuer)] })
    const use = async () => [await read(), await put()]
    expect(await use()).toEqual(['credential_required', 'credential_required'])
    const issued = await grant(issuer, holder)
    expect(await use()).toEqual(['ok', 'commit'])
    await issuer.api.credentials.revoke({ id: issued.id as string })
    await net.clock.advance(MAX_AGE)

    expect(await use()).toEqual(['credential_revoked', 'credential_revoked'])
    expect(await (await byHand(net, holder, owner)).read(id)).toBe('credential_revoked')
    await grant(issuer, holder)
    expect(await use()).toEqual(['ok', 'commit'])
  })

  test('a grant that expires while a status list is fetched is refused', async () => {
    await using net = createTestNetwork({ seed: 8 })
    const { owner, holder, share } = await lenders(net)
    const issuer = await net.join('issuer')
    await grant(issuer, holder)
    await share({ for: '2s', require: [ruleFor(issuer)] })
    net.intercept({ from: owner, to: issuer }, delay(2500))

    expect(await using(holder, owner).read()).toBe('grant_expired')
  })

  test('a revocation holds while the signer is down, and reaches the lineage after a crash', async () => {
    await using net = createTestNetwork({ seed: 9 })
    const { owner, holder, share } = await lenders(net, { owner: { keys: { signer: 'pkcs11:object=one' } } })
    const { id } = await share({ actions: ['read', 'write'] })
    const hand = await byHand(net, holder, owner)
    device.isUp = false
    expect(await owner.api.grants.revoke({ id })).toMatchObject({ state: 'revoked', delivery: 'pending' })
    expect(await hand.read(id)).toBe('grant_revoked')
    expect(await lineageOf(owner)).not.toContain('revoke')
    owner.crash()
    device.isUp = true
    await owner.start()

    expect([await hand.read(id), (await hand.put(id, 'memory/x')).verdict]).toEqual(
      Array(2).fill('grant_revoked'),
    )
    await net.settle()
    expect((await lineageOf(owner)).slice(-2)).toEqual(['grant', 'revoke'])
    expect((await holder.api.grants.show({ id })).state).toBe('revoked')
  })

  test('a write is refused while the revocation still waits for its commit', async () => {
    await using net = createTestNetwork({ seed: 9 })
    const { owner, holder, share } = await lenders(net, { owner: { keys: { signer: 'pkcs11:object=one' } } })
    const { id } = await share({ actions: ['write'] })
    device.isUp = false
    await owner.api.grants.revoke({ id })
    device.isUp = true

    expect((await (await byHand(net, holder, owner)).put(id, 'memory/x')).verdict).toBe('grant_revoked')
    expect(await lineageOf(owner)).not.toContain('revoke')
    await net.clock.advance(MINUTE)
    expect(await lineageOf(owner)).toContain('revoke')
  })

  test('a revocation that arrives before its grant stands', async () => {
    await using net = createTestNetwork({ seed: 10 })
    const { owner, holder, share } = await lenders(net)
    const early = { ...grantAt(owner, (await share()).id), nonce: 'early' }
    const hand = await byHand(net, owner, holder)
    await hand.call('revoke', { grant: grantId(early) })
    await holder.restart()
    for (const _copy of [1, 2]) await hand.call('grant', { grant: early })

    expect((await holder.api.grants.show({ id: grantId(early) })).state).toBe('revoked')
  })

  test('a holder can give a grant up, and a third party can end it on neither side', async () => {
    await using net = createTestNetwork({ seed: 11 })
    const { owner, holder, share } = await lenders(net)
    const { id } = await share()
    for (const node of [owner, holder])
      await (await byHand(net, keyCaller(net), node)).call('revoke', { grant: id })
    expect(await using(holder, owner).read()).toBe('ok')

    expect((await holder.api.grants.revoke({ id })).delivery).toBe('taken')
    expect(await (await byHand(net, holder, owner)).read(id)).toBe('grant_revoked')
  })
})

describe('what a grant does not give', () => {
  test('a reader is told which action it lacks, and sees no sibling space', async () => {
    await using net = createTestNetwork({ seed: 12 })
    const { owner, holder, share } = await lenders(net)
    await write(owner, 'memory/sibling', 'The sibling gate', { space: OTHER })
    await write(owner, 'memory/child', 'The child gate', { space: `${SPACE}/b` })
    const { id } = await share()
    const { from, put } = using(holder, owner)
    const hand = await byHand(net, holder, owner)
    const peer = keyCaller(net).did
    const before = await lineageOf(owner)
    const lacks = (action: string) => expect.stringContaining(`lacks the action ${action}`)

    expect(await put('memory/x')).toMatchObject({ code: 'forbidden', message: lacks('write') })
    expect((await holder.api.state.remove({ to: owner.did, key: GATE })).message).toEqual(lacks('write'))
    expect(await refusalOf(holder.api.memory.forget({ to: owner.did, keys: [GATE] }))).toEqual(
      lacks('forget'),
    )
    expect(await refusalOf(holder.api.memory.follow({ peer: owner.did, space: SPACE }))).toEqual(
      lacks('export'),
    )
    expect((await hand.call('sync', { grant: id, from: 0 })).error.message).toEqual(lacks('export'))
    expect(await refusalOf(holder.api.grants.delegate({ id, peer }))).toEqual(lacks('delegate'))
    expect((await hand.link(id, peer)).message).toEqual(lacks('delegate'))
    expect(await refusalOf(holder.api.memory.list({ ...from, space: OTHER }))).toMatch(
      /^forbidden.*action read/,
    )
    expect(keysOf(await holder.api.memory.search({ from: owner.did, query: 'gate' }))).toEqual([GATE])
    const named = await hand.call('get', { grant: id, key: 'memory/sibling', space: OTHER, name: OTHER })
    expect(named.result).toEqual({ records: [] })
    expect(await lineageOf(owner)).toEqual(before)
  })

  test('a writer cannot read', async () => {
    await using net = createTestNetwork({ seed: 12 })
    const { owner, holder, share } = await lenders(net)
    const { id } = await share({ actions: ['write'] })
    const { error } = await (await byHand(net, holder, owner)).call('list', { grant: id })

    expect(error.message).toContain('lacks the action read')
    expect((await owner.api.grants.preview({ id })).items).toEqual([])
  })

  test('a stranger gets the same answers whether or not a space or a grant exists', async () => {
    await using net = createTestNetwork({ seed: 13 })
    const { owner, share } = await lenders(net)
    const { id } = await share({ actions: ['read', 'write', 'export'] })
    const hand = await byHand(net, keyCaller(net), owner)
    const answers = async (grant: string, name: string) => {
      const body = { grant, name, key: GATE, query: 'gate', from: 0, actions: ['read'], purpose: 'x' }
      const all: unknown[] = []
      for (const verb of ['get', 'list', 'search', 'sync', 'revoke', 'grants', 'request']) {
        const { result, error } = await hand.call(verb, body)
        all.push(error ?? result)
      }
      return [...all, await hand.put(id, 'memory/x', { authority: grant })]
    }
    const real = await answers(id, SPACE)

    expect(real).toEqual(await answers(`sha-256:${'A'.repeat(43)}`, 'projects/z'))
    expect(JSON.stringify(real)).not.toMatch(/projects|gate/)
  })

  test("a grant is taken only from a saved or allowed peer, and only in its sender's own name", async () => {
    await using net = createTestNetwork({ seed: 14 })
    const { owner, holder, share } = await lenders(net)
    const third = await net.join('third')
    const refused = await share({ peer: third.did })
    expect(refused).toMatchObject({ delivery: 'refused', deliveryNote: expect.stringContaining('no grants') })
    expect((await third.api.grants.list({})).items).toEqual([])
    // Reading is asking for it.
    expect(await using(third, owner).read()).toBe('ok')
    await third.api.allow.add({ what: 'grants', who: 'domain:owner.test' })
    expect((await share({ peer: third.did })).delivery).toBe('taken')

    await befriend(third, holder)
    const hand = await byHand(net, third, holder)
    const model = { ...grantAt(owner, refused.id), audience: holder.did }
    const bring = async (changes: object) =>
      (await hand.call('grant', { grant: { ...model, ...changes } })).code
    expect(await bring({})).toBe('forbidden')
    expect(await bring({ issuer: third.did })).toBe('forbidden')
    expect(await bring({ issuer: third.did, owner: holder.did, parent: refused.id })).toBe('wrong_recipient')
  })
})

describe('tokens', () => {
  test('a misled agent reaches no DID that its token does not name, and nothing is sent', async () => {
    await using net = createTestNetwork({ seed: 15 })
    const { owner, holder } = await lenders(net)
    const other = await net.join('other')
    await befriend(owner, other)
    await write(other, GATE, 'Theirs')
    await other.api.memory.share({ space: SPACE, peer: owner.did, actions: ['read', 'write'] })
    const call = await agent(net, owner, { peers: [holder.did], spaces: [SPACE], mayShare: true })
    const before = [net.trips().length, await lineageOf(owner)]

    for (const peer of [other.did, other.url, 'other']) {
      const tries = {
        'memory.share': { space: SPACE, peer },
        'tasks.create': { peer, capability: 'echo', input: 'hi', share: [SPACE] },
        'memory.request': { space: SPACE, peer, purpose: 'x' },
        'memory.search': { from: peer, query: 'gate' },
        'memory.list': { from: peer },
        'state.get': { from: peer, key: GATE },
        'state.put': { to: peer, key: 'memory/x', body: 'x' },
      }
      for (const [operation, input] of Object.entries(tries))
        expect(await refusalOf(call(operation, input)), operation).toMatch(/^forbidden: .* may not reach/)
    }
    await net.settle()
    expect([net.trips().length, await lineageOf(owner)]).toEqual(before)
    expect((await call('grants.list')).items).toEqual([])
  })

  test('an agent shares only if its token says so, within bounds, and revokes only its own', async () => {
    await using net = createTestNetwork({ seed: 16 })
    const { owner, holder, share } = await lenders(net)
    const plain = await agent(net, owner, { name: 'plain', spaces: [SPACE] })
    const sharer = await agent(net, owner, { name: 'sharer', spaces: [SPACE], mayShare: true })
    const terms = { space: SPACE, peer: holder.did }
    const task = { peer: holder.did, capability: 'echo', input: 'hi', share: [SPACE] }

    expect(await refusalOf(plain('memory.share', terms))).toBe('forbidden: this token may not share')
    expect(await refusalOf(plain('tasks.create', task))).toBe('forbidden: this token may not share')
    for (const more of [{ space: OTHER }, { for: '8d' }, { actions: ['forget'] }, { actions: ['delegate'] }])
      expect(await codeOf(sharer('memory.share', { ...terms, ...more }))).toBe('forbidden')
    const [own, operators] = [await sharer('memory.share', terms), await share()]
    expect(await codeOf(sharer('grants.revoke', { id: operators.id }))).toBe('not_found')
    expect(await codeOf((await agent(net, holder, {}))('grants.revoke', { id: own.id }))).toBe('forbidden')
    expect(await sharer('grants.revoke', { id: own.id })).toMatchObject({
      by: 'sharer',
      others: [operators.id],
    })
    await expectSound(owner)
  })
})

describe.each(['owner', 'holder'] as const)('the %s', (side) => {
  test.each([
    ['replaces a stolen signing key', (node: TestNode) => node.api.keys.rotate({ compromised: true })],
    ['rotates its root', (node: TestNode) => node.api.keys.rotate({ root: true })],
    ['moves', (node: TestNode) => move(node, 'elsewhere')],
    ['moves from a host that is then gone', (node: TestNode) => move(node, 'elsewhere', { stays: false })],
  ])('%s, and the grant holds until it is revoked', async (_name, change) => {
    await using net = createTestNetwork({ seed: 17 })
    const parties = await lenders(net)
    const { owner, holder, share } = parties
    const { id } = await share({ actions: ['read', 'write'] })
    const { read, write: put } = using(holder, owner)
    expect(await put()).toBe('commit')
    await change(parties[side])
    await net.clock.advance(MINUTE)

    expect([await read(), await put()]).toEqual(['ok', 'commit'])
    expect((await owner.api.grants.revoke({ id })).delivery).toBe('taken')
    expect([await read(), await put()]).toEqual(['grant_revoked', 'grant_revoked'])
    await expectSound(owner)
  })
})

test.each([
  [{ grants: 2 }, {}, /^rate_limited.*limits.grants/],
  [{ peerGrants: 2 }, {}, /^rate_limited.*limits.peerGrants/],
  [{ grantLifetime: '1h' }, { for: '61m' }, /^invalid_input.*limits.grantLifetime/],
])('the limit %o has a refusal that names it', async (limits, terms, refusal) => {
  await using net = createTestNetwork({ seed: 18 })
  const { owner, share } = await lenders(net, { owner: { limits } })
  const [{ id }] = [await share(), await share()]

  expect(await refusalOf(share(terms))).toMatch(refusal)
  await owner.api.grants.revoke({ id })
  expect((await share()).state).toBe('active')
})
