import { expect, test } from 'vitest'
import { Refusal } from '../../did/refusal.ts'
import { Audit } from '../../node/core/audit.ts'
import type { Base } from '../../node/core/core.ts'
import { logHeadKey, logKey } from '../../node/core/store/store.ts'
import { createTransact } from '../../node/core/work.ts'
import { ManualClock } from '../support/clock.ts'
import { MemoryStore } from '../support/memory-store.ts'
import { createTestNetwork, type TestNode } from '../support/network.ts'
import { HOUR, pair } from './support.ts'

type Disk = Map<string, string>

const [THIRD, FOURTH] = [logKey('audit', 3), logKey('audit', 4)]
const FIRST_SEAL = 'audit-seal/0000000000000001'
const read = (disk: Disk, key: string) => disk.get(key) as string

const COUNT = logHeadKey('audit')
const lastSeal = (disk: Disk) =>
  [...disk.keys()]
    .filter((key) => key.startsWith('audit-seal/'))
    .sort()
    .at(-1) as string

function swap(disk: Disk) {
  const third = read(disk, THIRD)
  disk.set(THIRD, read(disk, FOURTH)).set(FOURTH, third)
}

test.each<[string, (disk: Disk) => unknown, string]>([
  [
    'an edited entry',
    (disk) => disk.set(THIRD, read(disk, THIRD).replace('echo', 'ohce')),
    'entry 3 was changed',
  ],
  ['a removed entry', (disk) => disk.delete(THIRD), 'entry 3 is missing'],
  ['reordered entries', swap, 'entry 3 was changed or moved'],
  ['a removed seal', (disk) => disk.delete(FIRST_SEAL), 'the seal of entry 1 is missing'],
  [
    'an edited seal',
    (disk) => disk.set(FIRST_SEAL, read(disk, FIRST_SEAL).replace('"head":"', '$&x')),
    'the seal',
  ],
  ['a seal that is not JSON', (disk) => disk.set(FIRST_SEAL, '{'), 'the seal of entry 1 is damaged'],
  ['a last seal that is not JSON', (disk) => disk.set(lastSeal(disk), '{'), 'is damaged'],
  ['a last seal that is null', (disk) => disk.set(lastSeal(disk), 'null'), 'is damaged'],
  [
    'a seal in the place of another',
    (disk) => disk.set(FIRST_SEAL, read(disk, lastSeal(disk))),
    'belongs elsewhere',
  ],
  [
    'an entry before the first',
    (disk) => disk.set(logKey('audit', 0), read(disk, THIRD)),
    'put in before entry 1',
  ],
  ['an entry past the last', (disk) => disk.set(logKey('audit', 99), read(disk, THIRD)), 'holds more'],
  ['a lowered count', (disk) => disk.set(COUNT, '2'), 'the log counts 2 entries'],
  ['a count that is no number', (disk) => disk.set(COUNT, 'x'), 'the count of entries is damaged'],
])('audit verify finds %s', async (_name, damage, message) => {
  await using net = createTestNetwork({ seed: 8 })
  const { worker, delegate } = await pair(net)
  await delegate()
  await net.clock.advance(2000)
  await worker.restart()

  expect(await worker.api.audit.verify()).toMatchObject({
    valid: true,
    entries: worker.keys('log/audit/').length,
  })
  damage(worker.disk)
  expect(await worker.api.audit.verify()).toMatchObject({
    valid: false,
    error: { message: expect.stringContaining(message) },
  })
})

function forge(worker: TestNode) {
  worker.crash()
  worker.disk.set(THIRD, read(worker.disk, THIRD).replace('echo', 'ohce'))
  for (const key of worker.keys('audit-seal/')) worker.disk.delete(key)
}

test('a forgery that the node sealed again is late, and not valid against a head noted before', async () => {
  await using net = createTestNetwork({ seed: 8 })
  const { worker, delegate } = await pair(net)
  await delegate()
  const early = await worker.api.audit.verify()
  await delegate()
  const { head, entries, late } = await worker.api.audit.verify({ head: early.head })
  expect(late).toEqual([])
  expect(await worker.api.audit.verify({ head: early.head })).toMatchObject({ valid: true })

  forge(worker)
  worker.skewMs = HOUR
  await worker.start()
  expect(await worker.api.audit.verify()).toMatchObject({
    late: [{ from: 1, to: entries }],
    lateEntries: entries,
  })
  expect(await worker.api.audit.verify({ head })).toMatchObject({
    valid: false,
    error: { message: expect.stringContaining('cut off or rewritten') },
  })
})

test('a damaged entry is listed as it is, and none can claim another number', async () => {
  await using net = createTestNetwork({ seed: 8 })
  const worker = await net.join('worker')
  worker.disk.set(logKey('audit', 1), '{').set(logKey('audit', 2), '{"seq":9,"at":"a","type":"t"}')
  expect((await worker.api.audit.list({ order: 'oldest', limit: 2 })).items).toEqual([
    { seq: 1, at: '', type: 'unreadable', text: '{' },
    { seq: 2, at: 'a', type: 't' },
  ])
})

/** A log on its own, whose signer the test can take down or replace. */
function createLog() {
  const [disk, clock] = [new Map<string, string>(), new ManualClock()]
  const store = new MemoryStore(disk, async () => {})
  const signerOf = (did: string) => ({ keyId: `${did}#key`, sign: async () => new Uint8Array(64) })
  const self = { did: 'did:web:a.test', signer: signerOf('did:web:a.test'), verifyPast: async () => {} }
  const append = (...types: string[]) =>
    createTransact(
      store,
      clock,
    )((work) => {
      for (const type of types) work.audit(type, {})
    })
  return { disk, self, signerOf, append, audit: new Audit({ store, self, clock } as unknown as Base) }
}

test('while the signer is down, what is sealed is checked and the rest is counted', async () => {
  const { disk, self, append, audit } = createLog()
  await append('a')
  await audit.seal()
  self.signer.sign = () => Promise.reject(new Refusal('unavailable', 'the signer is down'))
  await append('b', 'c', 'd')
  const { head, ...verdict } = await audit.verify()
  expect(verdict).toMatchObject({ valid: true, entries: 4, unsealed: 3 })

  disk.set(FOURTH, '{}')
  expect(await audit.verify(head)).toMatchObject({ valid: false })
  disk.delete(THIRD)
  expect(await audit.verify()).toMatchObject({ valid: false, error: { message: 'entry 3 is missing' } })
  disk.set(logKey('audit', 1), '{}')
  expect(await audit.verify()).toMatchObject({ error: { message: 'entry 1 was changed or moved' } })
})

test('a log that is cut off at a seal is found only by a noted head', async () => {
  const { disk, append, audit } = createLog()
  await append('a', 'b')
  await audit.seal()
  await append('c')
  const { head } = await audit.verify()
  for (const key of [THIRD, lastSeal(disk)]) disk.delete(key)
  disk.set(COUNT, '2')
  expect(await audit.verify()).toMatchObject({ valid: true, entries: 2 })
  expect(await audit.verify(head)).toMatchObject({ valid: false })
})

test('a stop that does not end a seal is late, however soon it was sealed', async () => {
  const { disk, append, audit } = createLog()
  await append('node.started', 'node.stopped')
  await audit.seal()
  await append('node.started')
  expect(await audit.verify()).toMatchObject({ late: [] })
  for (const key of [FIRST_SEAL, lastSeal(disk)]) disk.delete(key)
  expect(await audit.verify()).toMatchObject({ valid: true, late: [{ from: 1, to: 2 }] })
})

test.for([
  [1000, ['1000']],
  [1001, ['1000', '1001']],
] as const)('%i entries at once are sealed up to %j', async ([length, ends]) => {
  const { disk, append, audit } = createLog()
  await append(...Array.from({ length }, () => 'a'))
  await audit.seal()
  const seals = [...disk].filter(([key]) => key.startsWith('audit-seal/'))
  expect(seals.map(([, seal]) => JSON.parse(seal).to)).toEqual(ends)
})

test('each seal names the DID of the key that signs it, though the node rotates between two', async () => {
  const { disk, self, signerOf, append, audit } = createLog()
  await append(...Array.from({ length: 1001 }, () => 'a'))
  self.signer.sign = async () => {
    Object.assign(self, { did: 'did:web:b.test', signer: signerOf('did:web:b.test') })
    return new Uint8Array(64)
  }
  expect(await audit.verify()).toMatchObject({ valid: true, entries: 1001, unsealed: 0 })
  expect([FIRST_SEAL, lastSeal(disk)].map((key) => JSON.parse(read(disk, key)))).toMatchObject(
    ['did:web:a.test', 'did:web:b.test'].map((issuer) => ({
      issuer,
      proof: { verificationMethod: `${issuer}#key` },
    })),
  )
})
