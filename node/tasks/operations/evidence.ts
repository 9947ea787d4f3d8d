import { z } from 'zod'
import { fingerprintOf } from '../../../did/did.ts'
import type { DidDocument } from '../../../did/document.ts'
import type { Json, JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { Evidence, verifyEvidence } from '../../../protocol/evidence.ts'
import { isFinal } from '../../../protocol/task.ts'
import { defineOperation, listOf, PagingByNumber, type Principal } from '../../core/api/operation.ts'
import { AuditEntry, auditSeqBefore, searchAudit } from '../../core/audit-search.ts'
import { readJson } from '../../core/store/store.ts'
import { hasInput, readValue } from '../payload.ts'
import { partKey } from '../record.ts'
import { viewGrants } from '../sharing.ts'
import type { Tasks } from '../tasks.ts'
import { requireVisible } from '../view.ts'
import { attemptPrincipal } from '../worker/leases.ts'
import { Id } from './tasks.ts'

async function evidenceOf(tasks: Tasks, principal: Principal, id: string): Promise<Evidence> {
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
    type: 'TaskEvidence',
    version: '1',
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
}

const Verdict = z.object({
  valid: z.boolean(),
  checks: z
    .array(z.object({ name: z.string(), ok: z.boolean(), reason: z.string().optional() }))
    .describe('They end at the first that fails'),
  signers: z.array(
    z.object({
      role: z.enum(['worker', 'requester']),
      did: z.string(),
      anchor: z
        .enum(['pinned', 'resolved', 'self-certified', 'none'])
        .describe('What ties its keys to its DID'),
    }),
  ),
})

const MAX_TRAIL = 200
// Replicas' clocks differ, and a read may be under way as the task ends.
const SLACK_MS = 5000

export const evidenceOperations = {
  'tasks.export': defineOperation({
    route: 'GET /v1/tasks/{id}/evidence',
    summary: 'The evidence of a finished task, which "anp-node verify" checks offline',
    scope: 'admin',
    input: z.strictObject({ id: Id }),
    output: Evidence,
    handle: ({ id }, { principal }, tasks: Tasks) => evidenceOf(tasks, principal, id),
  }),

  'tasks.verify': defineOperation({
    route: 'GET /v1/tasks/{id}/verdict',
    summary: 'Check that evidence now, as "anp-node verify" does',
    scope: 'admin',
    input: z.strictObject({ id: Id }),
    output: Verdict,
    async handle({ id }, { principal }, tasks: Tasks) {
      const { self, documents } = tasks.core
      const resolve = async (did: string): Promise<DidDocument> => {
        if (fingerprintOf(did) !== undefined) throw new Error('its fingerprint is enough')
        return did === self.did ? self.document : documents.resolve(did)
      }
      const evidence = JSON.parse(JSON.stringify(await evidenceOf(tasks, principal, id))) as Json
      const { valid, checks, signers } = await verifyEvidence(evidence, { pins: [], resolve })
      return { valid, checks, signers: signers.map(({ role, did, anchor }) => ({ role, did, anchor })) }
    },
  }),

  'tasks.trail': defineOperation({
    route: 'GET /v1/tasks/{id}/trail',
    summary:
      "The audit log's entries on a task while it ran, with the reads and writes under its grants, oldest first",
    scope: 'admin',
    input: z.strictObject({ id: Id, cursor: PagingByNumber.cursor }),
    output: listOf(AuditEntry),
    async handle({ id, cursor }, { principal }, tasks: Tasks) {
      const { store } = tasks.core
      const task = await requireVisible(tasks, principal, id)
      const names = [id, attemptPrincipal(id, '').name, ...(viewGrants(task) ?? []).map((grant) => grant.id)]
      return searchAudit(store, {
        limit: MAX_TRAIL,
        reverse: false,
        cursor:
          cursor === undefined ? await auditSeqBefore(store, task.createdAt - SLACK_MS) : Number(cursor),
        untilMs: isFinal(task.state) ? (task.timeline.at(-1)?.at ?? task.createdAt) + SLACK_MS : undefined,
        mayMatch: (text) => names.some((name) => text.includes(name)),
        matches: (entry) => [entry.task, entry.by, entry.grant].some((one) => names.includes(one as string)),
      })
    },
  }),
}
