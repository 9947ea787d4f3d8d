// A restored node does not know what it did after its backup, and must do none of that again.
import type { Core } from '../core/core.ts'
import { markAllPruned } from '../core/gate/pruned-nonces.ts'
import { refuseLost } from '../core/gate/results.ts'
import { OPERATION_WATERMARK, raiseWatermark } from '../core/retention.ts'
import { logHeadKey, logPrefix, pages, type Reader } from '../core/store/store.ts'
import {
  aliasKey,
  conclude,
  failure,
  finish,
  readOpen,
  TASK_PREFIX,
  type TaskRecord,
  type Tasks,
} from '../tasks/index.ts'
import { clear } from './content.ts'

// More than any node can have numbered since its last backup.
const EVENT_LEAP = 1e10
/** The keys by which an agent, a requester and an A2A caller name a task. They bear no date, so no watermark covers them. */
const USED_KEYS = ['task-key/', 'task-alias/', 'a2a-message/']
const WHY = 'its node was restored from a backup, and whether it ran after that was made is not known'

/** Refuses all that was first sent before now, unless its result is stored, and hands out no number a second time. */
export async function openEpoch({ core }: Tasks, later: Reader | undefined): Promise<void> {
  const { store, transact } = core
  const head = logHeadKey('events')
  const last = Math.max(Number((await store.get(head)) ?? 0), Number((await later?.get(head)) ?? 0))
  await clear(store, logPrefix('events'))
  if (later !== undefined) {
    await refuseLost(later, store)
    await keepUsedKeys(core, later)
    await keepUsedIds(core, later)
  }
  // An earlier restore, by a clock that was further on, is all that knows of what that one lost.
  const untilMs = Math.max(core.clock.now(), Number((await later?.get(OPERATION_WATERMARK)) ?? 0))
  await transact(async (work) => {
    await raiseWatermark(work, OPERATION_WATERMARK, untilMs)
    await markAllPruned(work, untilMs)
    // With the gap, a reader that resumes is told that it has missed something.
    work.putText(head, String(last + (later === undefined ? EVENT_LEAP : 1)))
    work.delete('directory-feed/id')
    // Its free indexes may have been given out since.
    work.delete('status-open')
  })
}

/** Whoever repeats such a key is then told that its task is lost, and makes no second one. */
async function keepUsedKeys({ transact, settings }: Core, later: Reader): Promise<void> {
  for (const prefix of USED_KEYS) {
    for await (const page of pages(later, { prefix })) {
      await transact(async (work) => {
        for (const [key, use] of page)
          if ((await work.getText(key)) === undefined)
            work.keep(key, JSON.parse(use), settings.limits.retention)
      })
    }
  }
}

/** An operation is known by its sender's DID, so a requester that has taken a new one is told by its task's id. */
async function keepUsedIds({ transact, settings }: Core, later: Reader): Promise<void> {
  for await (const page of pages(later, { prefix: TASK_PREFIX })) {
    await transact(async (work) => {
      for (const [key, text] of page) {
        if ((await work.getText(key)) !== undefined) continue
        const task = JSON.parse(text) as TaskRecord
        // Its own id is free again, and must not lead to the task of whoever takes it. No requester can write this one.
        if (task.role === 'worker' && task.bridge === undefined)
          work.keep(aliasKey(task.peer, task.wireId), `${task.wireId}~lost`, settings.limits.retention)
      }
    })
  }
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
