import { z } from 'zod'
import { endpoint, port, text, words } from '../fields.ts'

export const monitoringSettings = {
  metrics: z.strictObject({ port: port.optional(), host: text.default('127.0.0.1') }).prefault({}),
  otlp: z
    .strictObject({
      url: endpoint.optional(),
      headers: words
        .refine(
          (all) => all.every((one) => /^[\w-]+=[!-~]*$/.test(one)),
          'must list name=value, percent-encoded',
        )
        .prefault([]),
    })
    .prefault({}),
}
