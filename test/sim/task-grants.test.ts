import { expect, test, vi } from 'vitest'
import type { DelegateOptions } from '../../client/delegate.ts'
import { digestOf } from '../../did/digest.ts'
import type { AnpNode } from '../../node/create-node.ts'
import type { Run } from '../../node/tasks/handlers/handler.ts'
import { signReceipt } from '../../protocol/receipt.ts'
import { createTestNetwork, refuseConnection, type TestNetwork } from '../support/network.ts'
import { agent, bearer, byHand, expectSound, GATE, grantAt, lineageOf, refusalOf } from './grants-support.ts'
import { expectEvidence } from './keys-support.ts'
import { SPACE, wire, write } from './sharing-support.ts'
import { codeOf, keysOf } from './spaces-support.ts'
import {
  CANCEL,
  callerOf,
  keyCaller,
  MINUTE,
  pair,
  rewrite,
  SUBMIT,
  signerOf,
  submission,
} from './support.ts'
import { audited, grant, MAX_AGE, ruleFor } from './trust-support.ts'

const runs = vi.hoisted(() => new Map<string, Run>())
// An agent that takes each task and answers later, so that a test can act with the attempt's token.
vi.mock('../../node/tasks/handlers/webhook.ts', () => ({
  createWebhookSecret: () => 'secret',
  async runWebhook(_target: unknown, run: Run) {
    runs.set(run.assignment.id, run)
    return { kind: 'handed_over' }
  },
}))

const OTHER = 'projects/ab'
const WRITING = { share: [{ space: SPACE, actions: ['read' as const, 'write' as const] }] }

async function hiring(net: TestNetwork) {
  runs.clear()
  const parties = await pair(net)
  const { requester, worker } = parties
  await write(requester, GATE, 'Deliveries go to gate four')
  await write(requester, 'memory/other', 'Another gate', { space: OTHER })
  const handler = { type: 'webhook' as const, url: 'http://localhost:1/' }
  await worker.api.offers.add({ name: 'job', handler, allow: [requester.did] })
  const from = requester.did
  /** A task that is being worked on, and the local API as its handler has it. */
  const start = async (terms: DelegateOptions = { share: [SPACE] }) => {
    const { id } = await requester.delegate(worker.did, 'job', 'hi', terms)
    await net.clock.until(() => runs.has(id))
    const { assignment, token } = runs.get(id) as Run
    const call = await bearer(net, worker, token)
    return {
      id,
      call,
      grant: assignment.grants?.[0]?.id as string,
      read: () => codeOf(call('state.get', { from, key: GATE })),
      put: () => codeOf(call('state.put', { to: from, key: 'memory/result', body: 'Done' })),
      end: (how = 'complete') =>
        call(`work.${how}`, { lease: assignment.lease, ...(how === 'complete' && { output: 'done' }) }),
    }
  }
  const given = async () => (await lineageOf(requester)).filter((one) => one === 'grant').length
  return { ...parties, from, start, given, hand: await byHand(net, worker, requester) }
}

test('a handler reads and writes through its own node, and receipt and evidence name the grant', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { requester, worker, from, start } = await hiring(net)
  const { id, grant, call, put, end } = await start(WRITING)
  expect((await call('memory.search', { from, query: 'gate' })).items).toMatchObject([
    { key: GATE, trust: 'peer' },
  ])
  expect(await put()).toBe('commit')
  await end()
  await net.clock.advance(1000)

  for (const node of [requester, worker]) {
    const task = await node.task(id)
    expect(task).toMatchObject({ state: 'completed', grants: [{ id: grant, space: SPACE }] })
    expect(task.receipt?.credentialSubject).toMatchObject({ grants: [grant] })
    expect(await node.api.grants.show({ id: grant })).toMatchObject({ state: 'revoked', task: id })
  }
  expect(audited(requester, 'memory.read')).toMatchObject([{ grant, task: id, records: [{ key: GATE }] }])
  await expectEvidence(id, [requester, worker])
  await expectSound(requester)
})

test("an attempt's token has its own task's grants and nothing else", async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { requester, worker, from, start } = await hiring(net)
  await write(worker, GATE, "The worker's own")
  await worker.api.peers.add({ name: 'requester', peer: from })
  await requester.api.memory.share({ space: OTHER, peer: worker.did })
  await start({ share: [OTHER] })
  const [{ call, grant }, bare] = [await start(), await start({})]
  expect(keysOf(await call('memory.search', { from, query: 'gate' }))).toEqual([GATE])
  await net.clock.advance(1000)
  const trips = net.trips({ from: worker }).length
  const tries: [string, object][] = [
    ['memory.list', { from, space: OTHER }],
    ['memory.list', { space: SPACE }],
    ['memory.list', { from: 'https://elsewhere.test' }],
    ['state.put', { space: SPACE, key: 'memory/x', body: 'x' }],
    ['state.put', { to: from, key: 'memory/x', body: 'x' }],
    ['memory.share', { space: SPACE, peer: from }],
    ['memory.request', { space: OTHER, peer: from, purpose: 'x' }],
    ['grants.delegate', { id: grant, peer: from }],
  ]
  for (const [operation, input] of tries)
    expect(await codeOf(call(operation, input)), operation).toBe('forbidden')

  expect(await bare.read()).toBe('forbidden')
  expect(net.trips({ from: worker })).toHaveLength(trips)
})

test("an agent's token has the grants of the tasks that it claimed, and of no others", async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { requester, worker, from, start } = await hiring(net)
  await worker.api.offers.add({ name: 'pulled', handler: { type: 'pull' }, allow: [from] })
  const peers = [keyCaller(net).did]
  const [claimer, other] = [
    await agent(net, worker, { peers }),
    await agent(net, worker, { name: 'other', peers }),
  ]
  const reads = async (space: string, key: string) => [
    await codeOf(claimer('state.get', { from, space, key })),
    await codeOf(other('state.get', { from, space, key })),
  ]
  await start({ share: [OTHER] })
  await requester.delegate(worker.did, 'pulled', 'hi', { share: [SPACE] })
  await net.clock.advance(1000)
  expect(await reads(SPACE, GATE)).toEqual(['forbidden', 'forbidden'])

  await claimer('work.claim', {})
  expect(await reads(SPACE, GATE)).toEqual(['ok', 'forbidden'])
  expect(await reads(OTHER, 'memory/other')).toEqual(['forbidden', 'forbidden'])
})

test('a token whose claim has lapsed loses the grants to the next that claims', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { requester, worker, from } = await hiring(net)
  await worker.api.offers.add({ name: 'pulled', handler: { type: 'pull' }, allow: [from], attempts: 2 })
  const peers = [keyCaller(net).did]
  const [first, next] = [
    await agent(net, worker, { peers }),
    await agent(net, worker, { name: 'next', peers }),
  ]
  const reads = async () => [
    await codeOf(first('state.get', { from, key: GATE })),
    await codeOf(next('state.get', { from, key: GATE })),
  ]
  await requester.delegate(worker.did, 'pulled', 'hi', { share: [SPACE] })
  await net.clock.advance(1000)
  await first('work.claim', {})
  await net.clock.advance(3 * MINUTE)
  expect(await reads()).toEqual(['forbidden', 'forbidden'])

  const [{ lease }] = (await next('work.claim', {})).items
  expect(await reads()).toEqual(['forbidden', 'ok'])
  await next('work.complete', { lease, output: 'done' })
  await net.settle()
  expect(await reads()).toEqual(['forbidden', 'grant_revoked'])
})

test.each(['complete', 'fail', 'cancel', 'deadline'])(
  'after a task ends by %s, its grant is refused',
  async (how) => {
    await using net = createTestNetwork({ seed: 3 })
    const { requester, worker, from, start, hand } = await hiring(net)
    const { id, grant, read, put, end } = await start({ ...WRITING, deadline: '20s' })
    const puller = await agent(net, worker, { peers: [from] })
    expect([await hand.read(grant), await codeOf(puller('state.get', { from, key: GATE }))]).toEqual([
      'ok',
      'ok',
    ])
    if (how === 'cancel') await requester.api.tasks.cancel({ id })
    else if (how !== 'deadline') await end(how)
    await net.settle()
    const ended = expect.stringMatching(how === 'deadline' ? /^grant_(revoked|expired)$/ : /^grant_revoked$/)

    expect([await read(), await put()]).toEqual([ended, ended])
    expect(net.trips({ method: wire('propose') })).toEqual([])
    expect(await codeOf(puller('state.put', { to: from, key: 'memory/x', body: 'x' }))).toEqual(ended)
    expect([await hand.read(grant), (await hand.put(grant, 'memory/x')).verdict]).toEqual([ended, ended])
  },
)

test('a cancel ends the grant at once, though the worker never hears of it', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { requester, start, hand } = await hiring(net)
  const { id, grant, read } = await start()
  net.intercept({ method: CANCEL }, refuseConnection)
  await requester.api.tasks.cancel({ id })
  await requester.restart()

  expect([await hand.read(grant), await read()]).toEqual(['grant_revoked', 'grant_revoked'])
  await net.clock.advance(1000)
  expect((await lineageOf(requester)).at(-1)).toBe('revoke')
})

test('a grant that commits just after its task is canceled is of no use', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { requester, worker, hand } = await hiring(net)
  const { api } = requester.process as AnpNode
  const made = api.tasks.create({ peer: worker.did, capability: 'job', input: 'hi', share: [SPACE] })
  requester.store.watch('task-open/', (key, text) => {
    if (text !== undefined) void api.tasks.cancel({ id: key.slice('task-open/'.length) })
  })
  await net.clock.run(made)
  await net.clock.advance(1000)
  const { items } = await requester.api.grants.list({ all: true })

  expect([items.length, await hand.read(items[0]?.id as string)]).toEqual([1, 'grant_revoked'])
  await net.clock.advance(MINUTE)
  expect((await lineageOf(requester)).slice(-2)).toEqual(['grant', 'revoke'])
})

test("a handler's write that outlives its task does not go under another grant", async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { requester, worker, start } = await hiring(net)
  await requester.api.memory.share({ space: SPACE, peer: worker.did, actions: ['write'] })
  const { put, end } = await start(WRITING)
  const lift = net.intercept({ method: wire('propose') }, refuseConnection)
  expect(await put()).toBe('unreachable')
  await end()
  await net.clock.advance(MINUTE)
  lift()
  await net.settle()

  expect((await worker.api.state.outcome({ number: 1 })).code).toBe('grant_revoked')
})

test("the operator can revoke a task's grant while the task goes on", async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { requester, start } = await hiring(net)
  const { id, grant, read, end } = await start()
  await requester.api.grants.revoke({ id: grant })
  expect(await read()).toBe('grant_revoked')
  await end()
  await net.settle()

  expect((await requester.task(id)).state).toBe('completed')
})

test('a link must keep the task, and ends with it', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const { requester, start, hand } = await hiring(net)
  const { grant, end } = await start({ share: [{ space: SPACE, actions: ['read', 'delegate'] }] })
  const below = await byHand(net, keyCaller(net), requester)
  expect((await hand.link(grant, below.did, { task: undefined })).message).toContain('must keep the task')
  const link = await hand.link(grant, below.did)
  expect(await below.read(link.id)).toBe('ok')
  await end()
  await net.settle()

  expect(await below.read(link.id)).toBe('grant_revoked')
})

test('what a task requires of its worker is required at each read', async () => {
  await using net = createTestNetwork({ seed: 7 })
  const { worker, start } = await hiring(net)
  const issuer = await net.join('issuer')
  const issued = await grant(issuer, worker)
  const { call, read } = await start({ share: [SPACE], require: [ruleFor(issuer)] })
  const { lease } = [...runs.values()][0]?.assignment ?? {}
  expect(await read()).toBe('ok')
  await issuer.api.credentials.revoke({ id: issued.id as string })
  for (const _third of [1, 2, 3]) {
    await call('work.heartbeat', { lease })
    await net.clock.advance(MAX_AGE / 3)
  }

  expect(await read()).toBe('credential_revoked')
})

test.each([
  ['no grant', []],
  ['another grant', [digestOf('other')]],
])('a receipt that names %s is refused', async (_name, grants) => {
  await using net = createTestNetwork({ seed: 8 })
  const { requester, worker, delegate } = await hiring(net)
  const signer = await signerOf(worker)
  const lie = rewrite(async ({ result }) => {
    const claims = { ...result.receipt.credentialSubject, grants }
    result.receipt = await signReceipt(worker.did, claims, signer, net.clock.now())
  })
  net.intercept({ method: SUBMIT }, lie)
  const id = await delegate('hi', { share: [SPACE] })
  await net.settle()

  expect(await requester.task(id)).toMatchObject({ state: 'failed', error: { code: 'bad_signature' } })
})

test('a crash between the grant and the submit makes no second grant', async () => {
  await using net = createTestNetwork({ seed: 9 })
  const { requester, handler, delegate, given } = await hiring(net)
  const id = await delegate('hi', { share: [SPACE] })
  await net.clock.until(() => requester.keys('grant/').length > 0)
  expect(JSON.parse(requester.disk.get(`task/${id}`) as string).grants).toBeUndefined()
  await requester.restart()
  await net.settle()

  expect([(await requester.task(id)).state, await given()]).toEqual(['completed', 1])
  expect(handler.mock.calls[0]?.[1].grants).toMatchObject([{ space: SPACE, actions: ['read'] }])
})

test('a key repeats a task with its grant, and is refused for another share', async () => {
  await using net = createTestNetwork({ seed: 10 })
  const { delegate, given } = await hiring(net)
  const id = await delegate('hi', { share: [SPACE], key: 'k' })
  await net.settle()

  expect([await delegate('hi', { share: [SPACE], key: 'k' }), await given()]).toEqual([id, 1])
  for (const terms of [{}, { share: [OTHER] }, WRITING])
    expect(await codeOf(delegate('hi', { ...terms, key: 'k' }))).toBe('idempotency_conflict')
})

test('nothing is granted for a space that is missing, or by a token that is revoked while its task waits', async () => {
  await using net = createTestNetwork({ seed: 11 })
  const { requester, worker, delegate, given } = await hiring(net)
  expect(await refusalOf(delegate('hi', { share: ['projects/z'] }))).toMatch(/^not_found/)
  const call = await agent(net, requester, { peers: [worker.did], spaces: [SPACE], mayShare: true })
  worker.crash()
  const { id } = await call('tasks.create', {
    peer: worker.did,
    capability: 'echo',
    input: 1,
    share: [SPACE],
  })
  await requester.api.tokens.revoke({ name: 'agent' })
  await worker.start()
  await net.settle(10 * MINUTE)

  expect([(await requester.task(id)).error?.code, await given()]).toEqual(['unauthorized', 0])
})

test("a worker takes only a task's own grants, on its requester's own spaces", async () => {
  await using net = createTestNetwork({ seed: 12 })
  const { requester, worker, start } = await hiring(net)
  const model = { ...grantAt(requester, (await start()).grant), task: 't1' }
  const { call } = await callerOf(net, requester)
  const submit = async (changes: object) =>
    (await call(worker, SUBMIT, submission('t1', { grants: [{ ...model, ...changes }] as never }))).code
  const { did } = keyCaller(net)

  for (const changes of [{ task: 't2' }, { owner: did }, { owner: did, issuer: did }])
    expect(await submit(changes)).toBe('invalid_input')
  expect(await submit({ audience: did })).toBe('wrong_recipient')
  expect(await submit({})).toBeUndefined()
})
