// A restored node does not know what it did after its backup, and must do none of that again.
import { markAllPruned } from '../core/gate/pruned-nonces.ts'
import { refuseLost } from '../core/gate/results.ts'
import { OPERATION_WATERMARK, raiseWatermark } from '../core/retention.ts'
import { logHeadKey, logPrefix, type Reader } from '../core/store/store.ts'
import { conclude, failure, finish, readOpen, type Tasks } from '../tasks/index.ts'
import { clear } from './content.ts'

// More than any node can have numbered since its last backup.
const EVENT_LEAP = 1e10
const WHY = 'its node was restored from a backup, and whether it ran after that was made is not known'

/** Refuses all that was first sent before now, unless its result is stored, and hands out no number a second time. */
export async function openEpoch({ core }: Tasks, later: Reader | undefined): Promise<void> {
  const { store, transact } = core
  const head = logHeadKey('events')
  const last = Math.max(Number((await store.get(head)) ?? 0), Number((await later?.get(head)) ?? 0))
  await clear(store, logPrefix('events'))
  if (later !== undefined) await refuseLost(later, store)
  await transact(async (work) => {
    await raiseWatermark(work, OPERATION_WATERMARK, work.now)
    await markAllPruned(work)
    // With the gap, a reader that resumes is told that it has missed something.
    work.putText(head, String(last + (later === undefined ? EVENT_LEAP : 1)))
    work.delete('directory-feed/id')
    // Its free indexes may have been given out since.
    work.delete('status-open')
  })
}

/** Fails the tasks that may have run, or been sent, since. One that was sent already is still its worker's to settle. */
export async function interruptTasks(tasks: Tasks): Promise<number> {
  let count = 0
  for (const { id } of tasks.open.all()) {
    count += await tasks.core.transact(async (work) => {
      const task = await readOpen(work, id)
      if (task === undefined || (task.role === 'requester' && task.sent)) return 0
      if (task.role === 'worker') await finish(tasks, work, task, failure('interrupted', WHY))
      else await conclude(tasks, work, task, 'failed', { code: 'interrupted', message: WHY })
      return 1
    })
  }
  return count
}
