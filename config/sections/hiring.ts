import { z } from 'zod'
import { duration } from '../fields.ts'

export const hiringSettings = {
  find: z.strictObject({ timeout: duration.prefault('6s') }).prefault({}),
}
