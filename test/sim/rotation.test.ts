import { mkdirSync, readFileSync, renameSync, rmdirSync, writeFileSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { addProof } from '../../did/proof.ts'
import { sleep } from '../../node/core/world.ts'
import {
  createTestNetwork,
  delay,
  dropAnswer,
  refuseConnection,
  type TestNetwork,
  type TestNode,
} from '../support/network.ts'
import {
  auditTypes,
  DESCRIBE,
  expectEvidence,
  host,
  keyFileOf,
  keyStates,
  keysPath,
  move,
  rootsOf,
  served,
} from './keys-support.ts'
import { both, caller, callerOf, GET, pair, rewrite, SUBMIT, signerOf, takes, UPDATE } from './support.ts'

const lookUps = (net: TestNetwork, from: TestNode) => net.trips({ from, method: 'GET' }).length

describe.each([
  ['worker', false, 'wba'],
  ['worker', true, 'wba'],
  ['worker', true, 'web'],
  ['requester', false, 'web'],
  ['requester', true, 'wba'],
] as const)('the %s rotates (compromised: %s, did:%s)', (who, compromised, didMethod) => {
  async function setUp(net: TestNetwork) {
    const settings = { didMethod }
    const parties = await pair(net, { handler: takes(net, 2000), worker: settings, requester: settings })
    const { requester, worker, states } = parties
    const rotate = () => parties[who].api.keys.rotate({ compromised })
    const expectDone = async (...ids: string[]) => {
      await net.settle()
      for (const id of ids) {
        expect(await states(id)).toEqual(both('completed'))
        await expectEvidence(id, [requester, worker], didMethod === 'web' ? rootsOf([requester, worker]) : [])
      }
      expect(parties.handler).toHaveBeenCalledTimes(ids.length)
      expect([...requester.logs, ...worker.logs].filter(({ level }) => level === 'warn')).toEqual([])
    }
    return { ...parties, other: who === 'worker' ? requester : worker, rotate, expectDone }
  }

  test('between tasks and in mid-task, which costs one look-up each time', async () => {
    await using net = createTestNetwork({ seed: 11 })
    const { delegate, other, rotate, expectDone } = await setUp(net)
    const before = await delegate()
    await net.settle()
    await rotate()
    const after = await delegate()
    await net.settle()
    await net.clock.advance(10_000)
    const during = await delegate()
    await net.clock.advance(1000)
    const count = lookUps(net, other)
    await rotate()
    await expectDone(before, after, during, await delegate())

    expect(lookUps(net, other) - count).toBe(1)
  })

  test('between the finish and its delivery', async () => {
    await using net = createTestNetwork({ seed: 11 })
    const { worker, delegate, rotate, expectDone } = await setUp(net)
    const mends = [UPDATE, GET].map((method) => net.intercept({ method }, refuseConnection))
    const id = await delegate()
    await net.clock.advance(3000)
    expect((await worker.task(id)).state).toBe('completed')
    await rotate()
    await net.clock.advance(1000)
    for (const mend of mends) mend()

    await expectDone(id)
  })

  test('just after a forged request has spent the look-up', async () => {
    await using net = createTestNetwork({ seed: 11 })
    const { delegate, rotate, expectDone, other, ...parties } = await setUp(net)
    const first = await delegate()
    await net.clock.advance(700)
    const { keyId } = await signerOf(parties[who])
    const forger = caller(net, parties[who].did, { keyId, sign: async () => new Uint8Array(64) })
    expect((await forger.call(other, DESCRIBE, {})).code).toBe('bad_signature')
    await rotate()

    await expectDone(first, await delegate())
  })

  test('three times in two seconds', async () => {
    await using net = createTestNetwork({ seed: 11 })
    const { delegate, rotate, expectDone } = await setUp(net)
    const ids = []
    for (let count = 0; count < 3; count++) {
      if (count > 0) await rotate()
      ids.push(await delegate())
      await net.clock.advance(700)
    }

    await expectDone(...ids)
  })

  test.each([SUBMIT, UPDATE])('after the answer to %s was lost', async (method) => {
    await using net = createTestNetwork({ seed: 11 })
    const { delegate, rotate, expectDone } = await setUp(net)
    const mend = net.intercept({ method }, dropAnswer)
    const id = await delegate()
    await net.clock.advance(method === SUBMIT ? 600 : 2100)
    await rotate()
    mend()

    await expectDone(id)
  })
})

test('a request that is on its way when its key is retired is signed again', async () => {
  await using net = createTestNetwork({ seed: 11 })
  const { requester, worker, delegate, states } = await pair(net)
  net.intercept({ method: SUBMIT }, delay(1000), 1)
  const id = await delegate()
  await net.clock.advance(10)
  await requester.api.keys.rotate({})
  // It has then looked afresh, and its refusal is final.
  await worker.restart()
  await net.settle()

  expect(await states(id)).toEqual(both('completed'))
})

test('a new key is not refused for good by a look-up that began before it', async () => {
  await using net = createTestNetwork({ seed: 11 })
  const { requester, worker, delegate, states } = await pair(net)
  net.intercept({ from: worker, method: 'GET' }, (pass) => pass().finally(() => sleep(net.clock, 1000)), 1)
  const early = requester.process?.api.peers.show({ peer: worker.did })
  await net.clock.advance(100)
  await requester.api.keys.rotate({})
  const id = await delegate()
  await net.settle()
  await early

  expect(await states(id)).toEqual(both('completed'))
})

describe('the retired key', () => {
  test('makes no request once the peer has heard, and a compromise is told at once', async () => {
    await using net = createTestNetwork({ seed: 11 })
    const { requester, worker } = await pair(net)
    await requester.api.peers.add({ name: 'worker', peer: worker.did })
    const retired = await callerOf(net, requester)
    expect((await retired.call(worker, DESCRIBE, {})).code).toBeUndefined()
    await requester.api.keys.rotate({})
    await requester.api.peers.show({ peer: 'worker' })
    expect((await retired.call(worker, DESCRIBE, {})).code).toBe('bad_signature')

    await net.clock.advance(10_000)
    const stolen = await callerOf(net, requester)
    await requester.api.keys.rotate({ compromised: true })
    await net.clock.advance(100)
    expect((await stolen.call(worker, DESCRIBE, {})).code).toBe('bad_signature')
    expect(await keyStates(requester)).toEqual(['current', 'retired', 'retired'])
  })

  test.each([false, true])('asserts until its grace ends (restart: %s), and no longer', async (restart) => {
    await using net = createTestNetwork({ seed: 11 })
    const { requester, worker } = await pair(net)
    const retired = await signerOf(worker)
    const forge = rewrite(async (json) => {
      const { proof: _proof, ...description } = json.result
      json.result = await addProof(description, retired, net.clock.now())
    })
    net.intercept({ method: DESCRIBE }, forge)
    await worker.api.keys.rotate({ grace: '20s' })
    await net.clock.advance(10_000)
    if (restart) await worker.restart()
    await net.clock.advance(9900)
    expect(await requester.api.peers.show({ peer: worker.did })).toMatchObject({ did: worker.did })
    expect(await keyStates(worker)).toEqual(['current', 'grace'])

    await net.clock.advance(200)
    expect(JSON.stringify(await served(net, worker))).not.toContain(retired.keyId)
    await requester.restart()
    await expect(requester.api.peers.show({ peer: worker.did })).rejects.toThrow('does not list')
  })

  test('leaves no secret in keys.json', async () => {
    await using net = createTestNetwork({ seed: 11 })
    const node = await net.join('node')
    const { signing, root } = keyFileOf(node).keys
    await node.api.keys.rotate({ root: true, compromised: true })
    const { retired, next } = keyFileOf(node)

    expect(retired.map(({ publicKey }: any) => publicKey)).toEqual([root.publicKey, signing.publicKey])
    // What is left of each is the 16 bytes of a tag.
    expect(retired.map(({ sealed }: any) => Buffer.from(sealed, 'base64url').length)).toEqual([16, 16])
    expect(next).toEqual({})
  })

  test('is not brought back by an older document, even with the clock set back', async () => {
    await using net = createTestNetwork({ seed: 11 })
    const { requester, worker, delegate } = await pair(net)
    const [older, stolen] = [await served(net, requester), await callerOf(net, requester)]
    requester.skewMs = -5000
    await requester.api.keys.rotate({ compromised: true })
    await delegate()
    await net.settle()
    await worker.restart()
    host(net, older)

    expect((await stolen.call(worker, DESCRIBE, {})).error.message).toContain('older than one already seen')
  })
})

test('the audit log holds each key change, and verifies across them', async () => {
  await using net = createTestNetwork({ seed: 11 })
  const node = await net.join('node')
  for (const change of [{ grace: '1s' }, { compromised: true }, { root: true }]) {
    await node.api.keys.rotate(change)
    await net.clock.advance(2000)
  }
  await move(node, 'elsewhere')
  await node.restart()

  expect(await node.api.audit.verify({})).toMatchObject({ valid: true, unsealed: 0 })
  expect(await auditTypes(node, /^key\.|moved/)).toEqual([
    'key.rotated',
    'key.withdrawn',
    'key.rotated',
    'key.root_rotated',
    'identity.moved',
  ])
})

describe('a rotation loses no key', () => {
  async function expectWorking(net: TestNetwork, { delegate, states }: Awaited<ReturnType<typeof pair>>) {
    const id = await delegate()
    await net.settle()
    expect(await states(id)).toEqual(both('completed'))
  }

  test.each([
    [false, false],
    [false, true],
    [true, true],
  ])('to a failed write and a crash (root: %s, the write lands: %s)', async (root, lands) => {
    await using net = createTestNetwork({ seed: 11 })
    const parties = await pair(net)
    const { worker } = parties
    const before = keyFileOf(worker).keys
    worker.store.failWrites({ lands })
    await expect(worker.api.keys.rotate({ root })).rejects.toMatchObject({ code: 'unavailable' })
    await expect(worker.api.keys.rotate({ root })).rejects.toMatchObject({ code: 'unavailable' })
    await worker.restart()

    expect(JSON.stringify(keyFileOf(worker).keys) !== JSON.stringify(before)).toBe(lands)
    await expectWorking(net, parties)
  })

  test('to a crash between the store and the key file', async () => {
    await using net = createTestNetwork({ seed: 11 })
    const parties = await pair(net)
    const { worker } = parties
    let staged = ''
    worker.store.watch('identity/current', () => (staged = readFileSync(keysPath(worker), 'utf8')))
    await worker.api.keys.rotate({ compromised: true })
    worker.crash()
    writeFileSync(keysPath(worker), staged)
    await worker.start()

    expect(await keyStates(worker)).toEqual(['current', 'retired'])
    await expectWorking(net, parties)
  })

  test('to a key file that cannot be written', async () => {
    await using net = createTestNetwork({ seed: 11 })
    const parties = await pair(net)
    const { worker } = parties
    const [path, before] = [keysPath(worker), await served(net, worker)]
    renameSync(path, `${path}.aside`)
    mkdirSync(path)
    await expect(worker.api.keys.rotate({})).rejects.toThrow('keys.json')
    rmdirSync(path)
    renameSync(`${path}.aside`, path)

    expect(await served(net, worker)).toEqual(before)
    await expectWorking(net, parties)
  })

  test('and is finished if its failed write turns out to have been made', async () => {
    await using net = createTestNetwork({ seed: 11 })
    const node = await net.join('node')
    node.store.failWrites({ lands: true })
    await expect(node.api.keys.rotate({ grace: '5s' })).rejects.toMatchObject({ code: 'unavailable' })
    node.store.recover()
    await net.clock.advance(6000)

    expect(await keyStates(node)).toEqual(['current', 'retired'])
    expect((await served(net, node)).assertionMethod).toHaveLength(2)
  })
})

test.each<[string, (older: any, latest: any) => unknown, string]>([
  ['an older copy', (older) => older, 'does not hold'],
  [
    'a public key replaced',
    (older, latest) => {
      latest.keys.signing.publicKey = older.keys.signing.publicKey
      return latest
    },
    'has been altered',
  ],
  [
    'the stolen key put back, and the present one listed as retired',
    (older, latest) => ({ ...older, retired: [{ role: 'signing', ...latest.keys.signing }] }),
    'has been altered',
  ],
])('a keys.json that is %s is refused', async (_name, change, reason) => {
  await using net = createTestNetwork({ seed: 11 })
  const node = await net.join('node')
  const older = keyFileOf(node)
  await node.api.keys.rotate({ compromised: true })
  writeFileSync(keysPath(node), JSON.stringify(change(older, keyFileOf(node))))

  await expect(node.restart()).rejects.toThrow(reason)
})

test('an older store brings back neither a retired key nor its grace', async () => {
  await using net = createTestNetwork({ seed: 11 })
  const node = await net.join('node')
  await node.api.keys.rotate({})
  const older = node.disk.get('identity/current') as string
  const { keyId } = await node.api.keys.rotate({ compromised: true })
  await net.clock.advance(10_000)
  node.crash()
  node.disk.set('identity/current', older)
  await node.start()

  expect((await served(net, node)).assertionMethod).toEqual([keyId, `${node.did}#root`])
})
