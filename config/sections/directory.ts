import { z } from 'zod'
import { words } from '../fields.ts'

export const directorySettings = {
  directory: z.strictObject({ allow: words.prefault([]) }).prefault({}),
}
