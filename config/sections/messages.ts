import { z } from 'zod'
import { count, size, text } from '../fields.ts'

export const messageSettings = {
  handle: text
    .regex(
      /^(?!.*--)[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?$/,
      'must be one label of a-z, 0-9 and -, such as alice',
    )
    .optional(),
  messages: z
    .strictObject({
      stored: size.prefault('10GiB'),
      peerStored: size.prefault('1GiB'),
      strangerStored: size.prefault('64MiB'),
      pending: count.prefault(1000),
    })
    .prefault({}),
}
