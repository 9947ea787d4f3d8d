import { expect, test, vi } from 'vitest'
import { EgressPolicy } from '../../node/core/egress/policy.ts'
import { createTestNetwork, dropAnswer, dropRequest, type TestNetwork } from '../support/network.ts'
import { both, CANCEL, MINUTE, pair, rewrite, SUBMIT } from './support.ts'
import {
  agentOf,
  audited,
  carried,
  grant,
  issue,
  MAX_AGE,
  OUTSIDE_DID,
  outcomeOf,
  ruleFor,
  TYPE,
  trio,
} from './trust-support.ts'

const SECRET = 'the merger plans'

/** A pair whose requester may want the issuer's word for the worker. */
async function wary(net: TestNetwork) {
  const issuer = await net.join('issuer')
  const nodes = await pair(net)
  const outcome = outcomeOf(net, nodes)
  const rule = ruleFor(issuer)
  const hasLeft = () => carried(net, {}, SECRET)
  return { issuer, ...nodes, outcome, rule, wish: { require: [rule] }, hasLeft }
}

test('no input leaves until the worker has proven every rule', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { issuer, requester, worker, delegate, outcome, rule, hasLeft } = await wary(net)
  const wish = { require: [rule, ruleFor(issuer, ',cover>=5', 'Insured'), worker.did, 'domain:worker.test'] }
  await outcome()

  await expect(delegate(SECRET, wish)).rejects.toMatchObject({
    code: 'credential_required',
    message: expect.stringContaining(`a credential of type ${TYPE} from ${issuer.did}`),
    hint: expect.stringContaining('Nothing of the input was sent'),
  })
  const first = await grant(issuer, worker)
  await grant(issuer, worker, { type: 'Insured', claims: { cover: 1 } })
  await expect(delegate(SECRET, wish)).rejects.toThrow('Insured with cover>=5')
  const second = await grant(issuer, worker, { type: 'Insured', claims: { cover: 5 } })
  for (const who of [issuer.did, 'domain:issuer.test'])
    expect(await outcome(SECRET, { require: [rule, who] })).toBe('forbidden')
  expect(hasLeft()).toBe(false)

  expect(await outcome(SECRET, wish)).toBe('completed')
  expect(hasLeft()).toBe(true)
  expect(audited(requester, 'task.worker_proven')).toMatchObject([
    { credential: first.id },
    { credential: second.id },
  ])
  expect(audited(requester, 'task.refused').map(({ code }) => code)).toEqual([
    ...both('credential_required'),
    ...both('forbidden'),
  ])
})

test('a credential slipped into the terms on their way proves nothing', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { issuer, worker, outcome, wish, hasLeft } = await wary(net)
  const { credential } = await issue(issuer, worker)
  net.intercept(
    { method: 'anp.negotiate' },
    rewrite((json) => (json.result.x_terms.credentials = [credential])),
  )

  expect(await outcome(SECRET, wish)).toBe('bad_signature')
  expect(hasLeft()).toBe(false)
})

test("cached terms do not outlive the worker's credential, nor hide its next one", async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { issuer, worker, outcome, wish, hasLeft } = await wary(net)
  const { id } = await grant(issuer, worker)
  expect(await outcome('hi', wish)).toBe('completed')
  await issuer.api.credentials.revoke({ id })
  await net.clock.advance(MAX_AGE)

  expect(await outcome(SECRET, wish)).toBe('credential_revoked')
  expect(hasLeft()).toBe(false)
  await grant(issuer, worker)
  expect(await outcome(SECRET, wish)).toBe('completed')
})

test('a task stored while the worker was down is held to its rules after a restart', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { requester, worker, delegate, wish, hasLeft } = await wary(net)
  worker.crash()
  const id = await delegate(SECRET, wish)
  await requester.restart()
  await worker.start()
  await net.settle()

  expect(await requester.task(id)).toMatchObject({
    state: 'rejected',
    error: { code: 'credential_required' },
  })
  expect(hasLeft()).toBe(false)
  expect(audited(requester)).toContainEqual(
    expect.objectContaining({ task: id, code: 'credential_required' }),
  )
})

test("while the worker's status is unknown a task waits, with its input at home", async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { issuer, requester, worker, delegate, states, wish, hasLeft } = await wary(net)
  await grant(issuer, worker)
  issuer.crash()
  const [hasty, patient] = [await delegate(SECRET, { ...wish, deadline: '1m' }), await delegate(SECRET, wish)]
  await net.clock.advance(2 * MINUTE)

  expect(await requester.task(hasty)).toMatchObject({ state: 'expired', error: { code: 'status_unknown' } })
  expect(await requester.task(patient)).toMatchObject({
    state: 'queued',
    waiting: { code: 'status_unknown' },
  })
  expect(hasLeft()).toBe(false)
  await issuer.start()
  await net.settle()
  expect(await states(patient)).toEqual(both('completed'))
})

test.each([
  ['request', dropRequest, 'canceled', 0],
  ['answer', dropAnswer, 'completed', 1],
])(
  'after a lost %s, a worker revoked since gets a cancel and no retry',
  async (_lost, fault, state, runs) => {
    await using net = createTestNetwork({ seed: 5 })
    const { issuer, requester, worker, delegate, handler, wish } = await wary(net)
    const credential = await grant(issuer, worker)
    const lift = net.intercept({ method: SUBMIT }, fault)
    net.intercept({ method: 'anpnode.task.update' }, dropRequest)
    const id = await delegate(SECRET, wish)
    await issuer.api.credentials.revoke({ id: credential.id })
    await net.clock.advance(MAX_AGE)
    lift()
    const submits = net.trips({ method: SUBMIT }).length
    await net.clock.advance(2 * MINUTE)

    expect(net.trips({ method: SUBMIT })).toHaveLength(submits)
    expect(net.trips({ method: CANCEL })).toHaveLength(1)
    expect(await requester.task(id)).toMatchObject({ state })
    expect(handler).toHaveBeenCalledTimes(runs)
  },
)

test('a token with a credential rule reaches those who prove it, and only to delegate', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { issuer, requester, worker, rule, hasLeft } = await wary(net)
  const agent = await agentOf(net, requester, 'agent', [rule])
  const create = (peer: string) =>
    agent.call('tasks.create', { peer, capability: 'echo', input: SECRET, wait: '5s' })

  for (const peer of [worker.did, worker.url])
    await expect(create(peer)).rejects.toMatchObject({ code: 'credential_required' })
  expect(hasLeft()).toBe(false)
  await grant(issuer, worker)
  for (const peer of [worker.did, worker.url])
    expect(await create(peer)).toMatchObject({ state: 'completed' })
  await expect(agent.call('peers.match', { peer: worker.did, need: SECRET })).rejects.toMatchObject({
    code: 'forbidden',
  })
})

test('a token sees the tasks and events that went under its credential rule, and no others', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { issuer, requester, worker, delegate, rule, wish } = await wary(net)
  await grant(issuer, worker)
  const sender = await agentOf(net, requester, 'sender', [rule])
  const alike = await agentOf(net, requester, 'alike', [rule])
  const unlike = await agentOf(net, requester, 'unlike', [ruleFor(issuer, '', 'Other')])
  const { id } = await sender.call('tasks.create', { peer: worker.did, capability: 'echo', input: 1 })
  const operators = await delegate('hi', wish)
  await net.settle()

  for (const [agent, ids] of [
    [sender, [id]],
    [alike, [id]],
    [unlike, []],
  ] as const) {
    expect((await agent.call('tasks.list')).items.map((task: { id: string }) => task.id)).toEqual(ids)
    expect([...new Set(agent.events().map(({ task }) => task))]).toEqual(ids)
    await expect(agent.call('tasks.get', { id: operators })).rejects.toMatchObject({ code: 'not_found' })
  }
})

test("a task that went by a token's plain rule is not shown to tokens that share its credential rule", async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { requester, worker, rule } = await wary(net)
  const wide = await agentOf(net, requester, 'wide', [rule, worker.did])
  const narrow = await agentOf(net, requester, 'narrow', [rule])
  for (const peer of [worker.did, worker.url])
    await wide.call('tasks.create', { peer, capability: 'echo', input: SECRET })
  await net.settle()

  expect((await wide.call('tasks.list')).items).toHaveLength(2)
  expect((await narrow.call('tasks.list')).items).toEqual([])
  expect(narrow.events()).toEqual([])
})

test("an agent's rules make the node dial and trust nothing beyond its token", async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { issuer, requester, worker, rule } = await wary(net)
  await grant(issuer, worker)
  const agent = await agentOf(net, requester, 'agent', [worker.did])
  using trusted = vi.spyOn(EgressPolicy.prototype, 'trust')
  const create = (who: string, by = agent) =>
    by.call('tasks.create', { peer: worker.did, capability: 'echo', input: 1, require: [who], wait: '5s' })

  for (const who of [issuer.url, OUTSIDE_DID, 'domain:issuer.test', ruleFor(issuer.url), rule])
    await expect(create(who)).rejects.toMatchObject({ code: 'forbidden' })
  expect(net.trips({ from: requester })).toEqual([])
  expect(trusted).not.toHaveBeenCalled()

  const named = await agentOf(net, requester, 'named', [worker.did, ruleFor(issuer, '', 'Other')])
  expect(await create(rule, named)).toMatchObject({ state: 'completed' })
  await requester.api.trust.add({ name: 'guild', issuers: [issuer.did] })
  for (const who of [rule, ruleFor('guild')]) expect(await create(who)).toMatchObject({ state: 'completed' })
})

test('a task in doubt ends at its deadline, though the status of its worker cannot be had', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { issuer, requester, worker, delegate, wish } = await wary(net)
  await grant(issuer, worker)
  const lift = net.intercept({ method: SUBMIT }, dropRequest)
  const id = await delegate('hi', { ...wish, deadline: '2m' })
  issuer.crash()
  await net.clock.advance(MAX_AGE)
  lift()
  await net.clock.advance(3 * MINUTE)
  expect((await requester.task(id)).state).toBe('canceled')

  await delegate('hi', wish)
  expect(audited(requester, 'task.refused')).toMatchObject([
    { code: 'status_unknown', refusedBy: 'requester' },
  ])
})

test('which offers a credential opened is audited', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { issuer, requester, worker } = await trio(net)
  const { id } = await grant(issuer, requester)
  await requester.api.peers.match({ peer: worker.did, need: 'echo' })

  const decisions = [{ capability: 'echo', credential: id, issuer: issuer.did }]
  expect(audited(worker, 'offer.shown')).toMatchObject([{ peer: requester.did, decisions }])
})

test('a holder sees what has become of its credential, and does not present it', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { issuer, requester } = await trio(net)
  const { id } = await grant(issuer, requester)
  await issuer.api.credentials.suspend({ id })
  await net.clock.advance(MAX_AGE)

  expect((await requester.api.credentials.list()).items).toMatchObject([{ id, state: 'suspended' }])
  await expect(requester.api.credentials.present({ ids: [id] })).rejects.toMatchObject({
    code: 'credential_revoked',
  })
  await expect(requester.api.credentials.revoke({ id })).rejects.toThrow(issuer.did)
})

test('a set cannot be removed from under a block', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { issuer, worker } = await trio(net)
  await worker.api.trust.add({ name: 'bad', issuers: [issuer.did] })
  await worker.api.blocks.add({ who: ruleFor('bad') })
  await expect(worker.api.trust.remove({ name: 'bad' })).rejects.toMatchObject({ code: 'conflict' })
  await worker.api.blocks.remove({ who: ruleFor('bad') })
  expect(await worker.api.trust.remove({ name: 'bad' })).toEqual({ name: 'bad', issuers: [] })
})
