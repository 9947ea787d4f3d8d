import { hashText } from '../../../did/digest.ts'
import { Refusal } from '../../../did/refusal.ts'
import type { Work } from '../../core/work.ts'
import { type TaskRecord, taskKey, type WorkerTask } from '../record.ts'

/** Marks a task id that was canceled before its submit came. */
export const barKey = (caller: string, wireId: string): string =>
  `task-bar/${hashText(`${caller} ${wireId}`)}`

/**
 * A task id belongs to its requester. Here a task keeps that id where it is free, so that both operators
 * can speak of it alike, and otherwise gets a suffix that no requester can write.
 */
export async function findTask(
  work: Work,
  caller: string,
  wireId: string,
): Promise<{ task?: WorkerTask; id: string }> {
  const plain = await work.get<TaskRecord>(taskKey(wireId))
  if (plain?.role === 'worker' && plain.peer === caller) return { task: plain, id: wireId }
  // The plain id may have been taken when this task came, and pruned since.
  const id = `${wireId}~${hashText(caller).slice(0, 22)}`
  const task = await work.get<WorkerTask>(taskKey(id))
  return { task, id: task === undefined && plain === undefined ? wireId : id }
}

/** The caller's own task. Nobody can learn of another's. */
export async function requireTask(work: Work, caller: string, wireId: string): Promise<WorkerTask> {
  const { task } = await findTask(work, caller, wireId)
  if (task === undefined) throw new Refusal('not_found', `the worker has no task ${wireId} of yours`)
  return task
}
