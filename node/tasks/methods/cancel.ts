import { isFinal, TASK_PROFILE, TaskIdBody } from '../../../protocol/task.ts'
import { defineMethod } from '../../core/gate/method.ts'
import { briefMs } from '../../core/gate/results.ts'
import type { Tasks } from '../tasks.ts'
import { aliasKey, findTask } from '../worker/find.ts'
import { cancellation, finish } from '../worker/finish.ts'
import { answerWithStatus } from './submit.ts'

export const cancel = defineMethod({
  name: 'anpnode.task.cancel',
  profile: TASK_PROFILE,
  input: TaskIdBody,
  changesState: true,
  async handle(call, work, tasks: Tasks) {
    const { caller, input, known } = call
    const { core } = tasks
    // Cancelling twice does no more than once, so the stored result guards nothing for long.
    call.brief = true
    const { task, isBarred } = await findTask(tasks.core, work, caller.did, input.task_id)
    if (task !== undefined) {
      if (!isFinal(task.state)) await finish(tasks, work, task, cancellation('requester'))
      return task.id
    }
    // The submit may still be on its way. A stranger's bar lasts just long enough to stop that.
    const forMs = known ? core.settings.limits.retention : briefMs(core)
    if (!isBarred) work.keep(aliasKey(caller.did, input.task_id), null, forMs)
    return null
  },
  answer: answerWithStatus,
})
