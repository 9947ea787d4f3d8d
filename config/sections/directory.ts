import { z } from 'zod'
import { count, duration, words } from '../fields.ts'

export const directorySettings = {
  directory: z
    .strictObject({
      allow: words.prefault([]),
      readers: words.prefault(['anyone']),
      listings: count.prefault(200_000),
      lifetime: duration
        .refine((ms) => ms >= 10_000 && ms <= 7 * 86_400_000, 'must be from 10s to 7d')
        .prefault('1d'),
    })
    .prefault({}),
}
