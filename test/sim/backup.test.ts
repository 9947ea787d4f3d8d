import { expect, test } from 'vitest'
import { backUp, restore } from '../support/backup.ts'
import { createTestNetwork, dropAnswer, refuseConnection } from '../support/network.ts'
import { pair, SUBMIT } from './support.ts'

test.each([
  ['both clocks are right', 0, 0],
  ["the requester's clock is ahead", 45_000, 0],
  ['the clock is behind during the restore', 0, -900_000],
])('a task that ran after the backup does not run again, when %s', async (_, aheadMs, restoringMs) => {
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
})
