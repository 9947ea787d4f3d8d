import { z } from 'zod'
import { count, PublicUrl, size, words } from '../fields.ts'

export const hubSettings = {
  via: PublicUrl.optional(),
  hub: z
    .strictObject({
      allow: words.prefault([]),
      tenants: count.prefault(1000),
      tenantStored: size.prefault('16MiB'),
      tenantCircuits: count.prefault(64),
      tenantTraffic: size.prefault('100GiB'),
    })
    .prefault({}),
}
