import { z } from 'zod'
import { AnyObject } from '../shape.ts'
import { Kind, Metadata, Scope, Trust } from './record.ts'

const isField = (path: string): boolean =>
  Object.hasOwn(Metadata.shape, path.split('.')[0] ?? '') || /^body(\.|$)/.test(path)

/** The members by which an operation chooses records. All that are given must hold. */
export const FilterShape = {
  kinds: z.array(Kind).max(32).optional().describe('Any of these'),
  tags: z.array(z.string().min(1)).max(32).optional().describe('All of these'),
  trusts: z.array(Trust).max(4).optional().describe('Any of these'),
  writer: z.string().min(1).max(600).optional().describe('A DID, or token:<name>'),
  scope: Scope.optional().describe("Each part given must be the record's"),
  where: AnyObject.refine(
    (where) => Object.keys(where).every(isField),
    `must name fields under body or ${Object.keys(Metadata.shape).join(', ')}`,
  )
    .optional()
    .describe('Values by dotted path, such as {"extensions.team": "ops"}'),
}
export type Filter = z.output<z.ZodObject<typeof FilterShape>>
