import { z } from 'zod'
import { defineOperation, listOf, PagingByNumber } from '../../core/api/operation.ts'
import { AuditVerdict, readStored } from '../../core/audit.ts'
import { logKey, logPrefix, seqOf } from '../../core/store/store.ts'
import type { Identity } from '../identity.ts'

const Entry = z.looseObject({ seq: z.number(), at: z.string(), type: z.string() })

/** A damaged entry is shown as it is, since the log is most wanted when something has happened to it. */
function readEntry([key, text]: [string, string]): z.output<typeof Entry> {
  const seq = seqOf(key)
  const { seq: _stored, at, type, ...facts } = readStored(text)
  if (typeof at === 'string' && typeof type === 'string') return { seq, at, type, ...facts }
  return { seq, at: '', type: 'unreadable', text }
}

export const auditOperations = {
  'audit.list': defineOperation({
    route: 'GET /v1/audit',
    summary: 'List the audit log, newest first unless order is oldest',
    scope: 'admin',
    input: z.strictObject({
      ...PagingByNumber,
      order: z.enum(['newest', 'oldest']).default('newest'),
    }),
    output: listOf(Entry),
    async handle({ limit, cursor, order }, _asker, { core }: Identity) {
      const reverse = order === 'newest'
      const bound =
        cursor === undefined ? {} : { [reverse ? 'before' : 'after']: logKey('audit', Number(cursor)) }
      const page = await core.store.scan({ prefix: logPrefix('audit'), reverse, limit: limit + 1, ...bound })
      const items = page.slice(0, limit).map(readEntry)
      return page.length > limit ? { items, next: String(items.at(-1)?.seq) } : { items }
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
