import { z } from 'zod'
import { count, duration } from '../fields.ts'

export const ledgerSettings = {
  ledger: z
    .strictObject({
      poll: duration.prefault('1m'),
      statements: count.prefault(20),
      pending: count.prefault(100),
    })
    .prefault({}),
}
