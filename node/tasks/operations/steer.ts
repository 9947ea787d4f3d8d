import { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import { AnyJson } from '../../../protocol/shape.ts'
import { defineOperation, Wait } from '../../core/api/operation.ts'
import { toPayload } from '../payload.ts'
import { charge } from '../quota.ts'
import { partKey, readOpen, save, type TaskRecord } from '../record.ts'
import {
  askToCancel,
  CANCELED_UNFETCHED,
  CANCELED_UNSENT,
  conclude,
  letterFor,
} from '../requester/letters.ts'
import type { Tasks } from '../tasks.ts'
import { openQuestion, requireVisible, Task, viewOf } from '../view.ts'
import { cancellation, finish } from '../worker/finish.ts'
import { Id } from './tasks.ts'

export const steerOperations = {
  'tasks.cancel': defineOperation({
    route: 'POST /v1/tasks/{id}/cancel',
    summary: "Cancel a task. If it has been sent, the worker's word decides whether that came in time",
    scope: 'agent',
    input: z.strictObject({ id: Id, wait: Wait }),
    output: Task,
    async handle({ id, wait }, { principal, signal }, tasks: Tasks) {
      const { transact } = tasks.core
      await requireVisible(tasks, principal, id)
      await transact(async (work) => {
        const task = await readOpen(work, id)
        if (task === undefined || (task.role === 'requester' && task.cancelRequested)) return
        work.audit('task.cancel_asked', { task: id, by: principal.name })
        if (task.role === 'worker') return finish(tasks, work, task, cancellation('worker'))
        if (!task.sent) return conclude(tasks, work, task, 'canceled', CANCELED_UNSENT)
        if (task.moving === 'outputs') return conclude(tasks, work, task, 'canceled', CANCELED_UNFETCHED)
        askToCancel(tasks, work, task, 'the requester asked to cancel')
      })
      return viewOf(tasks, (await tasks.open.wait(id, () => false, wait, signal)) as TaskRecord)
    },
  }),

  'tasks.answer': defineOperation({
    route: 'POST /v1/tasks/{id}/answer',
    summary: "Answer the worker's question",
    scope: 'agent',
    input: z.strictObject({ id: Id, answer: AnyJson }),
    output: Task,
    async handle({ id, answer }, { principal }, tasks: Tasks) {
      const { transact, outbox, settings } = tasks.core
      const { text, bytes } = toPayload(answer, 'answer', settings.limits)
      await requireVisible(tasks, principal, id)
      const answered = await transact(async (work) => {
        const task = await readOpen(work, id)
        if (task?.role !== 'requester' || task.question === undefined || openQuestion(task) === undefined) {
          throw new Refusal('conflict', 'the task is not waiting for an answer from this node', {
            hint: `See how it stands with "anp-node task show ${id}".`,
          })
        }
        if (tasks.peers.isBlocked(task.peer)) {
          throw new Refusal('forbidden', `${task.peer} is on this node's block list`, {
            hint: 'Cancel the task instead.',
          })
        }
        task.answered = task.question.id
        work.putText(partKey(id, 'answer'), `{"question_id":"${task.answered}","answer":${text}}`)
        work.audit('task.answered', { task: id, peer: task.peer, by: principal.name })
        outbox.post(work, { ...letterFor(task, 'answer'), revision: ++task.round })
        charge(work, task, bytes)
        save(work, task)
        return task
      })
      return viewOf(tasks, answered)
    },
  }),
}
