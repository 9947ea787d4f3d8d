import { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { defineOperation } from '../../core/api/operation.ts'
import { Peer } from '../../identity/index.ts'
import type { Directory } from '../directory.ts'
import type { Follow } from '../following.ts'
import { checkIsHost } from '../trouble.ts'
import { checkRoom, DirectoryView, findNamed, probe, viewOfFollow } from './view.ts'

const FIRST_PAGE_MS = 2000

export const federationOperations = {
  'directory.federate': defineOperation({
    route: 'POST /v1/directories/federate',
    summary: "Follow another directory's feed, and list here what it lists",
    scope: 'admin',
    input: z.strictObject({ peer: Peer }),
    output: DirectoryView,
    async handle({ peer }, { principal }, directory: Directory) {
      const { core, identity, following } = directory
      const { table, links } = following
      checkIsHost(directory)
      const found = await identity.peers.resolve(peer, principal)
      if (found === core.self.did) {
        const hint = 'To list its own offers, use "anp-node directory join".'
        throw new Refusal('invalid_input', 'a directory cannot follow itself', { hint })
      }
      const did = following.find(found)?.did ?? found
      if (table.get(did) === undefined) checkRoom(table.all().length)
      await probe(directory, found)
      const follow = await core.transact(async (work) => {
        const address = identity.peers.addressOf(peer)
        const was = await work.get<Follow>(table.keyOf(did))
        const row = was ?? { did, address, addedAt: timestamp(work.now), isBehind: true }
        work.put(table.keyOf(did), row)
        if (was === undefined) work.audit('directory.federated', { peer: did, by: principal.name })
        return row
      })
      const link = links.get(did)
      if (link?.fault !== undefined || !link?.hasAnswered) await link?.settle(FIRST_PAGE_MS)
      return viewOfFollow(directory, table.get(did) ?? follow)
    },
  }),

  'directory.unfederate': defineOperation({
    route: 'POST /v1/directories/unfederate',
    summary: 'Stop following a directory, and drop the listings that only it had brought',
    scope: 'admin',
    input: z.strictObject({ peer: Peer }),
    output: z.object({ did: z.string() }),
    async handle({ peer }, { principal }, directory: Directory) {
      const { table } = directory.following
      checkIsHost(directory)
      const { did } = await findNamed(directory, table.all(), peer, principal, 'does not follow')
      await directory.core.transact((work) => {
        work.delete(table.keyOf(did))
        directory.review.require(work)
        work.audit('directory.unfederated', { peer: did, by: principal.name })
      })
      await directory.review.run()
      return { did }
    },
  }),
}
