import { TASK_PROFILE, TaskIdBody } from '../../../protocol/task.ts'
import { defineMethod } from '../../core/gate/method.ts'
import type { Tasks } from '../tasks.ts'
import { barKey, requireTask } from '../worker/find.ts'
import { answerWithStatus } from './submit.ts'

/** No rule is asked: a task's requester may always ask after it. */
export const get = defineMethod({
  name: 'anpnode.task.get',
  profile: TASK_PROFILE,
  input: TaskIdBody,
  changesState: false,
  async handle({ caller, input }, work, _tasks: Tasks) {
    if ((await work.getText(barKey(caller.did, input.task_id))) !== undefined) return null
    return (await requireTask(work, caller.did, input.task_id)).id
  },
  answer: answerWithStatus,
})
