import { z } from 'zod'
import { count, duration, size } from '../fields.ts'

export const crawlSettings = {
  crawl: z
    .strictObject({
      interval: duration.prefault('6h'),
      keep: duration.prefault('7d'),
      pages: count.prefault(100),
      agents: count.prefault(1000),
      bytes: size.prefault('64MiB'),
      time: duration.prefault('10m'),
    })
    .prefault({}),
}
