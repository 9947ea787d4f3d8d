import { z } from 'zod'
import { duration, flag } from '../fields.ts'

export const bridgeSettings = {
  bridges: z
    .strictObject({
      anp: flag.prefault(true),
      a2a: flag.prefault(false),
      legacyHeader: flag.prefault(false),
      wait: duration.prefault('25s'),
      timeout: duration.prefault('10m'),
    })
    .prefault({}),
}
