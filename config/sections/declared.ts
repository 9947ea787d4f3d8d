import { z } from 'zod'
import { text } from '../fields.ts'

// The local API checks the members of each, as it does for the commands of the same names.
const entry = z.record(z.string(), z.unknown(), { error: 'must hold "name: value" lines' })
const listOf = <Item extends z.ZodType>(item: Item): z.ZodOptional<z.ZodArray<Item>> =>
  z.array(item, { error: 'must be a list' }).optional()

export const declaredSettings = {
  offers: z.record(z.string(), entry, { error: 'must hold a section for each offer' }).optional(),
  peers: z.record(z.string(), text, { error: 'must hold a "name: peer" line for each' }).optional(),
  allow: z
    .strictObject({
      grants: listOf(text),
      requests: listOf(z.union([text, entry], { error: 'must be a rule, or a section with who and space' })),
      messages: listOf(text),
    })
    .prefault({}),
  block: listOf(text),
}
