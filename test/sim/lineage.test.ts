import { describe, expect, test } from 'vitest'
import { exportLineage } from '../../cli/commands/state-lineage.ts'
import { commitKey, headKey, revisionKey, spaceNamed, stateKey } from '../../node/spaces/space.ts'
import { type LineageOptions, verifyLineage } from '../../protocol/spaces/lineage.ts'
import { readLineage } from '../../protocol/spaces/lineage-text.ts'
import { createTestNetwork, type TestNode } from '../support/network.ts'
import { auditTypes, move, rootsOf } from './keys-support.ts'

const SPACE = spaceNamed('default')
const [CITY, NAME, GONE] = ['profile/city', 'profile/name', 'memory/gone']

async function write(node: TestNode, key: string, body: string) {
  const { head } = await node.api.state.hash({})
  const outcome = await node.api.state.put({ key, body, base: head ?? undefined })
  expect(outcome.disposition).toBe('commit')
  return outcome
}

async function fill(node: TestNode) {
  for (const city of ['Oslo', 'Bergen', 'Tromsø']) await write(node, CITY, city)
  await write(node, NAME, 'Ada')
  await write(node, GONE, 'a marker')
  await node.api.memory.forget({ keys: [GONE] })
}

async function exported(node: TestNode, options: Partial<LineageOptions> = {}, records = true) {
  let text = ''
  const counts = await exportLineage(node.api.state, { records }, async (piece) => (text += piece))
  const verdict = await verifyLineage(readLineage(text.split('\n'), 600), { pins: [], ...options })
  return { text, counts, verdict }
}

test('an export verifies, holds nothing forgotten or withheld, and is audited once', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const node = await net.join('node')
  await expect(node.api.state.verify({})).rejects.toMatchObject({ code: 'not_found' })
  await fill(node)
  await node.api.state.restore({ head: '1', prefix: CITY })
  await node.api.state.put({ key: 'role/main', body: 'a candidate' })
  await node.api.memory.consent({ key: NAME, consent: 'withdrawn' })
  await node.api.state.remove({ key: NAME, ifRevision: 2 })

  const { text, counts, verdict } = await exported(node, { keys: [CITY] })
  expect(verdict.error).toBeUndefined()
  expect(counts).toMatchObject({
    commits: verdict.commits,
    head: verdict.head,
    records: verdict.records,
    withheld: 2,
  })
  expect(verdict.withheld).toBe(3)
  expect(verdict.revisions?.at(-1)).toMatchObject({
    revision: 4,
    cause: 'restore',
    writer: node.did,
    trust: 'owner',
  })
  expect(text).toContain('Bergen')
  expect(text).not.toMatch(/a marker|"Ada"/)
  expect(await auditTypes(node, /exported/)).toEqual(['state.exported'])
  expect(await node.api.state.verify({})).toMatchObject({ valid: true, head: verdict.head, erased: 1 })
  expect((await exported(node, {}, false)).verdict).toMatchObject({ valid: true, records: 0 })
})

test('an export of many pages ends at the head where it began', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const node = await net.join('node')
  const { state } = (node.process as NonNullable<TestNode['process']>).api
  await net.clock.run(
    Promise.all(Array.from({ length: 1100 }, (_, at) => state.put({ key: `memory/${at}`, body: at }))),
  )
  let text = ''
  await exportLineage(node.api.state, {}, async (piece) => {
    text += piece
    await write(node, 'memory/0', `changed at ${text.length}`)
  })
  const verdict = await verifyLineage(readLineage(text.split('\n'), 600), { pins: [] })
  expect(verdict).toMatchObject({ valid: true, commits: 1101, records: 1100, withheld: 0 })
  expect(await node.api.state.verify({})).toMatchObject({ valid: true, keys: 1100 })
})

test.each(['wba', 'web'] as const)(
  'the lineage of a did:%s verifies across rotations and moves',
  async (didMethod) => {
    await using net = createTestNetwork({ seed: 3 })
    const node = await net.join('node', { didMethod })
    await fill(node)
    const changes = [
      () => node.api.keys.rotate({}),
      () => node.api.keys.rotate({ compromised: true }),
      () => node.api.keys.rotate({ root: true }),
      () => move(node, 'elsewhere'),
      () => node.api.keys.rotate({ root: true, compromised: true }).then(() => move(node, 'third')),
    ]
    const roots = new Set<string>()
    for (const change of changes) {
      await change()
      roots.add(rootsOf([node])[0] as string)
      // First with only the head under the new key, then with a commit too.
      for (const body of ['before', 'after']) {
        expect((await node.api.state.verify({})).error).toBeUndefined()
        const { verdict } = await exported(node, { pins: didMethod === 'web' ? [...roots] : [node.did] })
        expect(verdict.error).toBeUndefined()
        expect(verdict.signers[0]).toMatchObject({ did: node.did, anchor: 'pinned' })
        await write(node, CITY, body)
      }
    }
  },
)

test('the lineage of a did:key verifies', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const node = await net.join('node', { didMethod: 'key' })
  await fill(node)
  expect((await exported(node, { pins: [node.did] })).verdict.valid).toBe(true)
  expect((await node.api.state.verify({})).valid).toBe(true)
})

describe('a store that was tampered with', () => {
  type Disk = Map<string, string>
  const edit =
    (key: string, changes: object, to = key) =>
    (disk: Disk) =>
      disk.set(to, JSON.stringify({ ...JSON.parse(disk.get(key) as string), ...changes }))
  const drop = (key: string) => (disk: Disk) => disk.delete(key)
  const city = (revision: number) => revisionKey(SPACE, CITY, revision)

  test.each<[string, (disk: Disk) => unknown]>([
    ['commit 2 is not signed', edit(commitKey(SPACE, 2), { revisions: [7] })],
    ['commit 2 is missing', drop(commitKey(SPACE, 2))],
    ['commit 2 cannot be read', (disk) => disk.set(commitKey(SPACE, 2), '{')],
    ['not what its 7 commits lead to', drop(commitKey(SPACE, 7))],
    ['not what its 8 commits lead to', edit(stateKey(SPACE), { schema: 1 })],
    [`revision 1 of ${CITY} is not what was committed`, edit(city(1), { content: { body: 'Rome' } })],
    ['has another writer', edit(city(3), { writer: 'token:other' })],
    ['has another trust', edit(city(3), { trust: 'peer' })],
    [`revision 2 of ${CITY} is missing`, drop(city(2))],
    [`revision 3 of ${CITY} is missing`, drop(city(3))],
    [`revision 4 of ${CITY} is in no commit`, edit(city(3), { revision: 4 }, city(4))],
    ['though it was forgotten', edit(city(1), { key: GONE }, revisionKey(SPACE, GONE, 1))],
    [`${CITY} does not stand`, edit(headKey(SPACE, CITY), { revision: 2 })],
    [`${GONE} does not stand`, edit(headKey(SPACE, GONE), { state: 'removed' })],
    [`the record ${GONE} is missing`, drop(headKey(SPACE, GONE))],
    [
      'memory/new is in no commit',
      edit(headKey(SPACE, CITY), { key: 'memory/new' }, headKey(SPACE, 'memory/new')),
    ],
    ['is not withheld', edit(headKey(SPACE, NAME), { isWithheld: undefined })],
  ])('fails: %s', async (reason, tamper) => {
    await using net = createTestNetwork({ seed: 5 })
    const node = await net.join('node')
    await fill(node)
    await node.api.memory.consent({ key: NAME, consent: 'withdrawn' })
    tamper(node.disk)
    expect(await node.api.state.verify({})).toMatchObject({
      valid: false,
      error: { message: expect.stringContaining(reason) },
    })
  })

  // Anyone can make a node with another's did:web.
  test.each([
    ['another DID', {}, 'has another trust than its commit gives'],
    ['its own DID', { didMethod: 'web', url: 'https://node.test' }, 'was never its signing key'],
  ] as const)(
    "fails with another's whole lineage in it under %s, documents and all",
    async (_name, settings, reason) => {
      await using net = createTestNetwork({ seed: 6 })
      const [node, other] = [await net.join('node', settings), await net.join('other', settings)]
      for (const one of [node, other]) await fill(one)
      for (const [key, text] of other.disk) {
        if (/^(commit|record|space-state|identity\/history)/.test(key)) node.disk.set(key, text)
      }
      expect((await node.api.state.verify({})).error?.message).toMatch(reason)
    },
  )
})
