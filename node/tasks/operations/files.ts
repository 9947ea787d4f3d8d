import { z } from 'zod'
import { quote, Refusal } from '../../../did/refusal.ts'
import { isFinal } from '../../../protocol/task.ts'
import { defineOperation, type Principal } from '../../core/api/operation.ts'
import { letGo } from '../files.ts'
import { type TaskRecord, taskKey } from '../record.ts'
import type { Tasks } from '../tasks.ts'
import { requireVisible, Task, viewOf } from '../view.ts'
import { Id } from './tasks.ts'

/** An agent sees more tasks than are its own: those that it delegated, and those that it holds a lease on. */
async function requireOwn(tasks: Tasks, principal: Principal, id: string): Promise<TaskRecord> {
  const task = await requireVisible(tasks, principal, id)
  const owner = task.role === 'requester' ? task.by : task.lease && task.claimedBy
  if (principal.scope !== 'agent' || principal.name === owner) return task
  throw new Refusal(
    'forbidden',
    'an agent token reaches the files only of tasks that it delegated, or has claimed',
    {
      hint: 'Use that token, or an admin token.',
    },
  )
}

export function addFileRoute(tasks: Tasks): void {
  tasks.core.api.addBytes('tasks.file', {
    route: 'GET /v1/tasks/{id}/files/{file}',
    summary: "The bytes of one of a task's `files` or `outputFiles`",
    scope: 'attempt',
    input: z.strictObject({ id: Id, file: z.string().max(64).describe("The file's id") }),
    async send({ id, file: fileId }, principal) {
      const { role, state, inputs, outputs } = await requireOwn(tasks, principal, id)
      for (const cargo of state === 'completed' ? [outputs, inputs] : [inputs]) {
        const file = cargo?.files.find((one) => one.id === fileId)
        if (file === undefined) continue
        if (!cargo?.released) return tasks.attachments.read(file)
        throw new Refusal('gone', `this node no longer keeps ${quote(file.name)}`, {
          hint:
            cargo === inputs
              ? 'Input files go when their task ends.'
              : role === 'requester'
                ? 'They were erased by "anp-node task release". Delegate the task again to get new ones.'
                : 'Output files go once the requester has fetched them, or they are released.',
        })
      }
      throw new Refusal('not_found', `the task has no file ${quote(fileId)}`, {
        hint: `"anp-node task show ${id} --json" gives the ids of its files.`,
      })
    },
  })
}

export const fileOperations = {
  'tasks.release': defineOperation({
    route: 'DELETE /v1/tasks/{id}/files',
    summary: "Erase this node's copy of a finished task's output files. Its receipt and evidence stay",
    scope: 'agent',
    input: z.strictObject({ id: Id }),
    output: Task,
    async handle({ id }, { principal }, tasks: Tasks) {
      const known = await requireOwn(tasks, principal, id)
      const released = await tasks.core.transact(async (work) => {
        const task = (await work.get<TaskRecord>(taskKey(id))) ?? known
        if (!isFinal(task.state)) {
          throw new Refusal('conflict', `the task is still ${task.state}`, {
            hint: `Wait for it, or end it with "anp-node task cancel ${id}".`,
          })
        }
        if (task === known || task.outputs === undefined || task.outputs.released) return task
        await letGo(tasks, work, task.outputs)
        work.put(taskKey(id), task)
        work.audit('task.released', { task: id, by: principal.name })
        return task
      })
      return viewOf(tasks, released, true)
    },
  }),
}
