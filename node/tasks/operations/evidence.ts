import { z } from 'zod'
import type { Json, JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { Evidence } from '../../../protocol/evidence.ts'
import { isFinal } from '../../../protocol/task.ts'
import { defineOperation } from '../../core/api/operation.ts'
import { readJson } from '../../core/store/store.ts'
import { hasInput, readValue } from '../payload.ts'
import { partKey } from '../record.ts'
import type { Tasks } from '../tasks.ts'
import { requireVisible } from '../view.ts'
import { Id } from './tasks.ts'

export const evidenceOperations = {
  'tasks.export': defineOperation({
    route: 'GET /v1/tasks/{id}/evidence',
    summary: 'The evidence of a finished task, which "anp-node verify" checks offline',
    scope: 'admin',
    input: z.strictObject({ id: Id }),
    output: Evidence,
    async handle({ id }, { principal }, tasks: Tasks) {
      const { store, lineage } = tasks.core
      const task = await requireVisible(tasks, principal, id)
      if (task.bridge !== undefined) {
        throw new Refusal('conflict', 'the task went by a bridge, so it has no terms or receipt to export', {
          hint: `"anp-node task show ${id} --json" gives what this node saw of it.`,
        })
      }
      const result = await readJson<{ output?: Json; receipt: JsonObject }>(store, partKey(id, 'result'))
      const ended = isFinal(task.state)
      if (result === undefined || task.documents === undefined || !ended) {
        throw new Refusal('conflict', `the task is ${task.state}, and has no receipt${ended ? '' : ' yet'}`, {
          hint: ended
            ? 'Only a task that its worker accepted has one.'
            : `Wait for it with "anp-node task wait ${id}".`,
        })
      }
      const { inputs, outputs } = task
      const output = outputs?.value === undefined ? result.output : await readValue(tasks, outputs.value)
      if (output === undefined && (result.receipt.credentialSubject as JsonObject).state === 'completed') {
        throw new Refusal('conflict', 'the output that the receipt names never came to this node', {
          hint: `"anp-node task show ${id} --json" gives the receipt, and the worker can export the evidence.`,
        })
      }
      const object = (digest: string | undefined): Promise<JsonObject | undefined> =>
        tasks.objects.get(task, digest)
      const worker = (await object(task.documents.worker)) as JsonObject
      const workerBefore = await object(task.documents.workerBefore)
      const successions = lineage.between((workerBefore ?? worker).id as string, worker.id as string)
      return {
        type: 'TaskEvidence' as const,
        version: '1' as const,
        terms: await object(task.termsDigest),
        request: (await readJson<JsonObject>(store, partKey(id, 'request'))) as JsonObject,
        input: inputs?.value && hasInput(task) ? await readValue(tasks, inputs.value) : undefined,
        ...result,
        output,
        documents: {
          requester: (await object(task.documents.requester)) as JsonObject,
          worker,
          workerBefore,
          successions: successions.length === 0 ? undefined : successions,
        },
      }
    },
  }),
}
