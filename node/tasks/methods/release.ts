import { isFinal, TASK_PROFILE, TaskIdBody } from '../../../protocol/task.ts'
import { defineMethod } from '../../core/gate/method.ts'
import { letGo } from '../files.ts'
import { taskKey } from '../record.ts'
import type { Tasks } from '../tasks.ts'
import { findTask } from '../worker/find.ts'

/** The requester has the task's files, or no longer wants them. */
export const release = defineMethod({
  name: 'anpnode.task.release',
  profile: TASK_PROFILE,
  input: TaskIdBody,
  changesState: true,
  async handle(call, work, tasks: Tasks) {
    const { caller, input } = call
    call.brief = true
    const { task } = await findTask(tasks.core, work, caller.did, input.task_id)
    if (task?.outputs !== undefined && isFinal(task.state)) {
      await letGo(tasks, work, task.outputs)
      work.put(taskKey(task.id), task)
    }
    return { task_id: input.task_id }
  },
})
