import type { Json, JsonObject } from '../../../did/json.ts'
import { ArtifactTicketBody, SPACE_PROFILE } from '../../../protocol/spaces/wire.ts'
import { defineMethod } from '../../core/gate/method.ts'
import { randomHex } from '../../core/world.ts'
import { findLent, LENDER, lacking } from '../bytes/lend.ts'
import type { Spaces } from '../spaces.ts'

export const artifact = defineMethod({
  name: 'anpnode.space.artifact',
  profile: SPACE_PROFILE,
  input: ArtifactTicketBody,
  changesState: false,
  async handle({ caller: { did: peer }, input }, work, spaces: Spaces): Promise<JsonObject> {
    const { credentials, ...claim } = input
    const { space, digest, size } = await findLent(spaces, work, peer, claim, { credentials })
    const { grant, handoff, key, revision } = claim
    if ((await spaces.core.blobs.lengthAt(spaces.core.blobs.pathOf(space.sid, digest))) !== size)
      throw lacking(key)
    work.audit('artifact.read', { space: space.name, peer, grant, handoff, key, revision, size })
    const id = randomHex(spaces.core.random, 16)
    return spaces.attachments.ticketFor({ id, peer, lender: LENDER, claim: claim as Json })
  },
})
