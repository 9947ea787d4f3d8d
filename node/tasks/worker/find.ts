import { hashText } from '../../../did/digest.ts'
import { Refusal } from '../../../did/refusal.ts'
import type { Core } from '../../core/core.ts'
import type { Work } from '../../core/work.ts'
import { type TaskRecord, taskKey, type WorkerTask } from '../record.ts'

/** Holds the local id of a task whose own was taken or that a restore lost, or `null` for one canceled before its submit came. */
export const aliasKey = (caller: string, wireId: string): string =>
  `task-alias/${hashText(`${caller} ${wireId}`)}`

export interface Found {
  task?: WorkerTask | undefined
  isBarred?: boolean
  /** It was accepted once, and a restore has lost it. */
  isLost?: boolean
  /** The id that the task has here, or would get. */
  id: string
}

/**
 * A task id belongs to its requester. Here a task keeps that id where it is free, so that both operators
 * can speak of it alike, and otherwise gets a suffix that no requester can write.
 */
export async function findTask(
  { lineage, documents }: Core,
  work: Work,
  caller: string,
  wireId: string,
): Promise<Found> {
  const plain = await work.get<TaskRecord>(taskKey(wireId))
  if (plain?.role === 'worker' && plain.bridge === undefined && lineage.same(plain.peer, caller))
    return { task: plain, id: wireId }
  // To call it unknown would have its requester send it again, and it would run twice.
  if (plain?.role === 'worker' && lineage.same(plain.peer, documents.claimOf(caller) ?? '')) {
    const message = `${caller} is not proven to succeed ${plain.peer}, whose address must serve the handover`
    throw new Refusal('did_unresolvable', message)
  }
  // Asked even if the plain id is free: it may have been taken when this task came, and pruned since.
  for (const name of lineage.namesOf(caller)) {
    const alias = await work.get<string | null>(aliasKey(name, wireId))
    if (alias === null) return { isBarred: true, id: wireId }
    if (alias === undefined) continue
    const task = await work.get<WorkerTask>(taskKey(alias))
    return { task, isLost: task === undefined, id: alias }
  }
  return { id: plain === undefined ? wireId : `${wireId}~${hashText(caller).slice(0, 22)}` }
}

/** Nobody can learn of another's task, so this is also the answer for one of those. */
export function noSuchTask(wireId: string): Refusal {
  return new Refusal('not_found', `the worker has no task ${wireId} of yours`)
}
