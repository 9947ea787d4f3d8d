import { expect, test } from 'vitest'
import { backUp, restore } from '../support/backup.ts'
import { createTestNetwork, dropAnswer, refuseConnection } from '../support/network.ts'
import { a2aCaller, doorOf, saying } from './bridge-support.ts'
import { GET, HOUR, keyCaller, MINUTE, pair, SUBMIT, submission } from './support.ts'

test.each([
  ['both clocks are right', 0, 0, false],
  ["the requester's clock is ahead", 45_000, 0, false],
  ['the clock is behind during the restore', 0, -900_000, false],
  ['such a restore follows one on a new disk', 0, -900_000, true],
])(
  'a task that ran after the backup does not run again, when %s',
  async (_, aheadMs, restoringMs, wasDiskLost) => {
    await using net = createTestNetwork({ seed: 1 })
    const { requester, worker, handler, delegate } = await pair(net)
    const backup = await net.clock.run(backUp(worker.process!))
    requester.skewMs = aheadMs
    net.intercept({ method: SUBMIT }, dropAnswer, 1)
    const mend = net.intercept({ method: SUBMIT }, refuseConnection)
    net.intercept({ from: worker, to: requester, method: 'anpnode.task.update' }, refuseConnection)
    const id = await delegate()
    await net.clock.advance(2000)
    expect(handler).toHaveBeenCalledOnce()

    worker.crash()
    if (wasDiskLost) await restore(net, worker, backup, true)
    worker.skewMs = restoringMs
    // The second must pass on what the first learned.
    for (const _twice of [1, 2]) await restore(net, worker, backup)
    worker.skewMs = 0
    await worker.start()
    mend()
    await net.settle()
    expect(await requester.task(id)).toMatchObject({ state: 'failed', error: { code: 'stale' } })
    expect(handler).toHaveBeenCalledOnce()

    const next = await delegate()
    await net.settle()
    expect((await requester.task(next)).state).toBe('completed')
  },
)

test('nor does it when its requester, whose clock is ahead, has since taken a new root', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { requester, worker, handler, delegate } = await pair(net)
  const backup = await net.clock.run(backUp(worker.process!))
  requester.skewMs = 45_000
  net.intercept({ method: SUBMIT }, dropAnswer, 1)
  const mend = net.intercept({ method: SUBMIT }, refuseConnection)
  net.intercept({ from: worker, to: requester, method: 'anpnode.task.update' }, refuseConnection)
  const id = await delegate()
  await net.clock.advance(2000)
  worker.crash()
  for (const _twice of [1, 2]) await restore(net, worker, backup)
  await worker.start()
  await requester.api.keys.rotate({ root: true })
  mend()
  await net.settle()
  expect(await requester.task(id)).toMatchObject({ state: 'failed', error: { code: 'stale' } })
  expect(handler).toHaveBeenCalledOnce()
})

test("the id of a lost task leads its requester to no other's task", async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { worker } = await pair(net, { offer: { allow: ['anyone'] } })
  const [first, second] = [keyCaller(net), keyCaller(net)]
  const backup = await net.clock.run(backUp(worker.process!))
  await first.call(worker, SUBMIT, submission('t1'))
  worker.crash()
  await restore(net, worker, backup)
  await worker.start()
  await net.clock.advance(2000)
  await second.call(worker, SUBMIT, submission('t1', { input: 'private' }))
  await net.settle()
  const read = async ({ call }: typeof first) => JSON.stringify(await call(worker, GET, { task_id: 't1' }))
  expect([await read(first), await read(second)].map((text) => text.includes('private'))).toEqual([
    false,
    true,
  ])
})

test('an A2A message that made a task after the backup makes no second one', async () => {
  await using net = createTestNetwork({ seed: 2 })
  const { worker, handler } = await pair(net, {
    worker: { bridges: { a2a: true } },
    offer: { allow: ['anyone'] },
  })
  const backup = await net.clock.run(backUp(worker.process!))
  const [send, message] = [a2aCaller(doorOf(net, worker)), saying('hi')]
  await send('SendMessage', { message })
  worker.crash()
  await restore(net, worker, backup)
  await worker.start()
  expect((await send('SendMessage', { message })).error?.message).toContain('lost when its node was restored')
  expect(handler).toHaveBeenCalledOnce()
})

test('a key that made a task after the backup makes no second one, for as long as tasks are kept', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { requester, handler, delegate } = await pair(net, { requester: { limits: { retention: '1h' } } })
  const kept = await delegate('hi', { key: 'before' })
  await net.settle()
  const backup = await net.clock.run(backUp(requester.process!))
  const lost = await delegate('hi', { key: 'after' })
  await net.settle()
  requester.crash()
  await restore(net, requester, backup)
  await requester.start()
  expect(await delegate('hi', { key: 'before' })).toBe(kept)
  await expect(delegate('hi', { key: 'after' })).rejects.toMatchObject({
    code: 'stale',
    message: expect.stringContaining(lost),
  })
  expect(handler).toHaveBeenCalledTimes(2)
  await net.clock.advance(HOUR + 2 * MINUTE)
  expect(requester.keys('task-key/')).toEqual([])
})
