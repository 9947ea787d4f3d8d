import { z } from 'zod'
import { flag, size } from '../fields.ts'

export const reputationSettings = {
  reputation: z
    .strictObject({
      trustMembers: flag.prefault(true),
      agentsRate: flag.prefault(false),
      stored: size.prefault('1GiB'),
    })
    .prefault({}),
}
