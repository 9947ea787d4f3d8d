import { z } from 'zod'
import { Shown } from '../../../protocol/credential-rule.ts'
import { DISCOVERY_PROFILE } from '../../../protocol/negotiation.ts'
import { defineMethod } from '../../core/gate/method.ts'
import type { Identity } from '../identity.ts'

/** The description, on any transport. A caller who signs also sees the unlisted offers that admit it. */
export const describe = defineMethod({
  name: 'anpnode.describe',
  profile: DISCOVERY_PROFILE,
  input: z.object({ credentials: Shown }),
  changesState: false,
  anonymous: ({ description }: Identity) => description.for(),
  handle: ({ caller, input }, work, { description }: Identity) =>
    description.for({ caller: caller.did, shown: input.credentials, work }),
})
