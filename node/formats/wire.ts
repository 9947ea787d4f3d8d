// What the import and export routes carry: the records of the one model, whichever format they came from.
import { z } from 'zod'
import { Time } from '../../protocol/shape.ts'
import { Content, RecordKey } from '../../protocol/spaces/record.ts'

export const Portable = z.object({
  key: RecordKey,
  content: Content,
  history: z.array(Content).optional().describe('Its earlier contents, the oldest first'),
  isRemoved: z.boolean().optional(),
})

export const Incoming = Portable.extend({
  isLocal: z.boolean().optional().describe('Another origin may have something else under this key'),
})
export type Incoming = z.output<typeof Incoming>

export const Tombstone = z.object({ key: RecordKey, reason: z.string(), at: Time.optional() })
export type Tombstone = z.output<typeof Tombstone>

export const Remark = z.object({
  line: z.number().describe('From 0'),
  status: z.enum(['degraded', 'refused', 'secret_omitted']),
  reason: z.string(),
  action: z.string(),
})
export type Remark = z.output<typeof Remark>

export const Imported = z.object({
  created: z.number(),
  revised: z.number(),
  unchanged: z.number(),
  refused: z.number(),
  forgotten: z.number().describe('Keys that its tombstones closed'),
  review: z.array(
    z.object({ line: z.number(), key: z.string(), id: z.string().optional(), why: z.string() }),
  ),
  remarks: z.array(Remark),
  wants: z.array(z.string()).describe('Digests of the artifacts whose bytes must be uploaded first'),
})
export type Imported = z.output<typeof Imported>
