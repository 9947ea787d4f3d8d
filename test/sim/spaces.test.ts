import { beforeEach, expect, test, vi } from 'vitest'
import { DidDocument } from '../../did/document.ts'
import { ed25519 } from '../../did/ed25519.ts'
import { verifyProof } from '../../did/proof.ts'
import { Refusal } from '../../did/refusal.ts'
import { seedSigner } from '../../did/signer.ts'
import { Intake } from '../../node/core/intake.ts'
import type { ExternalKey } from '../../node/identity/signers/index.ts'
import { Reviews } from '../../node/spaces/reviews.ts'
import { Commit, KernelReceipt } from '../../protocol/spaces/commit.ts'
import { sha256 } from '../did/fixtures.ts'
import { served } from './keys-support.ts'
import { codeOf, type Keeper, keeper } from './spaces-support.ts'

const device = { isUp: true }
const outage = () => new Refusal('unavailable', 'the node cannot sign just now')
const keyAt = (uri: string): ExternalKey => ({
  publicKey: ed25519.keyPair(sha256(uri)).publicKey,
  sign: async (message) =>
    device.isUp ? seedSigner(sha256(uri), '').sign(message) : Promise.reject(outage()),
  close: async () => {},
})
vi.mock('../../node/identity/signers/index.ts', () => ({
  SIGNER_SECRETS: [],
  openExternalKey: (uri: string) => keyAt(uri),
  findExternalKey: async (uri: string) => keyAt(uri),
}))
beforeEach(() => void (device.isUp = true))

const together = ({ net }: Keeper, answers: Promise<unknown>[]) =>
  net.clock.run(Promise.all(answers.map(codeOf)))
const times = <T>(length: number, make: (at: number) => T) => Array.from({ length }, (_, at) => make(at))

test.each([
  ['commit', undefined, { key: 'profile/name', body: 'Ada' }],
  ['reject', 'stale', { key: 'profile/name', body: 'Ada', ifRevision: 3 }],
  ['quarantine', 'needs_review', { key: 'role/clerk', body: 'File things.' }],
  ['defer', 'unavailable', { key: 'artifact/plan', body: { digest: `sha-256:${'A'.repeat(43)}`, size: 1 } }],
])('%s has a receipt that verifies, and is final for its id', async (disposition, code, change) => {
  await using k = await keeper()
  const request = { ...change, id: 'p1' }
  const conflicting = { ...request, title: 'other' }
  const batch = [request, request, conflicting].map((one) => k.direct().state.put(one))
  expect((await together(k, batch))[2]).toBe('idempotency_conflict')
  const first = await (batch[0] as (typeof batch)[number])
  expect([first.disposition, first.code]).toEqual([disposition, code])
  expect(await batch[1]).toEqual(first)

  const document = new DidDocument(k.node.did, await served(k.net, k.node))
  const verify = (signed: object) =>
    verifyProof(JSON.parse(JSON.stringify(signed)), (id) => document.key(id, 'assertionMethod'))
  verify(first.receipt)
  expect(() => verify({ ...first.receipt, seq: 9 })).toThrow(Refusal)
  expect(KernelReceipt.parse(first.receipt)).toMatchObject({
    disposition,
    proposal: 'p1',
    head: await k.head(),
  })

  for (const event of [async () => {}, () => k.node.restart(), () => k.api.keys.rotate({ root: true })]) {
    await event()
    expect(await k.api.state.put(request)).toEqual(first)
    expect(await codeOf(k.api.state.put(conflicting))).toBe('idempotency_conflict')
  }
  expect(await k.head()).toBe(first.head)
  expect((await k.api.reviews.list()).items).toHaveLength(disposition === 'quarantine' ? 1 : 0)
  expect(await codeOf(k.put('memory/after', 'the rotation'))).toBe('commit')
})

test('a rejection stands when its cause has gone, and each token has ids of its own', async () => {
  await using k = await keeper()
  const early = { key: 'profile/a', body: 2, ifRevision: 1, id: 'p1' }
  await k.api.state.put(early)
  await k.put('profile/a', 1)
  expect(await codeOf(k.api.state.put(early))).toBe('stale')
  expect(await codeOf((await k.agent('bot')).call('state.put', early))).toBe('commit')
})

test('several operations commit together or not at all', async () => {
  await using k = await keeper()
  await k.put('task/a', 1)
  const propose = (ifRevision: number, key = 'task/a') =>
    codeOf(
      k.api.state.propose({
        operations: [
          { op: 'put', key: 'task/b', body: 2 },
          { op: 'remove', key, ifRevision },
        ],
      }),
    )
  expect([await propose(7), await propose(0, 'task/b')]).toEqual(['stale', 'invalid_input'])
  expect(await k.listed()).toEqual(['task/a'])
  expect(await propose(1)).toBe('commit')
  expect(await k.listed()).toEqual(['task/b'])
})

test('an effect happens once, and a rejection does not use it up', async () => {
  await using k = await keeper()
  expect(await codeOf(k.put('task/a', 1, { effect: 'pay', ifRevision: 5 }))).toBe('stale')
  const both = ['task/a', 'task/b'].map((key) => k.direct().state.put({ key, body: 1, effect: 'pay' }))
  expect(await together(k, both)).toEqual(['commit', 'duplicate_effect'])
  await k.node.restart()
  expect(await codeOf(k.put('task/c', 1, { effect: 'pay' }))).toBe('duplicate_effect')
})

test('a proposal is held to the head, revision and schema that it names, and with none may only create', async () => {
  await using k = await keeper()
  const { head: old } = await k.put('task/a', 1)
  const { head: base } = await k.put('task/b', 1)
  for (const said of [{}, { base: old }, { ifRevision: 0 }, { base, ifRevision: 2 }, { base, schema: 1 }])
    expect(await codeOf(k.put('task/a', 2, said))).toBe('stale')
  expect(await codeOf(k.put('task/a', 2, { base, ifRevision: 1, schema: 0 }))).toBe('commit')
})

test('no request makes a commit that a verifier could not read', async () => {
  await using k = await keeper()
  expect(await codeOf(k.put('task/a', 1, { follows: '_p' }))).toBe('invalid_input')
  await k.put('task/a', 1, { follows: '~p', effect: 'e', untrusted: true })
  const { items } = await k.api.state.log()
  expect(items.map(({ commit: { proof: _proof, ...commit } }) => Commit.parse(commit).parent)).toEqual([
    items[1]?.head,
    null,
  ])
})

test.each(['base', 'ifRevision'])('of 50 proposals on one %s, one commits and 49 are stale', async (on) => {
  await using k = await keeper()
  const { head: base } = await k.put('task/a', 'first')
  const change = (at: number) =>
    on === 'base' ? { key: `task/${at}`, base } : { key: 'task/a', ifRevision: 1 }
  const codes = await together(
    k,
    times(50, (at) => k.direct().state.put({ ...change(at), body: at })),
  )
  expect(codes).toEqual(['commit', ...times(49, () => 'stale')])
})

test('1,000 writes to different keys all commit, and share syncs', async () => {
  await using k = await keeper()
  using syncs = vi.spyOn(k.node.store, 'commit')
  const codes = await together(
    k,
    times(1000, (at) => k.direct().state.put({ key: `task/${at}`, body: at })),
  )
  expect(new Set(codes)).toEqual(new Set(['commit']))
  expect(syncs.mock.calls.length).toBeLessThan(25)
  expect(await k.api.state.hash()).toMatchObject({ records: 1000, seq: 1000 })
})

test('a proposal that fails, early or half way, leaves nothing and harms no other of its batch', async () => {
  await using k = await keeper({ limits: { record: '4KiB' } })
  const { state } = k.direct()
  using _count = vi
    .spyOn(Reviews.prototype, 'count')
    .mockResolvedValueOnce(0)
    .mockRejectedValueOnce(new Refusal('conflict', 'half way'))
  const codes = await together(k, [
    state.put({ key: 'role/half', body: 'left-behind' }),
    state.put({ key: 'task/a', body: 1 }),
    state.put({ key: 'task/large', body: 'left-behind'.repeat(400) }),
    state.put({ key: 'task/b', body: 1 }),
  ])
  expect(codes).toEqual(['conflict', 'commit', 'too_large', 'commit'])
  expect(k.traces('left-behind')).toEqual([])

  using _full = vi
    .spyOn(Intake.prototype, 'obstacle')
    .mockReturnValue(new Refusal('unavailable', 'the disk is full'))
  const onFullDisk = [state.put({ key: 'task/c', body: 1 }), state.remove({ key: 'task/a' })]
  expect(await together(k, onFullDisk)).toEqual(['unavailable', 'commit'])
  expect(await codeOf(k.api.memory.forget({ keys: ['task/b'] }))).toBe('ok')
})

test.each<[string, (k: Keeper, write: () => Promise<string>) => Promise<void>]>([
  ...[false, true].map((lands): [string, (k: Keeper, write: () => Promise<string>) => Promise<void>] => [
    lands ? 'a failed write that lands' : 'a failed write',
    async ({ node }, write) => {
      node.store.failWrites({ lands })
      expect(await write()).toBe('unavailable')
      node.store.recover()
    },
  ]),
  [
    'an outage of the signer',
    async ({ node }, write) => {
      const before = new Map(node.disk)
      device.isUp = false
      expect(await write()).toBe('unavailable')
      expect(node.disk).toEqual(before)
      device.isUp = true
    },
  ],
  [
    'a crash before the sync',
    async (k) => {
      void k.direct().state.put({ key: 'task/a', body: 1, id: 'p1' })
      await k.net.clock.until(() => true)
      await k.node.restart()
      expect(await k.listed()).toEqual([])
    },
  ],
])('a retry after %s commits once', async (_name, fail) => {
  await using k = await keeper({ keys: { signer: 'pkcs11:object=first' } })
  const write = () => codeOf(k.put('task/a', 1, { id: 'p1' }))
  await fail(k, write)
  expect(await write()).toBe('commit')
  expect((await k.api.spaces.list()).items).toMatchObject([{ name: 'default', seq: 1 }])
  expect((await k.api.memory.search({ query: '1' })).items).toHaveLength(1)
})

test('a write that waits while its token is revoked does not commit', async () => {
  await using k = await keeper()
  const bot = await k.agent('bot')
  const answers = [
    k.direct().tokens.revoke({ name: 'bot' }),
    bot.start('state.put', { key: 'task/a', body: 1 }),
  ]
  expect((await k.net.clock.run(Promise.allSettled(answers)))[1]).toMatchObject({
    reason: { code: 'unauthorized' },
  })
  expect((await k.api.spaces.list()).items).toEqual([])
})

test('an agent token uses, lists and hears of only its spaces', async () => {
  await using k = await keeper()
  const bot = await k.agent('bot', ['projects/a', '团队/*'])
  const key = 'task/a'
  for (const space of ['projects/ab', 'projects/a/b', '团队', '团队们/甲', 'default']) {
    await k.put(key, 1, { space })
    const calls = {
      'state.put': { key, body: 1 },
      'state.propose': { operations: [{ op: 'remove', key }] },
      'state.remove': { key },
      'state.get': { key },
      'state.log': {},
      'state.hash': {},
      'memory.add': { body: 1 },
      'memory.list': {},
      'memory.history': { key },
      'memory.search': { query: 'a' },
      'memory.context': { query: 'a' },
    }
    for (const [name, input] of Object.entries(calls))
      expect(await codeOf(bot.call(name, { ...input, space })), `${name} ${space}`).toBe('forbidden')
  }
  const own = ['projects/a', '团队/甲']
  for (const space of own) await bot.call('state.put', { key, body: 1, space })
  expect((await bot.call('spaces.list')).items.map(({ name }: any) => name)).toEqual(own)
  expect(bot.events().flatMap(({ space }) => space ?? [])).toEqual(own)
})

test('an agent token governs nothing, and cannot pass for another writer', async () => {
  await using k = await keeper()
  const bot = await k.agent('bot')
  const governing =
    'memory.forget memory.gc memory.consent spaces.retain state.restore state.migrate reviews.list reviews.show reviews.approve reviews.reject'
  for (const name of governing.split(' ')) expect(await codeOf(bot.call(name)), name).toBe('forbidden')
  const author = { writer: k.node.did, trust: 'owner' }
  for (const claim of [
    { writer: k.node.did },
    { trust: 'owner' },
    { author },
    { isReviewed: true },
    { setsConsent: true },
  ])
    expect(await codeOf(bot.call('state.put', { key: 'task/a', body: 1, ...claim }))).toBe('invalid_input')
  await bot.call('state.put', { key: 'task/a', body: 1 })
  expect(await k.get('task/a')).toMatchObject({ writer: 'token:bot', trust: 'agent' })
})

test("an agent cannot have others' words forgotten by giving them a retention", async () => {
  await using k = await keeper()
  const bot = await k.agent('bot')
  const put = (key: string, ifRevision: number, said = {}) =>
    codeOf(bot.call('state.put', { key, body: 2, ifRevision, ...said }))
  const soon = { retainUntil: k.time(1000) }
  await k.put('profile/a', 1)
  expect([
    await put('profile/a', 1, soon),
    await put('profile/a', 1),
    await put('profile/a', 2, soon),
  ]).toEqual(['forbidden', 'commit', 'forbidden'])
  await k.put('profile/b', 1, soon)
  expect([await put('profile/b', 1, soon), await put('task/own', 0), await put('task/own', 1, soon)]).toEqual(
    times(3, () => 'commit'),
  )
})

test("only the operator can put off a record's forgetting", async () => {
  await using k = await keeper()
  const bot = await k.agent('bot')
  const [key, retainUntil] = ['profile/a', k.time(60_000)]
  await k.put(key, 1, { retainUntil })
  await bot.call('state.put', { key, body: 2, ifRevision: 1 })
  await bot.call('state.put', { key, body: 3, ifRevision: 2, retainUntil: k.time(120_000) })
  expect(await k.get(key)).toMatchObject({ body: 3, retainUntil })
  await k.put(key, 4, { ifRevision: 3 })
  expect((await k.get(key)).retainUntil).toBeUndefined()
})

test('only a change of consent lifts its withdrawal', async () => {
  await using k = await keeper({ limits: { record: '4KiB' } })
  const bot = await k.agent('bot')
  const key = 'profile/a'
  await k.put(key, 'x'.repeat(4080))
  await k.api.memory.consent({ key, consent: 'withdrawn' })
  await bot.call('state.put', { key, body: 2, ifRevision: 2, consent: 'granted' })
  await bot.call('state.remove', { key })
  await bot.call('state.put', { key, body: 3, consent: 'granted' })
  expect(await k.get(key)).toMatchObject({ body: 3, consent: 'withdrawn' })
  expect(await k.api.memory.consent({ key, consent: 'granted' })).toMatchObject({
    consent: 'granted',
    trust: 'agent',
  })
})

test('what had ended before it was written held until then', async () => {
  await using k = await keeper()
  const said = { validUntil: '2020-01-01T00:00:00Z', conflictKey: 'city' }
  await k.put('memory/now', 'Rome', { conflictKey: 'city' })
  expect(await codeOf(k.put('memory/then', 'Lived in Paris', said))).toBe('commit')
  const asOf = '2019-01-01T00:00:00Z'
  expect([await k.listed(), await k.listed({ asOf })]).toEqual([['memory/now'], ['memory/then']])
  expect((await k.api.memory.search({ query: 'paris', asOf })).items).toMatchObject([{ key: 'memory/then' }])
})
