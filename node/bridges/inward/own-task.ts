import type { Json } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { readJson } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import {
  type Caller,
  type Protocol,
  partKey,
  type TaskRecord,
  takeAnswer,
  toPayload,
  type WorkerTask,
} from '../../tasks/index.ts'
import type { Bridges } from '../bridges.ts'

/** A caller sees only what it sent, by the bridge that it sent it by. Another's task is as one that never was. */
export function isOwn(
  { core }: Bridges,
  task: TaskRecord | undefined,
  { name }: Caller,
  protocol: Protocol,
): task is WorkerTask {
  return task?.role === 'worker' && task.bridge?.protocol === protocol && core.lineage.same(task.peer, name)
}

export async function outputOf({ core }: Bridges, { id }: WorkerTask): Promise<Json> {
  return (await readJson<{ output?: Json }>(core.store, partKey(id, 'result')))?.output ?? null
}

export function checkUnblocked({ tasks }: Bridges, { name }: Caller): void {
  if (tasks.peers.isBlocked(name)) throw new Refusal('forbidden', `the worker no longer admits ${name}`)
}

export function answerTask(
  bridges: Bridges,
  work: Work,
  task: WorkerTask,
  caller: Caller,
  answer: Json,
): void {
  checkUnblocked(bridges, caller)
  if (task.question === undefined)
    throw new Refusal('conflict', `the task is ${task.state}, and waits for no answer`)
  takeAnswer(bridges.tasks, work, task, toPayload(answer, 'answer', bridges.core.settings.limits).value)
}
