import { text } from '../fields.ts'

export const messageSettings = {
  handle: text
    .regex(
      /^(?!.*--)[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?$/,
      'must be one label of a-z, 0-9 and -, such as alice',
    )
    .optional(),
}
