import { z } from 'zod'
import { defineOperation, listOf, PagingByNumber } from '../../core/api/operation.ts'
import { AuditVerdict } from '../../core/audit.ts'
import { AuditEntry, searchAudit } from '../../core/audit-search.ts'
import type { Identity } from '../identity.ts'

export const auditOperations = {
  'audit.list': defineOperation({
    route: 'GET /v1/audit',
    summary:
      'List the audit log, newest first unless order is oldest. With a filter, a page may be short and still have a next',
    scope: 'admin',
    input: z.strictObject({
      ...PagingByNumber,
      order: z.enum(['newest', 'oldest']).default('newest'),
      type: z.string().optional().describe('Only types that begin with one of these, between commas'),
      space: z.string().optional(),
      peer: z.string().optional().describe('A DID, with those that it had before'),
    }),
    output: listOf(AuditEntry),
    handle({ limit, cursor, order, type, space, peer }, _asker, { core }: Identity) {
      const starts = type?.split(',')
      const names = peer === undefined ? undefined : core.lineage.namesOf(peer)
      const hints = [starts?.map((start) => `"type":"${start}`), names, space && [JSON.stringify(space)]]
      return searchAudit(core.store, {
        limit,
        reverse: order === 'newest',
        cursor: cursor === undefined ? undefined : Number(cursor),
        mayMatch: (text) => hints.every((any) => !any || any.some((hint) => text.includes(hint))),
        matches: (entry) =>
          (starts?.some((start) => entry.type.startsWith(start)) ?? true) &&
          (names?.includes(entry.peer as string) ?? true) &&
          (space === undefined || entry.space === space),
      })
    },
  }),

  'audit.verify': defineOperation({
    route: 'GET /v1/audit/verify',
    summary: 'Check the chain and signatures of the whole audit log',
    scope: 'admin',
    input: z.strictObject({
      head: z
        .string()
        .regex(/^[\w-]{43}$/, 'must be the head that an earlier check gave')
        .optional()
        .describe('A head noted earlier, which must be a link of the chain'),
    }),
    output: AuditVerdict,
    handle: ({ head }, _asker, { core }: Identity) => core.audit.verify(head),
  }),
}
