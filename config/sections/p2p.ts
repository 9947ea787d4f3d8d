import { z } from 'zod'
import { words } from '../fields.ts'

export const p2pSettings = {
  p2p: z.strictObject({ listen: words.prefault([]), announce: words.prefault([]) }).prefault({}),
}
