import { getEventListeners } from 'node:events'
import { expect, test } from 'vitest'
import { Jobs } from '../../node/core/jobs.ts'
import { createLog } from '../../node/core/log.ts'
import { sleep, systemClock } from '../../node/core/world.ts'

test("a stoppable call ends with its caller or the node, and leaves nothing on the node's signal", async () => {
  const jobs = new Jobs(
    systemClock,
    createLog({ level: 'error' } as never, systemClock, () => {}),
  )
  const wait = (signal: AbortSignal) => sleep(systemClock, 3_600_000, signal)
  const caller = new AbortController()
  const [first, second] = [jobs.stoppable(caller.signal, wait), jobs.stoppable(undefined, wait)]
  caller.abort()
  await first
  expect(getEventListeners(jobs.signal, 'abort')).toHaveLength(1)
  await Promise.all([jobs.stop(), second, jobs.stoppable(undefined, wait)])
  expect(getEventListeners(jobs.signal, 'abort')).toEqual([])
})
