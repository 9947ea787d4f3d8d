import { describe, expect, test, vi } from 'vitest'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import type { Signer } from '../../did/signer.ts'
import { Api } from '../../node/core/api/api.ts'
import { amended, party } from '../did/fixtures.ts'
import {
  answerWith,
  createTestNetwork,
  dropAnswer,
  dropRequest,
  type TestNetwork,
  type TestNode,
} from '../support/network.ts'
import { vector, vectorTest } from '../support/shared.ts'
import { auditTypes, expectEvidence, host, move, rootsOf, served } from './keys-support.ts'
import { both, caller, pair, SUBMIT, signerOf, takes } from './support.ts'

const CHANGES = {
  'takes a new root': (node: TestNode) => node.api.keys.rotate({ root: true }),
  moves: (node: TestNode) => move(node, 'new'),
  'moves, and its old host goes': (node: TestNode) => move(node, 'new', { stays: false }),
  async 'takes a new root, moves twice, and its old hosts go'(node: TestNode) {
    await node.api.keys.rotate({ root: true, compromised: true })
    await move(node, 'between', { stays: false })
    await move(node, 'new', { stays: false })
  },
}

const ties = (node: TestNode) => node.keys('succession/')

describe.each(
  (['worker', 'requester'] as const).flatMap((who) =>
    Object.entries(CHANGES).map(([name, change]) => [who, name, change] as const),
  ),
)('the %s %s', (who, _name, change) => {
  test('in mid-task: the task, its key, saved names and rules follow, across restarts', async () => {
    await using net = createTestNetwork({ seed: 13 })
    const parties = await pair(net, { handler: takes(net, 2000) })
    const { requester, worker, handler, states } = parties
    const [mover, other] = who === 'worker' ? [worker, requester] : [requester, worker]
    const address = worker.did
    const delegate = async (key?: string) => (await requester.delegate(address, 'echo', 'hi', { key })).id
    await other.api.peers.add({ name: 'partner', peer: mover.did })
    const first = await delegate('k1')
    await net.clock.advance(700)
    await change(mover)
    await net.settle()
    await requester.restart()
    await worker.restart()

    expect(await delegate('k1')).toBe(first)
    expect((await requester.delegate(worker.did, 'echo', 'hi', { key: 'k1' })).id).toBe(first)
    const second = await delegate()
    await net.settle()
    for (const id of [first, second]) {
      expect(await states(id)).toEqual(both('completed'))
      await expectEvidence(id, [requester, worker])
    }
    expect(handler).toHaveBeenCalledTimes(2)
    expect(await other.api.peers.show({ peer: 'partner' })).toMatchObject({ did: mover.did })
    expect(await auditTypes(other, /succeeded/)).toHaveLength(ties(mover).length)
  })

  test.each([
    ['its answer', dropAnswer],
    ['a submit', dropRequest],
  ])('after %s was lost: the task runs once', async (_lost, fault) => {
    await using net = createTestNetwork({ seed: 13 })
    const parties = await pair(net, { offer: { allow: ['anyone'] } })
    const { requester, worker, delegate, states, handler } = parties
    await worker.api.peers.add({ name: 'client', peer: requester.did })
    const mend = net.intercept({ method: SUBMIT }, fault)
    const id = await delegate()
    await net.clock.advance(100)
    await change(parties[who])
    await net.clock.advance(100)
    await requester.restart()
    mend()
    await net.settle()

    expect(await states(id)).toEqual(both('completed'))
    expect(handler).toHaveBeenCalledOnce()
    await expectEvidence(id, [requester, worker])
  })
})

test.each(['wba', 'web'] as const)(
  'a did:%s that moved is found by its old DID and URL, by a peer that was not told',
  async (didMethod) => {
    await using net = createTestNetwork({ seed: 13 })
    const { worker } = await pair(net, { worker: { didMethod }, offer: { allow: ['anyone'] } })
    const addresses = [worker.did, worker.url]
    await move(worker, 'new')

    for (const [at, address] of addresses.entries()) {
      const late = await net.join(`late${at}`)
      const { id } = await late.delegate(address, 'echo', 'hi')
      await net.settle()
      expect(await late.task(id)).toMatchObject({ state: 'completed', peer: worker.did })
    }
  },
)

test('evidence that straddles the move of a did:web verifies under its root', async () => {
  await using net = createTestNetwork({ seed: 13 })
  const options = { worker: { didMethod: 'web' as const }, handler: takes(net, 2000) }
  const { requester, worker, delegate } = await pair(net, options)
  const id = await delegate()
  await net.clock.advance(700)
  await move(worker, 'new')
  await net.settle()

  await expectEvidence(id, [requester, worker], rootsOf([worker]))
})

test('a new root of a did:web keeps the DID', async () => {
  await using net = createTestNetwork({ seed: 13 })
  const { worker, delegate, states } = await pair(net, { worker: { didMethod: 'web' } })
  const [did, [rootKey]] = [worker.did, rootsOf([worker])]
  await delegate()
  const changed = await worker.api.keys.rotate({ root: true })
  await worker.restart()
  const id = await delegate()
  await net.settle()

  expect([changed.did, changed.rootKey === rootKey]).toEqual([did, false])
  expect(await states(id)).toEqual(both('completed'))
})

test('a block follows, across a restart and the end of the old host, and is lifted by the new DID', async () => {
  await using net = createTestNetwork({ seed: 13 })
  const options = { offer: { allow: ['anyone'] }, requester: { didMethod: 'web' as const } }
  const { requester, worker, delegate } = await pair(net, options)
  const oldUrl = requester.url
  await worker.api.blocks.add({ who: requester.did })
  await move(requester, 'new')
  await expect(delegate()).rejects.toMatchObject({ code: 'forbidden' })
  requester.urls.delete(oldUrl)
  await worker.restart()
  await expect(delegate()).rejects.toMatchObject({ code: 'forbidden' })

  await worker.api.blocks.remove({ who: requester.did })
  await expect(delegate()).resolves.toBeTypeOf('string')
})

test("a token's rule follows, also across a restart", async () => {
  await using net = createTestNetwork({ seed: 13 })
  const { requester, worker } = await pair(net)
  const { token } = await requester.api.tokens.create({ name: 'bot', scope: 'agent', peers: [worker.did] })
  // A simulated node has no listener for its API, so the token is shown to the object behind that.
  using invoke = vi.spyOn(Api.prototype, 'invoke')
  const show = async (peer: string) => {
    await requester.api.tokens.list({})
    const api = invoke.mock.contexts.at(-1) as Api
    const asker = { principal: await api.authenticate(token), signal: undefined }
    return net.clock.run(api.invoke('peers.show', { peer }, asker))
  }
  const address = worker.did
  await move(worker, 'new')
  expect(await show(address)).toMatchObject({ did: worker.did })
  await requester.restart()

  expect(await show(worker.did)).toMatchObject({ did: worker.did })
  await expect(show((await net.join('other')).did)).rejects.toMatchObject({ code: 'forbidden' })
})

test('a domain rule does not follow a party out of the domain, on either side', async () => {
  await using net = createTestNetwork({ seed: 13 })
  const { requester, worker, delegate, handler } = await pair(net, {
    offer: { allow: ['domain:requester.test'] },
  })
  const address = worker.did
  const toDomain = () => requester.delegate(address, 'echo', 'hi', { require: ['domain:worker.test'] })
  await requester.api.keys.rotate({ root: true })
  await toDomain()
  await net.settle()
  await move(worker, 'new-worker')
  const { id } = await toDomain()
  await net.settle()
  expect((await requester.task(id)).error?.code).toBe('forbidden')

  await move(requester, 'new-requester')
  await expect(delegate()).rejects.toMatchObject({ code: 'forbidden' })
  expect(handler).toHaveBeenCalledOnce()
})

test("a stranger's succession is followed and not stored", async () => {
  await using net = createTestNetwork({ seed: 13 })
  const options = { offer: { allow: ['anyone'] }, handler: takes(net, 2000) }
  const { requester, worker, delegate, states } = await pair(net, options)
  const id = await delegate()
  await net.clock.advance(700)
  await move(requester, 'new', { stays: false })
  await net.settle()

  expect(await states(id)).toEqual(both('completed'))
  expect([...ties(worker), ...worker.keys('document-date/')]).toEqual([])
})

describe('a move that the old address does not bear out holds the task up, and is followed once it does', () => {
  test.each([
    ['wba', true, 'still serves an active document'],
    ['web', true, 'last document cannot be had'],
    ['wba', false, 'is not proven to succeed'],
  ] as const)('did:%s, known: %s', async (didMethod, isKnown, reason) => {
    await using net = createTestNetwork({ seed: 13 })
    const { requester, worker, delegate, states, handler } = await pair(net, {
      requester: { didMethod },
      offer: { allow: ['anyone'] },
    })
    if (isKnown) await worker.api.peers.add({ name: 'client', peer: requester.did })
    const [oldUrl, active] = [requester.url, await served(net, requester)]
    const mend = net.intercept({ method: SUBMIT }, dropAnswer)
    const id = await delegate()
    await net.clock.advance(100)
    const unhost = didMethod === 'wba' ? host(net, active) : () => requester.urls.add(oldUrl)
    requester.urls.delete(oldUrl)
    await move(requester, 'new')
    mend()
    await net.clock.advance(10_000)
    expect((await requester.task(id)).waiting?.message).toContain(reason)
    expect(ties(worker)).toEqual([])

    unhost()
    await net.settle()
    expect(await states(id)).toEqual(both('completed'))
    expect(handler).toHaveBeenCalledOnce()
  })
})

describe('not followed', () => {
  async function setUp(net: TestNetwork) {
    const parties = await pair(net)
    const { requester, worker } = parties
    await requester.api.peers.add({ name: 'worker', peer: worker.did })
    const root = await signerOf(worker, 'root')
    const { proof: _proof, ...draft } = await served(net, worker)
    const lastOf = (members: JsonObject, signer: Signer = root) =>
      addProof({ ...draft, deactivated: true, ...members }, signer, net.clock.now() + 5000, 'base64url')
    const show = () => requester.api.peers.show({ peer: 'worker' })
    const thief = await party('thief')
    host(net, await amended(thief, { alsoKnownAs: [worker.did] }))
    return { ...parties, lastOf, show, thief }
  }
  type Scene = Awaited<ReturnType<typeof setUp>>

  test.each<[string, (scene: Scene, net: TestNetwork) => Promise<JsonObject>, string]>([
    [
      'a move by the signing key',
      async ({ lastOf, thief, worker }) => lastOf({ movedTo: thief.did }, await signerOf(worker)),
      'not signed by the key whose fingerprint',
    ],
    [
      'an unsigned move',
      async ({ lastOf, thief }) => ({ ...(await lastOf({ movedTo: thief.did })), proof: null }),
      'is not valid',
    ],
    [
      'a successorDid at another path',
      ({ lastOf, thief }) => lastOf({ successorDid: thief.did }),
      'deactivated',
    ],
    [
      'a move to a bystander',
      async ({ lastOf }, net) => lastOf({ movedTo: (await net.join('bystander')).did }),
      'which does not',
    ],
    [
      'a circle',
      async ({ lastOf, worker }, net) => {
        const other = await party('other')
        host(net, await amended(other, { alsoKnownAs: [worker.did], deactivated: true, movedTo: worker.did }))
        return lastOf({ movedTo: other.did, alsoKnownAs: [other.did] })
      },
      'more than 8 successors',
    ],
  ])('%s', async (_name, forge, reason) => {
    await using net = createTestNetwork({ seed: 13 })
    const scene = await setUp(net)
    host(net, await forge(scene, net))

    await expect(scene.show()).rejects.toThrow(reason)
    expect(ties(scene.requester)).toEqual([])
  })

  test('a second successor of one DID', async () => {
    await using net = createTestNetwork({ seed: 13 })
    const { requester, worker, lastOf, show } = await setUp(net)
    const [first, fork] = [worker.did, await party('fork')]
    await move(worker, 'new')
    await show()
    host(net, await lastOf({ movedTo: fork.did }))
    const service = [{ type: 'ANPNodePredecessors', serviceEndpoint: 'https://fork.example/p.json' }]
    host(net, await amended(fork, { alsoKnownAs: [first], service }))
    await requester.restart()
    await requester.offer('echo', (input) => input, { allow: [first] })

    const { code } = await caller(net, fork.did, fork.signer).call(requester, SUBMIT, {
      task_id: 't1',
      capability: 'echo',
      input: 'hi',
    })
    expect(code).toBe('forbidden')
    expect(await show()).toMatchObject({ did: worker.did })
  })

  test.each(['wba', 'web'] as const)(
    'a claim on a did:%s whose host is down, with a last document that the claimant made',
    async (didMethod) => {
      await using net = createTestNetwork({ seed: 13 })
      const { requester, worker, handler } = await pair(net, { requester: { didMethod } })
      const thief = await party('thief')
      const root = { ...thief.root, keyId: `${requester.did}#root` }
      const json = JSON.parse(JSON.stringify(thief.json).replaceAll(thief.did, requester.did))
      const last = await amended({ ...thief, json, root }, { deactivated: true, movedTo: thief.did })
      const url = 'https://thief.example/p.json'
      const service = [{ type: 'ANPNodePredecessors', serviceEndpoint: url }]
      host(net, await amended(thief, { alsoKnownAs: [requester.did], service }))
      net.intercept({ url }, answerWith(200, {}, JSON.stringify([last])))
      requester.crash()
      const body = { task_id: 't1', capability: 'echo', input: 'hi' }

      expect((await caller(net, thief.did, thief.signer).call(worker, SUBMIT, body)).code).toBe(
        'did_unresolvable',
      )
      expect(handler).not.toHaveBeenCalled()
    },
  )

  test('a ninth succession in a row, though eight are', async () => {
    await using net = createTestNetwork({ seed: 13 })
    const [node, asker] = [await net.join('node'), await net.join('asker')]
    const dids: string[] = []
    for (let count = 0; count < 9; count++) {
      dids.push(node.did)
      await node.api.keys.rotate({ root: true })
    }

    await expect(asker.api.peers.show({ peer: dids[0] as string })).rejects.toThrow('more than 8 successors')
    expect(await asker.api.peers.show({ peer: dids[1] as string })).toMatchObject({ did: node.did })
  })
})

vectorTest("a saved name follows ANP's own rotation", async () => {
  await using net = createTestNetwork({ seed: 13 })
  const node = await net.join('node')
  const { old: last, new: next } = vector('anp/rotation.json')
  for (const document of [last, next]) host(net, document)
  await node.api.peers.add({ name: 'alice', peer: last.id })
  await expect(node.api.peers.show({ peer: 'alice' })).rejects.toThrow('publishes no address')
  await node.restart()

  expect((await node.api.peers.list({})).items).toMatchObject([{ name: 'alice', did: next.id }])
})

test('a move to a URL that leads nowhere, or to another node, changes nothing', async () => {
  await using net = createTestNetwork({ seed: 13 })
  const { requester, worker } = await pair(net)
  const before = worker.disk.get('identity/current')

  for (const url of ['https://nowhere.test', requester.url]) {
    await expect(worker.api.node.move({ url })).rejects.toThrow('does not lead to this node')
  }
  expect(worker.disk.get('identity/current')).toBe(before)
})

test('a node cannot move to where it is, or back', async () => {
  await using net = createTestNetwork({ seed: 13 })
  const node = await net.join('node')
  await expect(move(node, 'node')).rejects.toThrow('already')
  await move(node, 'new')
  await node.restart()

  await expect(move(node, 'node')).rejects.toMatchObject({ hint: expect.stringContaining('cannot return') })
  expect(node.url).toBe('https://new.test')
})

test('an invented past under a domain gives no standing', async () => {
  await using net = createTestNetwork({ seed: 13 })
  const { worker } = await pair(net, { offer: { allow: ['domain:good.example'] } })
  const [past, thief] = [await party('good'), await party('thief')]
  const url = 'https://thief.example/p.json'
  const last = await amended(past, { deactivated: true, movedTo: thief.did })
  net.intercept({ url }, answerWith(200, {}, JSON.stringify([last])))
  const service = [{ type: 'ANPNodePredecessors', serviceEndpoint: url }]
  host(net, await amended(thief, { alsoKnownAs: [past.did], service }))
  expect(
    (await caller(net, thief.did, thief.signer).call(worker, 'anpnode.describe', {})).code,
  ).toBeUndefined()
  expect(worker.keys('succession/')).toEqual([])
})
