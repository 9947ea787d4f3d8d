import { Refusal } from '../../../did/refusal.ts'
import { isFinal, TASK_PROFILE, TaskStatus } from '../../../protocol/task.ts'
import { defineMethod } from '../../core/gate/method.ts'
import { type TaskRecord, taskKey } from '../record.ts'
import { applyStatus } from '../requester/status.ts'
import type { Tasks } from '../tasks.ts'

/** The worker's push. Only the DID that the task was sent to can speak for it. */
export const update = defineMethod({
  name: 'anpnode.task.update',
  profile: TASK_PROFILE,
  input: TaskStatus,
  changesState: true,
  async handle(call, work, tasks: Tasks) {
    const { caller, input } = call
    const task = await work.get<TaskRecord>(taskKey(input.task_id))
    if (task?.role !== 'requester' || !tasks.core.lineage.same(task.peer, caller.did) || !task.sent) {
      throw new Refusal('not_found', `no task ${input.task_id} was sent to ${caller.did}`)
    }
    // Updates are numbered, so a repeat has no effect whether or not its result is still kept.
    call.brief = true
    if (!isFinal(task.state)) await applyStatus(tasks, work, task, input)
    return { task_id: task.id, seq: String(task.seq) }
  },
})
