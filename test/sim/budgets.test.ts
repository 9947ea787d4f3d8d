import { expect, test } from 'vitest'
import { digestOf } from '../../did/digest.ts'
import { endOf } from '../../node/ledger/budgets/period.ts'
import { signReceipt } from '../../protocol/receipt.ts'
import { answerWith, createTestNetwork, dropAnswer, type TestNode } from '../support/network.ts'
import { DAY, NEGOTIATE, pair, rewrite, SUBMIT, signerOf, takes } from './support.ts'
import { agentOf } from './trust-support.ts'

const offer = { price: '0.07 USD', concurrency: 100 }
const standing = async (node: TestNode, peer?: string) =>
  (await node.api.budgets.list({ peer })).items.map(({ spent, reserved, left }) =>
    [spent, reserved, left].join(' | '),
  )

test('periods end by the calendar in UTC', () => {
  const ends = (time: string) =>
    (['day', 'week', 'month'] as const).map((per) =>
      new Date(endOf(per, Date.parse(time))).toISOString().slice(0, 13),
    )
  expect(ends('2026-12-27T23:59:59.999Z')).toEqual(['2026-12-28T00', '2026-12-28T00', '2027-01-01T00'])
  expect(ends('2026-12-28T00:00:00Z')).toEqual(['2026-12-29T00', '2027-01-04T00', '2027-01-01T00'])
  expect(ends('2028-02-28T12:00:00Z')).toEqual(['2028-02-29T00', '2028-03-06T00', '2028-03-01T00'])
})

test.each([
  ['one peer', (worker: TestNode) => ({ peer: worker.did })],
  ['all peers', () => ({ peer: 'anyone' })],
  ['each peer', () => ({ peer: 'anyone', each: true })],
])('100 concurrent tasks cannot overspend a budget for %s', async (_name, whose) => {
  await using net = createTestNetwork({ seed: 1 })
  const { requester, worker, handler } = await pair(net, { offer, handler: takes(net, 5000) })
  await requester.api.budgets.set({ ...whose(worker), amount: '1 USD', per: 'day' })
  const send = (at: number) =>
    requester
      .process!.delegate(worker.did, 'echo', at, { detach: true, maxPrice: at % 2 ? '9 USD' : undefined })
      .then(
        () => 'sent',
        ({ code }): string => code,
      )
  const outcomes = await net.clock.run(Promise.all(Array.from({ length: 100 }, (_, at) => send(at))))
  expect(outcomes.sort()).toEqual([...Array(86).fill('budget_exceeded'), ...Array(14).fill('sent')])
  expect(await standing(requester, worker.did)).toEqual(['0.00 USD | 0.98 USD | 0.02 USD'])
  await requester.restart()
  await net.settle()
  expect(handler).toHaveBeenCalledTimes(14)
  expect(await standing(requester, worker.did)).toEqual(['0.98 USD | 0.00 USD | 0.02 USD'])
})

test('tasks that were queued while the worker was down are held to the budget when their terms come', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { requester, worker, handler, delegate } = await pair(net, { offer })
  await requester.api.budgets.set({ peer: worker.did, amount: '0.14 USD' })
  worker.crash()
  const ids = [await delegate(), await delegate(), await delegate(), await delegate()]
  await worker.start()
  await net.settle()
  const ends = await Promise.all(ids.map(async (id) => (await requester.task(id)).error?.code ?? 'completed'))
  expect(ends.sort()).toEqual(['budget_exceeded', 'budget_exceeded', 'completed', 'completed'])
  expect(handler).toHaveBeenCalledTimes(2)
  expect(net.trips({ method: SUBMIT })).toHaveLength(2)
})

test('a price is released on failure, refusal and cancel, and counted once through retries', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const slow = takes(net, 60_000)
  const { requester, worker, delegate, ...rest } = await pair(net, {
    offer,
    handler: (input, context) => (input === 'fail' ? Promise.reject(new Error('no')) : slow(input, context)),
  })
  await requester.api.budgets.set({ peer: worker.did, amount: '0.07 USD' })
  const end = async (id: string) => {
    await net.settle()
    return [(await requester.task(id)).state, ...(await standing(requester))]
  }
  const untouched = '0.00 USD | 0.00 USD | 0.07 USD'
  expect(await end(await delegate('fail'))).toEqual(['failed', untouched])
  const canceled = await delegate()
  await requester.api.tasks.cancel({ id: canceled })
  expect(await end(canceled)).toEqual(['canceled', untouched])
  await rest.offer({ allow: [worker.did] })
  expect(await end(await delegate())).toEqual(['rejected', untouched])
  await rest.offer()
  net.intercept({ method: SUBMIT }, answerWith(503), 2)
  net.intercept({ method: SUBMIT }, dropAnswer, 2)
  expect(await end(await delegate())).toEqual(['completed', '0.07 USD | 0.00 USD | 0.00 USD'])
})

test('the price of an output that breaks its schema is released', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { requester, worker, delegate } = await pair(net, {
    offer: { ...offer, outputSchema: { type: 'string' } },
  })
  await requester.api.budgets.set({ peer: worker.did, amount: '1 USD' })
  const signer = await signerOf(worker)
  const breakSchema = rewrite(async ({ result }) => {
    const subject = { ...result.receipt.credentialSubject, outputDigest: digestOf(7) }
    const receipt = await signReceipt(worker.did, subject, signer, net.clock.now())
    Object.assign(result, { output: 7, receipt })
  })
  net.intercept({ method: SUBMIT }, breakSchema, 1)
  const id = await delegate()
  await net.settle()
  expect((await requester.task(id)).error?.code).toBe('invalid_output')
  expect(await standing(requester)).toEqual(['0.00 USD | 0.00 USD | 1.00 USD'])
})

test('a task that may have run stays counted', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { requester, worker, delegate } = await pair(net, { offer })
  await requester.api.budgets.set({ peer: worker.did, amount: '1 USD' })
  net.intercept({ method: SUBMIT }, dropAnswer, 1)
  net.intercept({ from: worker, method: 'anpnode.task.update' }, answerWith(410))
  net.intercept({ method: SUBMIT }, answerWith(410))
  const id = await delegate()
  await net.settle()
  expect((await requester.task(id)).error?.message).toContain('whether the task ran is not known')
  expect(await standing(requester)).toEqual(['0.07 USD | 0.00 USD | 0.93 USD'])
})

test('a new price under new terms takes the place of the reserved one', async () => {
  await using net = createTestNetwork({ seed: 5 })
  const { requester, worker, delegate, ...rest } = await pair(net, { offer })
  await requester.api.budgets.set({ peer: worker.did, amount: '1 USD' })
  await delegate()
  await net.settle()
  await rest.offer({ price: '0.9 USD' })
  const id = await delegate()
  await net.settle()
  expect(net.trips({ method: NEGOTIATE })).toHaveLength(2)
  expect(await requester.task(id)).toMatchObject({ state: 'completed', price: '0.9 USD' })
  expect(await standing(requester)).toEqual(['0.97 USD | 0.00 USD | 0.03 USD'])
})

test('a new budget counts what was spent before it, every budget must hold, and a new day renews one', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const { requester, worker, delegate } = await pair(net, { offer })
  const { budgets } = requester.api
  await expect(delegate()).rejects.toMatchObject({ code: 'price_exceeded' })
  await delegate('hi', { maxPrice: '1 USD' })
  await net.settle()
  expect(await budgets.set({ peer: worker.url, amount: '0.1 usd', per: 'day' })).toMatchObject({
    left: '0.03 USD',
  })
  await budgets.set({ peer: 'anyone', amount: '5 USD', per: 'day', each: true })
  await budgets.set({ peer: 'anyone', amount: '0.2 USD', per: 'month' })
  await expect(delegate()).rejects.toMatchObject({
    code: 'budget_exceeded',
    message: `echo costs 0.07 USD, and 0.03 USD is left of the budget of 0.1 USD a day for ${worker.did}`,
  })
  requester.skewMs = worker.skewMs = DAY
  await expect(delegate('hi', { maxPrice: '0.01 USD' })).rejects.toMatchObject({ code: 'price_exceeded' })
  await delegate()
  await net.settle()
  await budgets.set({ peer: worker.did, amount: '3 USD', per: 'day' })
  await expect(delegate()).rejects.toThrow('a month for all peers together')
  expect((await budgets.remove({ peer: 'anyone', per: 'month' })).items).toHaveLength(1)
  await delegate()
  await expect(budgets.remove({ peer: 'anyone', currency: 'eur' })).rejects.toMatchObject({
    code: 'not_found',
  })
})

test('the lower of two budgets on one tally bounds concurrent tasks', async () => {
  await using net = createTestNetwork({ seed: 7 })
  const { requester, worker } = await pair(net, { offer })
  await requester.api.budgets.set({ peer: worker.did, amount: '0.14 USD' })
  await requester.api.budgets.set({ peer: 'anyone', amount: '5 USD', each: true })
  const all = Array.from({ length: 5 }, () =>
    requester.process!.delegate(worker.did, 'echo', 1, { detach: true }),
  )
  const sent = (await net.clock.run(Promise.allSettled(all))).filter(({ status }) => status === 'fulfilled')
  expect(sent).toHaveLength(2)
})

test('another currency or a new DID is no way round a budget, and one of 0 allows only what is free', async () => {
  await using net = createTestNetwork({ seed: 8 })
  const { requester, worker, delegate, ...rest } = await pair(net, { offer })
  const { budgets } = requester.api
  await budgets.set({ peer: worker.did, amount: '0.1 EUR' })
  for (const maxPrice of ['1 USD', undefined])
    await expect(delegate('hi', { maxPrice })).rejects.toThrow('no budget for')
  await budgets.set({ peer: worker.did, amount: '0.1 USD' })
  await delegate()
  await net.settle()

  await worker.api.keys.rotate({ root: true })
  await requester.restart()
  await expect(delegate('hi', { maxPrice: '1 USD' })).rejects.toThrow('0.03 USD is left')
  await budgets.set({ peer: worker.did, amount: '0.2 USD' })
  expect((await budgets.list()).items.map(({ peer, left }) => `${peer} ${left}`).sort()).toEqual([
    `${worker.did} 0.10 EUR`,
    `${worker.did} 0.13 USD`,
  ])

  await budgets.set({ peer: 'anyone', amount: '0' })
  await expect(delegate()).rejects.toMatchObject({ code: 'budget_exceeded' })
  await budgets.set({ peer: 'anyone', amount: '1 USD' })
  await delegate()
  await budgets.set({ peer: 'anyone', amount: '0' })
  await rest.offer({ price: '0' })
  await delegate()
})

test('an agent reads the budgets of the peers that it reaches, and changes none', async () => {
  await using net = createTestNetwork({ seed: 9 })
  const { requester, worker } = await pair(net, { offer })
  const other = await net.join('other')
  for (const peer of [worker.did, other.did]) await requester.api.budgets.set({ peer, amount: '1 USD' })
  const agent = await agentOf(net, requester, 'agent', [worker.did])
  expect((await agent.call('budgets.list')).items).toMatchObject([{ peer: worker.did }])
  for (const call of [
    () => agent.call('budgets.list', { peer: other.did }),
    () => agent.call('budgets.set', { peer: worker.did, amount: '9 USD' }),
    () => agent.call('budgets.remove', { peer: worker.did }),
  ])
    await expect(call()).rejects.toMatchObject({ code: 'forbidden' })
})
