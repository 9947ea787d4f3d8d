import { Refusal } from '../../../did/refusal.ts'
import { AnswerBody, TASK_PROFILE } from '../../../protocol/task.ts'
import { defineMethod } from '../../core/gate/method.ts'
import type { Tasks } from '../tasks.ts'
import { findTask, noSuchTask } from '../worker/find.ts'
import { takeAnswer } from '../worker/leases.ts'
import { answerWithStatus } from './submit.ts'

export const answer = defineMethod({
  name: 'anpnode.task.answer',
  profile: TASK_PROFILE,
  input: AnswerBody,
  changesState: true,
  async handle(call, work, tasks: Tasks) {
    const { caller, input } = call
    const { task } = await findTask(tasks.core, work, caller.did, input.task_id)
    if (task === undefined) throw noSuchTask(input.task_id)
    if (tasks.peers.isBlocked(caller.did))
      throw new Refusal('forbidden', `the worker no longer admits ${caller.did}`)
    // A question's id is never used again, so a late or repeated answer finds nothing to answer.
    call.brief = true
    if (task.question?.id === input.question_id) takeAnswer(tasks, work, task, input.answer)
    return task.id
  },
  answer: answerWithStatus,
})
