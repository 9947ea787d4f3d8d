import { expect, test } from 'vitest'
import type { AnpNode } from '../../node/create-node.ts'
import { type Bid, isRelevant, rank } from '../../node/hiring/pick.ts'
import { ATTACHMENT_PROFILE } from '../../protocol/attachment.ts'
import { SECURITY_PROFILE } from '../../protocol/envelope.ts'
import {
  answerWith,
  createTestNetwork,
  delay,
  dropAnswer,
  refuseConnection,
  type TestNode,
} from '../support/network.ts'
import { directoryAt } from './directory-support.ts'
import { askerOf, bazaar, translator } from './hiring-support.ts'
import { expectEvidence } from './keys-support.ts'
import { listingAt } from './listing-support.ts'
import { SPACE, write } from './sharing-support.ts'
import { callerOf, HOUR, MINUTE, NEGOTIATE, SUBMIT, takes, UPDATE } from './support.ts'
import { audited, carried } from './trust-support.ts'

test.each<[string, Partial<Bid>, Partial<Bid>, number?]>([
  ['the cheaper', { price: '0.019 USD' }, {}],
  ['the free', { price: '0', reputation: 0.4 }, { reputation: 0.9 }],
  ['the dearer, if its reputation is worth it', { price: '0.03 USD', reputation: 0.8 }, {}],
  ['the cheaper, if it is not', {}, { price: '0.04 USD', reputation: 0.8 }],
  ['anyone before one of poor repute', { price: '9 USD' }, { price: '0', reputation: 0.25 }],
  ['the one that promises the deadline', { price: '0.04 USD', deadlineMs: MINUTE }, {}, MINUTE],
  ['the cheaper, where no deadline is asked', {}, { price: '0.04 USD', deadlineMs: MINUTE }],
  ['the quicker of equals', { deadlineMs: MINUTE }, {}],
  ['the one with every word', { price: '0.04 USD' }, { missing: ['french'] }],
])('the pick is %s', (_name, better, worse, wantedMs) => {
  const usual = { relevance: 1, missing: [], price: '0.02 USD', deadlineMs: HOUR, reputation: 0.5 }
  const bids = [better, worse].map((one, at) => ({ ...usual, ...one, at }))
  for (const order of [bids, bids.toReversed()])
    expect(rank(order, wantedMs).map(({ at }) => at)).toEqual([0, 1])
})

test('an offer that has few of the words is not trusted with the task', () => {
  const lacking = (count: number) => ({ missing: Array<string>(count).fill('word') })
  expect([2, 3].map((count) => isRelevant(lacking(count), count + 1, count))).toEqual([true, false])
  expect([2, 3].map((words) => isRelevant(lacking(1), words, 0))).toEqual([false, true])
})

test('the best terms get the task, and nobody else sees its input', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { directory, cheap, dear, asker, start, hire, runs } = await bazaar(net)
  const task = await hire({ key: 'order' })
  expect(task).toMatchObject({ peer: cheap.did, price: '0.02 USD', choice: { next: [{ did: dear.did }] } })
  for (const to of [directory, dear]) expect(carried(net, { to }, 'the secret')).toBe(false)

  directory.crash()
  expect(await start({ key: 'order' })).toMatchObject({ id: task.id, output: 'cheap' })
  await expect(start({ key: 'order', query: 'bake' })).rejects.toMatchObject({ code: 'idempotency_conflict' })
  expect(runs()).toEqual([1, 0])
  await directory.start()

  // Terms decide, and not the listing or the terms of the last time.
  net.intercept({ from: cheap, to: directory }, refuseConnection)
  await cheap.change({ price: '0.045 USD', deadline: '1m' })
  await dear.change({ price: '0.02 USD' })
  expect(await hire()).toMatchObject({ output: 'dear' })
  expect(listingAt(directory, cheap).offers[0].price).toBe('0.02 USD')
  expect(await hire({ deadline: '5m' })).toMatchObject({ output: 'cheap' })
  expect((await asker.api.tasks.list({})).items).toHaveLength(3)
})

test('a worker that fails keeps the task, and its record costs it later ones', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { cheap, hire, runs } = await bazaar(net)
  cheap.handler.mockRejectedValue(new Error('no'))
  for (let at = 0; at < 2; at++) expect(await hire()).toMatchObject({ peer: cheap.did, state: 'failed' })
  expect(runs()).toEqual([2, 0])
  expect(await hire()).toMatchObject({
    output: 'dear',
    choice: { why: expect.stringMatching(/reputation:/) },
  })
})

test('those that give no terms are passed over, in rounds, and if none does no task is made', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const directory = await directoryAt(net, 'directory')
  const slow = await translator(net, 'slow', [directory])
  await translator(net, 'picky', [directory], { inputSchema: { type: 'number' } })
  for (let at = 0; at < 3; at++) await translator(net, `closed${at}`, [directory], { allow: [] })
  await translator(net, 'open', [directory], { price: '1 USD' })
  const asker = await askerOf(net, [directory])
  net.intercept({ to: slow, method: NEGOTIATE }, delay(HOUR))
  const order = { query: 'translate', input: 'hi', wait: '30s' }
  await expect(asker.api.tasks.hire(order)).rejects.toMatchObject({ code: 'price_exceeded' })
  expect(asker.keys('task/')).toEqual([])
  const { output, choice } = await asker.api.tasks.hire({ ...order, maxPrice: '1 USD' })
  expect(output).toBe('open')
  expect(choice?.passedOver.map(({ code }) => code).sort()).toEqual([
    ...Array(3).fill('forbidden'),
    'invalid_input',
    'unreachable',
  ])
})

test.each(['cannot be dialled', 'refuses'])('a worker that %s gives way to the next', async (how) => {
  await using net = createTestNetwork({ seed: 4 })
  const { cheap, dear, asker, hire, runs } = await bazaar(net)
  await write(asker, 'memory/glossary', 'Words')
  await asker.api.budgets.set({ peer: 'anyone', amount: '0.05 USD', per: 'day' })
  net.intercept({ to: cheap, method: SUBMIT }, async (pass, trip, clock) => {
    if (how !== 'refuses') return refuseConnection(pass, trip, clock)
    await cheap.process?.api.offers.remove({ name: 'translate' })
    return pass()
  })
  const live = async () =>
    (await asker.api.grants.list({})).items.flatMap(({ state, audience }) =>
      state === 'active' ? [audience] : [],
    )
  dear.handler.mockImplementation(takes(net, MINUTE))
  const { id } = await asker.api.tasks.hire({ query: 'translate', input: 'hi', share: [SPACE], wait: '10s' })
  expect(await live()).toEqual([dear.did])
  await net.settle()
  expect(await asker.task(id)).toMatchObject({
    peer: dear.did,
    output: 'hi',
    price: '0.04 USD',
    choice: { next: [], passedOver: [{ did: cheap.did }] },
  })
  expect(runs()).toEqual([0, 1])
  await expectEvidence(id, [asker, dear])
  expect(audited(asker, 'task.passed_over')).toMatchObject([{ task: id, peer: cheap.did, next: dear.did }])
  expect((await asker.api.budgets.list({})).items).toMatchObject([{ left: '0.01 USD' }])
  await expect(hire()).rejects.toThrow(/0.01 USD is left/)
})

test.each([
  ['a lost answer', dropAnswer],
  ["a proxy's error", (pass, trip, clock) => pass().then(() => answerWith(502)(pass, trip, clock))],
] satisfies [string, typeof dropAnswer][])(
  '%s is no refusal, nor is the silence after it',
  async (_name, fault) => {
    await using net = createTestNetwork({ seed: 5 })
    const { cheap, dear, asker, start, runs } = await bazaar(net)
    net.intercept({ to: cheap, method: SUBMIT }, fault, 1)
    const mends = [
      { to: cheap, method: SUBMIT },
      { from: cheap, method: UPDATE },
    ].map((match) => net.intercept(match, refuseConnection))
    const { id } = await start()
    await net.clock.advance(MINUTE)
    await asker.restart()
    await net.clock.advance(MINUTE)
    expect(await asker.task(id)).toMatchObject({ state: 'queued', peer: cheap.did })
    for (const mend of mends) mend()
    await net.settle()
    expect(await asker.task(id)).toMatchObject({ output: 'cheap' })
    expect(runs()).toEqual([1, 0])
    expect(net.trips({ to: dear, method: SUBMIT })).toEqual([])
  },
)

test('wherever the requester crashes, the task runs once and is paid for once', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const { cheap, asker, start, runs } = await bazaar(net)
  await asker.api.budgets.set({ peer: 'anyone', amount: '10 USD', per: 'month' })
  const outputs: unknown[] = []
  for (let afterMs = 0; afterMs < 24; afterMs += 2) {
    const mend = net.intercept({ to: cheap, method: SUBMIT }, refuseConnection)
    const { id } = await start({ maxPrice: undefined })
    await net.clock.advance(afterMs)
    asker.crash()
    mend()
    await asker.start()
    await net.settle()
    outputs.push((await asker.task(id)).output)
  }
  const [byCheap = 0, byDear = 0] = ['cheap', 'dear'].map(
    (name) => outputs.filter((one) => one === name).length,
  )
  expect(Math.min(byCheap, byDear), 'crashes fell before and after the change').toBeGreaterThan(0)
  expect(runs()).toEqual([byCheap, byDear])
  expect(byCheap + byDear).toBe(12)
  expect((await asker.api.budgets.list({})).items).toMatchObject([
    { spent: `0.${byCheap * 2 + byDear * 4} USD`, reserved: '0.00 USD' },
  ])
})

test("hires at the same time cannot overspend, and go on to the next when one worker's budget is used up", async () => {
  await using net = createTestNetwork({ seed: 7 })
  const { asker, runs } = await bazaar(net)
  await asker.api.budgets.set({ peer: 'anyone', each: true, amount: '0.08 USD', per: 'day' })
  const send = (at: number) => asker.process?.hire('translate', at, { detach: true, maxPrice: '9 USD' })
  await net.clock.run(Promise.allSettled(Array.from({ length: 10 }, async (_, at) => send(at))))
  await net.settle()
  expect(runs()).toEqual([4, 2])
})

test('files go on to the next worker, and the one passed over can no longer fetch them', async () => {
  await using net = createTestNetwork({ seed: 8 })
  const { cheap, dear, asker } = await bazaar(net)
  net.intercept({ to: cheap, method: SUBMIT }, refuseConnection)
  dear.handler.mockImplementation(async (_input, task) => {
    await takes(net, MINUTE)('', task)
    return String(await task.files[0]?.bytes())
  })
  const files = [{ name: 'a.txt', bytes: Buffer.from('abc') }]
  const options = { files, maxPrice: '1 USD', detach: true }
  const { id } = await net.clock.run((asker.process as AnpNode).hire('translate', '', options))
  await net.clock.until(() => net.trips({ to: dear, method: SUBMIT }).length > 0)
  const [manifest] = JSON.parse(net.trips({ to: cheap, method: SUBMIT })[0]?.body as string).params.body
    .attachments
  const ask = async (worker: TestNode) => {
    const body = {
      attachment_id: manifest.attachment_id,
      object_uri: manifest.access_info.object_uri,
      requester_did: worker.did,
      message_target_did: worker.did,
      message_security_profile: SECURITY_PROFILE,
      message_id: id,
    }
    const meta = { profile: ATTACHMENT_PROFILE, target: { kind: 'service', did: asker.did } }
    return (await callerOf(net, worker)).call(asker, 'attachment.get_download_ticket', body, meta)
  }
  expect((await ask(dear)).error).toBeUndefined()
  expect((await ask(cheap)).error.message).toMatch(/no such file was sent/)
  await net.settle()
  expect(await asker.task(id)).toMatchObject({ output: 'abc' })
})
