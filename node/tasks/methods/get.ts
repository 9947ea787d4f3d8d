import { TASK_PROFILE, TaskIdBody } from '../../../protocol/task.ts'
import { defineMethod } from '../../core/gate/method.ts'
import type { Tasks } from '../tasks.ts'
import { findTask, noSuchTask } from '../worker/find.ts'
import { answerWithStatus } from './submit.ts'

/** No rule is asked: a task's requester may always ask after it. */
export const get = defineMethod({
  name: 'anpnode.task.get',
  profile: TASK_PROFILE,
  input: TaskIdBody,
  changesState: false,
  async handle({ caller, input }, work, tasks: Tasks) {
    const { task, isBarred } = await findTask(tasks.core, work, caller.did, input.task_id)
    if (task === undefined && !isBarred) throw noSuchTask(input.task_id)
    return task?.id ?? null
  },
  answer: answerWithStatus,
})
