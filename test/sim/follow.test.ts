import { describe, expect, test } from 'vitest'
import type { SettingsInput } from '../../config/settings.ts'
import { digestOf } from '../../did/digest.ts'
import { addProof } from '../../did/proof.ts'
import type { Signer } from '../../did/signer.ts'
import { spaceNamed } from '../../node/spaces/space.ts'
import {
  createTestNetwork,
  dropAnswer,
  dropRequest,
  type Fault,
  refuseConnection,
  type TestNetwork,
  type TestNode,
} from '../support/network.ts'
import { move } from './keys-support.ts'
import { befriend, lenders, SPACE, traces, wire, write } from './sharing-support.ts'
import { codeOf, keysOf } from './spaces-support.ts'
import { HOUR, MINUTE, rewrite, signerOf } from './support.ts'
import { audited, grant, MAX_AGE, ruleFor } from './trust-support.ts'

const SYNC = { method: wire('sync') }
const SMALL: SettingsInput = { limits: { envelope: '64KiB', record: '16KiB' } }
const { sid } = spaceNamed(SPACE)

async function followers(net: TestNetwork, settings?: Parameters<typeof lenders>[1], terms: object = {}) {
  const { owner, holder, share } = await lenders(net, settings)
  const granted = await share({ actions: ['read', 'export'], ...terms })
  return {
    owner,
    holder,
    share,
    granted,
    follow: (as?: string) => holder.api.memory.follow({ peer: 'owner', space: SPACE, as, wait: '1m' }),
    shown: () => holder.api.spaces.show({ space: SPACE }),
    listed: async () => keysOf(await holder.api.memory.list({ space: SPACE })),
    hashes: async () => {
      const of = async ({ api }: TestNode) => (await api.state.hash({ space: SPACE })).hash
      return [await of(owner), await of(holder)]
    },
  }
}

const equal = ([one, other]: string[]) => expect(one).toBe(other)

async function fill(net: TestNetwork, owner: TestNode, count: number, prefix = 'memory/n') {
  const { state } = owner.process!.api
  const puts = Array.from({ length: count }, (_, n) =>
    state.put({ space: SPACE, key: prefix + n, body: `note ${n}` }),
  )
  await net.clock.run(Promise.all(puts))
}

/** Changes a page, and has the owner's own key sign for what its last commit has become. */
const lying = (signer: Signer, change: (page: any) => unknown): Fault =>
  rewrite(async ({ result: page }) => {
    if (!page?.commits.length) return
    await change(page)
    const { proof: _, ...last } = page.commits.at(-1)
    const { proof: __, ...mark } = page.mark
    page.mark = await addProof({ ...mark, head: digestOf(last) }, signer, Date.parse(mark.at))
  })

describe('a replica', () => {
  test("has its owner's hash, verifies, and marks every record as a peer's", async () => {
    await using net = createTestNetwork({ seed: 1 })
    const { owner, holder, follow, hashes } = await followers(net)
    await write(owner, 'memory/gate', 'Deliveries go to gate five')
    await owner.api.state.remove({ space: SPACE, key: 'memory/hours' })
    expect(await follow()).toMatchObject({
      name: SPACE,
      role: 'replica',
      writer: owner.did,
      copy: { state: 'current' },
    })
    equal(await hashes())
    expect(await holder.api.state.verify({ from: 'owner' })).toMatchObject({ valid: true, commits: 6 })
    const { items } = await holder.api.memory.search({ space: SPACE, query: 'gate' })
    expect(items).toMatchObject([{ key: 'memory/gate', revision: 2, trust: 'peer', from: owner.did }])
    expect((await holder.api.memory.context({ space: SPACE, query: 'gate' })).text).toContain('```data')
    expect(traces(holder, 'gate four')).toEqual([])
    expect(traces(holder, 'closes at noon')).toEqual([])
    expect(audited(owner, 'memory.synced')).toMatchObject([{ peer: holder.did, from: 0, to: 5, records: 2 }])
  })

  test('takes no write of its own, and cannot be shared', async () => {
    await using net = createTestNetwork({ seed: 2 })
    const { owner, holder, follow } = await followers(net)
    await follow()
    const { api } = holder
    const refusals = [
      await codeOf(api.state.put({ space: SPACE, key: 'memory/x', body: 1 })),
      await codeOf(api.memory.add({ space: SPACE, body: 'mine' })),
      await codeOf(api.memory.forget({ space: SPACE, keys: ['memory/gate'] })),
      await codeOf(api.memory.share({ space: SPACE, peer: owner.did })),
      await codeOf(api.state.export({ space: SPACE })),
      await codeOf(api.spaces.retain({ space: SPACE, records: '1s', yes: true })),
    ]
    expect(new Set(refusals)).toEqual(new Set(['fenced']))
  })

  test('hears of a commit at once, and after a restart asks only from its cursor', async () => {
    await using net = createTestNetwork({ seed: 3 })
    const { owner, holder, follow, listed, hashes } = await followers(net)
    await follow()
    await net.clock.advance(3000)
    await write(owner, 'memory/new', 'A third fact')
    await net.clock.advance(200)
    expect(await listed()).toContain('memory/new')

    holder.crash()
    const { seq } = await write(owner, 'memory/later', 'A fourth fact')
    const before = net.trips(SYNC).length
    await holder.start()
    await net.clock.advance(200)
    equal(await hashes())
    expect(JSON.parse(net.trips(SYNC)[before]!.body!).params.body.from).toBe(seq)
  })

  test('asks seldom while nothing changes', async () => {
    await using net = createTestNetwork({ seed: 4 })
    const { owner, follow } = await followers(net)
    await follow()
    await net.clock.advance(5 * MINUTE)
    expect(net.trips(SYNC).length).toBeLessThan(16)
    expect(audited(owner, 'memory.synced')).toHaveLength(1)
  })

  test('takes a tombstone, and a withdrawal of consent, leaving nothing of either', async () => {
    await using net = createTestNetwork({ seed: 5 })
    const { owner, holder, follow, listed } = await followers(net)
    await follow()
    await owner.api.memory.forget({ space: SPACE, keys: ['memory/gate'] })
    await owner.api.memory.consent({ space: SPACE, key: 'memory/hours', consent: 'withdrawn' })
    await net.clock.advance(500)
    expect(await listed()).toEqual([])
    expect([...traces(holder, 'gate four'), ...traces(holder, 'at noon')]).toEqual([])
    expect(await codeOf(holder.api.state.get({ space: SPACE, key: 'memory/gate' }))).toBe('forgotten')
    expect(await holder.api.state.hash({ space: SPACE })).toMatchObject({ records: 0, withheld: 1 })
    expect((await holder.api.state.verify({ space: SPACE })).valid).toBe(true)

    await owner.api.memory.consent({ space: SPACE, key: 'memory/hours', consent: 'granted' })
    await net.clock.advance(500)
    expect(await listed()).toEqual(['memory/hours'])
  })

  test('is never sent what was forgotten or withheld before it began', async () => {
    await using net = createTestNetwork({ seed: 6 })
    const { owner, follow } = await followers(net)
    await write(owner, 'memory/kept', 'Still here')
    await owner.api.memory.forget({ space: SPACE, keys: ['memory/gate'] })
    await owner.api.memory.consent({ space: SPACE, key: 'memory/hours', consent: 'withdrawn' })
    let sent = ''
    net.intercept(
      SYNC,
      rewrite((json) => (sent += JSON.stringify(json))),
    )
    await follow()
    expect(sent).toContain('Still here')
    expect(sent).not.toMatch(/gate four|at noon/)
  })

  test('tells a cursor that no page gave from one whose grant has ended', async () => {
    await using net = createTestNetwork({ seed: 7 })
    const { holder } = await followers(net)
    expect(await codeOf(holder.api.memory.list({ from: 'owner', cursor: 'junk' }))).toBe('invalid_input')
  })

  test.each([true, false])(
    'ends with a handoff, and its holder learns to whom (notice arrives: %s)',
    async (arrives) => {
      await using net = createTestNetwork({ seed: 7 })
      const { owner, holder } = await followers(net)
      const target = await net.join('target')
      await target.api.peers.add({ name: 'owner', peer: owner.did })
      if (!arrives) net.intercept({ method: wire('revoke') }, dropRequest)
      await owner.api.state.handoff({ space: SPACE, peer: target.did, wait: '1m' })
      await net.clock.advance(1000)
      await expect(holder.api.memory.list({ from: 'owner' })).rejects.toThrow(`handed to ${target.did}`)
    },
  )

  test('answers while its owner is away, also after a restart, and says so', async () => {
    await using net = createTestNetwork({ seed: 7 })
    const { owner, holder, follow } = await followers(net)
    await follow()
    owner.crash()
    await holder.restart()
    for (const from of ['owner', owner.did, owner.url]) {
      const found = await holder.api.memory.search({ from, query: 'gate' })
      expect(found).toMatchObject({
        items: [{ key: 'memory/gate', trust: 'peer' }],
        degraded: expect.any(String),
      })
    }
    expect(keysOf(await holder.api.memory.list({ from: 'owner' }))).toHaveLength(2)
    expect((await holder.api.state.get({ from: 'owner', key: 'memory/hours' })).body).toMatch('noon')
    expect((await follow()).copy).toMatchObject({ state: 'failed' })
    await owner.start()
    await write(owner, 'memory/back', 'Back again')
    await net.clock.advance(2 * MINUTE)
    expect((await holder.api.spaces.show({ space: SPACE })).copy).toMatchObject({ state: 'current' })
  })

  test("goes on through its owner's new key, new root and move", async () => {
    await using net = createTestNetwork({ seed: 8 })
    const { owner, holder, follow, hashes } = await followers(net, {}, { actions: ['export', 'write'] })
    await follow()
    const changes = [
      async () => {
        await holder.api.keys.rotate({})
        await holder.api.state.put({ to: 'owner', key: 'memory/mine', body: 'Under a new key' })
      },
      () => owner.api.keys.rotate({ compromised: true }),
      () => owner.api.keys.rotate({}),
      () => owner.api.keys.rotate({ root: true }),
      () => move(owner, 'moved'),
      () => holder.api.keys.rotate({ root: true }),
    ]
    for (const [at, change] of changes.entries()) {
      await change()
      // Another call shows the follower the new document while its poll is still held.
      await codeOf(holder.api.peers.show({ peer: 'owner' }))
      await write(owner, `memory/after-${at}`, `After change ${at}`)
      await net.clock.advance(2 * MINUTE)
      equal(await hashes())
    }
    expect((await holder.api.state.verify({ space: SPACE })).error).toBeUndefined()
    expect(audited(holder, 'copy.refused')).toEqual([])

    const late = await net.join('late')
    await owner.api.memory.share({ space: SPACE, peer: late.did, actions: ['export'] })
    expect((await late.api.memory.follow({ peer: owner.did, wait: '1m' })).copy).toMatchObject({
      state: 'current',
    })
  })

  test('can be kept by a node that has no address', async () => {
    await using net = createTestNetwork({ seed: 9 })
    const { owner } = await lenders(net)
    const phone = await net.join('phone', { didMethod: 'key' })
    const { id } = await owner.api.memory.share({ space: SPACE, peer: phone.did, actions: ['export'] })
    await phone.api.memory.follow({ peer: owner.url, wait: '1m' })
    expect(keysOf(await phone.api.memory.list({ from: owner.did }))).toHaveLength(2)
    await owner.api.grants.revoke({ id })
    await net.clock.advance(1000)
    expect(traces(phone, 'gate four')).toEqual([])
  })

  test('takes another name where its own is used, or is one that an agent reads', async () => {
    await using net = createTestNetwork({ seed: 10 })
    const { owner, holder, follow } = await followers(net)
    await holder.api.tokens.create({ name: 'agent', scope: 'agent', spaces: ['projects/*'] })
    expect((await follow()).name).toBe(`owner/${SPACE}`)
    expect(await codeOf(follow('other'))).toBe('conflict')
    await holder.api.spaces.remove({ space: `owner/${SPACE}` })
    await write(holder, 'memory/own', 'Mine', { space: 'mine' })
    expect(await codeOf(follow('mine'))).toBe('conflict')
    expect(await codeOf(holder.api.spaces.remove({ space: 'mine' }))).toBe('invalid_input')
    expect((await follow('theirs')).name).toBe('theirs')

    await write(owner, 'memory/d', 'In the default space', { space: 'default' })
    await owner.api.memory.share({ space: 'default', peer: holder.did, actions: ['export'] })
    expect((await holder.api.memory.follow({ peer: 'owner', space: 'default', wait: '1m' })).name).toBe(
      'owner/default',
    )
  })

  test('stops at limits.replica, and goes on once that is raised', async () => {
    await using net = createTestNetwork({ seed: 11 })
    const { owner, holder, follow } = await followers(net, { holder: { limits: { replica: '20KiB' } } })
    await fill(net, owner, 40)
    expect((await follow()).copy).toMatchObject({
      state: 'failed',
      error: { code: 'too_large', hint: expect.stringContaining('Raise the limit') },
    })
    await holder.restart({ limits: { replica: '1MiB' } })
    expect((await follow()).copy).toMatchObject({ state: 'current' })
  })
})

describe('paging', () => {
  test('a commit and its records may span pages, and a crash between any two loses nothing', async () => {
    await using net = createTestNetwork({ seed: 12 })
    const { owner, holder, hashes, shown } = await followers(net, { holder: SMALL })
    const operations = Array.from({ length: 600 }, (_, n) => ({
      op: 'put' as const,
      key: `memory/big-${n}`,
      body: `${n} ${'word '.repeat(40)}`,
    }))
    await owner.api.state.propose({ space: SPACE, operations })
    await fill(net, owner, 60)
    let answers = 0
    net.intercept(SYNC, async (deliver, trip, clock) => {
      if (++answers % 5 === 0) return dropAnswer(deliver, trip, clock)
      const response = await deliver()
      expect(response.body.length).toBeLessThanOrEqual(65_536)
      return response
    })
    await holder.api.memory.follow({ peer: 'owner' })
    let restarts = 0
    for (; (await shown()).copy?.state !== 'current'; restarts++) {
      await net.clock.advance(20 + restarts * 3)
      if (restarts < 30) await holder.restart()
    }
    expect(restarts).toBeGreaterThan(2)
    equal(await hashes())
    expect(await holder.api.state.verify({ space: SPACE })).toMatchObject({ valid: true, keys: 662 })
  })

  test('a revocation between two pages ends it, and erases the first', async () => {
    await using net = createTestNetwork({ seed: 13 })
    const { owner, holder, granted, follow } = await followers(net, { holder: SMALL })
    await fill(net, owner, 100)
    net.intercept({ method: wire('revoke') }, dropRequest)
    net.intercept(SYNC, (deliver) => deliver(), 1)
    net.intercept(
      SYNC,
      async (deliver) => {
        void owner.process!.api.grants.revoke({ id: granted.id })
        await new Promise<void>((done) => net.clock.after(50, done))
        return deliver()
      },
      1,
    )
    expect(await codeOf(follow())).toBe('grant_revoked')
    await net.clock.advance(1000)
    expect(traces(holder, sid)).toEqual([])
  })
})

describe('a follower refuses', () => {
  const TAMPERINGS: [string, (page: any, signer: Signer) => unknown, RegExp][] = [
    [
      'a changed commit',
      ({ commits }) => (commits[1].proposal.operations[0].key = 'memory/other'),
      /commit 1 is not signed/,
    ],
    [
      'a changed last commit, whose mark is signed anew',
      ({ commits }) => (commits.at(-1).at = '2020-01-01T00:00:00.000Z'),
      /is not signed/,
    ],
    [
      "another commit's signature",
      ({ commits }) => (commits[2].proof = commits[1].proof),
      /commit 2 is not signed/,
    ],
    ['a commit left out', ({ commits }) => commits.splice(1, 1), /stands where commit 1 belongs/],
    [
      'a changed record',
      ({ records }) => (records[0].content.body = 'Deliveries go to the thief'),
      /not what was committed/,
    ],
    [
      'a record that no commit names',
      ({ records }) => records.push({ ...records[0], key: 'memory/extra' }),
      /in no commit/,
    ],
    [
      "a commit that the kernel would refuse, under the owner's own key",
      async ({ commits }, signer) => {
        const { proof: _, ...last } = commits.at(-1)
        last.proposal.operations = [{ op: 'remove', key: 'memory/never' }]
        commits[commits.length - 1] = await addProof({ ...last, revisions: [1] }, signer, Date.parse(last.at))
      },
      /the kernel refuses/,
    ],
  ]
  // The longer page has its signatures checked in a thread.
  for (const length of [0, 140]) {
    test.each(TAMPERINGS)(`%s, in a page of ${length + 4}`, async (_name, change, message) => {
      await using net = createTestNetwork({ seed: 14 })
      const { owner, holder, follow, hashes } = await followers(net)
      await fill(net, owner, length)
      const signer = await signerOf(owner)
      const lift = net.intercept(
        SYNC,
        lying(signer, (page) => change(page, signer)),
      )
      const { seq, copy } = await follow()
      expect([seq, copy?.state, copy?.error?.code]).toEqual([-1, 'failed', 'bad_signature'])
      expect(copy?.error?.message).toMatch(message)
      expect(traces(holder, 'Deliveries go')).toEqual([])
      expect(audited(holder, 'copy.refused')).toHaveLength(1)
      lift()
      expect((await follow()).copy).toMatchObject({ state: 'current', error: undefined })
      equal(await hashes())
    })
  }

  test("a mark that is not its owner's", async () => {
    await using net = createTestNetwork({ seed: 15 })
    const { follow } = await followers(net)
    net.intercept(
      SYNC,
      rewrite(({ result }) => result.mark.latest--),
    )
    expect((await follow()).copy?.error).toMatchObject({
      code: 'bad_signature',
      message: expect.stringMatching('the mark of a page'),
    })
  })

  test("another space of its owner's", async () => {
    await using net = createTestNetwork({ seed: 16 })
    const { owner, holder, follow } = await followers(net)
    await write(owner, 'memory/x', 'Elsewhere', { space: 'other' })
    await owner.api.memory.share({ space: 'other', peer: holder.did, actions: ['export'] })
    let page: unknown
    net.intercept(
      SYNC,
      rewrite(({ result }) => (page = result)),
      1,
    )
    await holder.api.memory.follow({ peer: 'owner', space: 'other', wait: '1m' })
    await holder.api.spaces.remove({ space: 'other' })
    net.intercept(
      SYNC,
      rewrite((json) => (json.result = page)),
    )
    expect((await follow()).copy?.error?.message).toMatch('of another writer or space')
  })

  test.each([0, 1, 3])(
    'a fork, where its owner went back to a backup and wrote %i commits',
    async (count) => {
      await using net = createTestNetwork({ seed: 17 })
      const { owner, holder, follow, listed, hashes } = await followers(net)
      const backup = new Map(owner.disk)
      await write(owner, 'memory/lost', 'Only the copy has this')
      await follow()
      const lift = net.intercept(SYNC, refuseConnection)
      owner.crash()
      owner.disk.clear()
      for (const [key, value] of backup) owner.disk.set(key, value)
      await owner.start()
      await fill(net, owner, count)
      lift()
      expect((await follow()).copy).toMatchObject({ state: 'failed', error: { code: 'forked' } })
      expect(await listed()).toEqual(['memory/gate', 'memory/hours', 'memory/lost'])
      await holder.restart()
      const { checks } = await holder.api.node.doctor()
      expect(checks.find(({ name }) => name === `copy ${SPACE}`)?.message).toMatch('has forked')

      await holder.api.spaces.remove({ space: SPACE })
      await follow()
      equal(await hashes())
    },
  )
})

describe('a replica is erased', () => {
  async function expectErased(holder: TestNode) {
    expect(traces(holder, sid)).toEqual([])
    expect(traces(holder, 'gate four')).toEqual([])
    expect((await holder.api.spaces.list()).items).toEqual([])
    expect(audited(holder, 'copy.erased')).toHaveLength(1)
  }

  test.each([true, false])('when its grant is revoked (notice arrives: %s)', async (arrives) => {
    await using net = createTestNetwork({ seed: 18 })
    const { owner, holder, granted, follow } = await followers(net)
    await write(owner, 'memory/newer', 'Gate six', {
      supersedes: ['memory/gate'],
      conflictKey: 'gate',
      retainUntil: '2099-01-01T00:00:00Z',
      id: 'chosen',
      effect: 'once',
    })
    await follow()
    expect(traces(holder, sid).length).toBeGreaterThan(10)
    if (!arrives) net.intercept({ method: wire('revoke') }, dropRequest)
    await owner.api.grants.revoke({ id: granted.id })
    await net.clock.advance(500)
    await expectErased(holder)
    expect(await codeOf(holder.api.memory.search({ from: 'owner', query: 'gate' }))).toBe('grant_revoked')
    expect(await codeOf(follow())).toBe('grant_revoked')
  })

  test('when it comes back to find its grant revoked', async () => {
    await using net = createTestNetwork({ seed: 19 })
    const { owner, holder, granted, follow } = await followers(net)
    await follow()
    holder.crash()
    await owner.api.grants.revoke({ id: granted.id })
    await holder.start()
    await net.clock.advance(500)
    await expectErased(holder)
  })

  test('when its grant expires, with its owner away, and is closed from that moment', async () => {
    await using net = createTestNetwork({ seed: 20 })
    const { owner, holder, follow, listed } = await followers(net, {}, { for: '1h' })
    await follow()
    owner.crash()
    await net.clock.advance(HOUR - MINUTE)
    expect(await listed()).toHaveLength(2)
    holder.skewMs = MINUTE
    expect(await codeOf(listed())).toBe('grant_expired')
    expect(await codeOf(holder.api.memory.search({ from: 'owner', query: 'gate' }))).toBe('grant_expired')
    await net.clock.advance(2 * MINUTE)
    await expectErased(holder)
  })

  test("when its grant's credential is revoked", async () => {
    await using net = createTestNetwork({ seed: 21 })
    const issuer = await net.join('issuer')
    const { owner, holder, follow } = await followers(net, {}, { require: [ruleFor(issuer)] })
    const { id } = await grant(issuer, holder)
    expect((await follow()).copy?.state).toBe('current')
    await issuer.api.credentials.revoke({ id })
    // The owner learns of it at once here, so what is left is the follower's own delay.
    owner.skewMs = MAX_AGE
    await net.clock.advance(5500)
    await expectErased(holder)
  })

  test.each([['read', 'export'], ['export']] as const)(
    'as soon as a read is refused for that credential (%s)',
    async (...actions) => {
      await using net = createTestNetwork({ seed: 21 })
      const issuer = await net.join('issuer')
      const { owner, holder, follow } = await followers(net, {}, { require: [ruleFor(issuer)], actions })
      const { id } = await grant(issuer, holder)
      await follow()
      const read = () => codeOf(holder.api.memory.list({ from: 'owner' }))
      expect(await read()).toBe('ok')
      await issuer.api.credentials.revoke({ id })
      owner.skewMs = MAX_AGE
      expect(await read()).toBe('credential_revoked')
      await net.clock.advance(500)
      await expectErased(holder)
    },
  )

  test('not while another grant allows it', async () => {
    await using net = createTestNetwork({ seed: 22 })
    const { owner, granted, share, follow, listed } = await followers(net)
    await follow()
    net.intercept({ method: wire('grant') }, dropRequest)
    await share({ actions: ['export'] })
    await owner.api.grants.revoke({ id: granted.id })
    await write(owner, 'memory/new', 'A third fact')
    await net.clock.advance(MINUTE)
    expect(await listed()).toHaveLength(3)
  })

  test('when a grant above its own is revoked', async () => {
    await using net = createTestNetwork({ seed: 23 })
    const { owner, holder, granted } = await followers(net, {}, { actions: ['export', 'delegate'] })
    const third = await net.join('third')
    await befriend(holder, third)
    await holder.api.grants.delegate({ id: granted.id, peer: 'third', actions: ['export'] })
    expect((await third.api.memory.follow({ peer: owner.did, wait: '1m' })).copy?.state).toBe('current')
    await owner.api.grants.revoke({ id: granted.id })
    await net.clock.advance(500)
    await expectErased(third)
  })

  test('wholly, whenever a crash interrupts that', async () => {
    for (const afterMs of [0, 2, 4, 6, 9, 12]) {
      await using net = createTestNetwork({ seed: 24 })
      const { holder, follow } = await followers(net)
      await follow()
      holder.process!.api.spaces.remove({ space: SPACE }).catch(() => {})
      await net.clock.until(() => traces(holder, '"erasing"').length > 0)
      await net.clock.advance(afterMs)
      await holder.restart()
      await net.clock.advance(500)
      await expectErased(holder)
    }
  })
})
