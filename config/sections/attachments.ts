import { z } from 'zod'
import { count, duration, size } from '../fields.ts'

export const attachmentSettings = {
  attachments: z
    .strictObject({
      size: size.prefault('1GiB'),
      wait: duration.refine((ms) => ms >= 60_000, 'must be a minute or more').prefault('1d'),
      transfers: count.prefault(64),
    })
    .prefault({}),
}
