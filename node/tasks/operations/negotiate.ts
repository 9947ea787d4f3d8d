import { z } from 'zod'
import { AnyObject, Name } from '../../../protocol/shape.ts'
import { Capability } from '../../../protocol/terms.ts'
import { defineOperation, listOf } from '../../core/api/operation.ts'
import { Peer } from '../../identity/index.ts'
import type { Tasks } from '../tasks.ts'

export const negotiateOperations = {
  'peers.match': defineOperation({
    route: 'POST /v1/peers/{peer}/match',
    isRead: true,
    summary: 'Ask a peer which of its offers meet a need and admit this node, best first',
    scope: 'agent',
    input: z.strictObject({ peer: Peer, need: z.string().max(4000) }),
    output: listOf(Capability),
    handle: async ({ peer, need }, { principal }, { peers, plans }: Tasks) => ({
      items: await plans.candidates(await peers.resolve(peer, principal), need),
    }),
  }),

  'peers.terms': defineOperation({
    route: 'POST /v1/peers/{peer}/terms',
    summary: "Get and verify a peer's signed terms for one offer. This commits the node to nothing",
    scope: 'agent',
    input: z.strictObject({ peer: Peer, capability: Name }),
    output: z.object({ terms: AnyObject, offer: Capability }),
    async handle({ peer, capability }, { principal }, { peers, plans }: Tasks) {
      const { signed, offer } = await plans.agree(await peers.resolve(peer, principal), capability)
      return { terms: signed, offer }
    },
  }),
}
