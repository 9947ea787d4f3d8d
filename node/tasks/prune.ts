import { isFinal } from '../../protocol/task.ts'
import { pages, sortable } from '../core/store/store.ts'
import { letAllGo } from './files.ts'
import { charge } from './quota.ts'
import { ORDER_PREFIX, PARTS, partKey, type TaskRecord, taskKey } from './record.ts'
import type { Tasks } from './tasks.ts'
import { aliasKey } from './worker/find.ts'

export const idInOrderKey = (key: string): string => key.slice(key.lastIndexOf('/') + 1)

/** Removes the tasks that ended before the cutoff, and then the objects that only they used. */
export async function pruneTasks(tasks: Tasks, cutoffMs: number): Promise<void> {
  const { core, objects } = tasks
  let oldestKeptMs = cutoffMs
  for await (const page of pages(core.store, {
    prefix: ORDER_PREFIX,
    before: ORDER_PREFIX + sortable(cutoffMs),
  })) {
    if (core.jobs.signal.aborted) return
    await core.transact(async (work) => {
      for (const [key] of page) {
        const task = await work.get<TaskRecord>(taskKey(idInOrderKey(key)))
        if (task === undefined) continue
        if (!isFinal(task.state) || (task.timeline.at(-1)?.at ?? 0) >= cutoffMs) {
          oldestKeptMs = Math.min(oldestKeptMs, task.createdAt)
          continue
        }
        work.delete(key)
        work.delete(taskKey(task.id))
        for (const part of PARTS) work.delete(partKey(task.id, part))
        if (task.role === 'requester' && task.key !== undefined) work.delete(task.key)
        if (task.role === 'worker' && task.id !== task.wireId) work.delete(aliasKey(task.peer, task.wireId))
        for (const hook of tasks.onPrune) hook(work, task)
        await letAllGo(tasks, work, task)
        charge(work, task, -task.bytes)
      }
    })
  }
  await objects.prune(oldestKeptMs)
}
