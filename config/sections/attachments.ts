import { z } from 'zod'
import { size } from '../fields.ts'

export const attachmentSettings = {
  attachments: z.strictObject({ size: size.prefault('1GiB') }).prefault({}),
}
