import { RevokeBody, SPACE_PROFILE } from '../../../protocol/spaces/wire.ts'
import { defineMethod } from '../../core/gate/method.ts'
import { briefMs } from '../../core/gate/results.ts'
import { readChain } from '../grants/access.ts'
import { end } from '../grants/end.ts'
import { barKey } from '../grants/held.ts'
import { saidByOwner } from '../remote/call.ts'
import type { Spaces } from '../spaces.ts'

/**
 * The caller ends a grant: as its issuer or one above, as its owner, or as its audience. That needs no right that
 * could have lapsed. The answer is always the same, so it tells nobody which grants there are.
 */
export const revoke = defineMethod({
  name: 'anpnode.space.revoke',
  profile: SPACE_PROFILE,
  input: RevokeBody,
  changesState: false,
  async handle({ caller, known, input: { grant: id, reason: said } }, work, spaces: Spaces) {
    const { core, grants, requests } = spaces
    const isCaller = (did: string): boolean => core.lineage.same(did, caller.did)
    const row = await grants.read(work, id)
    if (row !== undefined) {
      const { issuer, audience, owner } = row.grant
      const above = (await readChain(spaces, work, id))?.map(({ grant }) => grant.issuer) ?? []
      const parties = row.role === 'given' ? [audience, ...above] : [issuer, owner]
      const reason =
        said !== undefined && isCaller(owner)
          ? saidByOwner(said)
          : `${caller.did} ${isCaller(audience) ? 'gave it up' : 'revoked it'}`
      const isDue = row.role === 'given' || undefined
      if (parties.some(isCaller)) await end(spaces, work, id, { reason, isDue }, { toldBy: caller.did })
      return {}
    }
    const request = await requests.read(work, id)
    if (request?.role === 'held' && isCaller(request.peer)) {
      requests.save(work, { ...request, state: 'denied' })
      if (request.state !== 'denied') work.event('grant.denied', { grant: id, from: request.peer })
      return {}
    }
    // The grant may still be on its way. A stranger's bar lasts just long enough to stop that.
    const isParty = known || core.lineage.namesOf(caller.did).some((did) => grants.has(did))
    const key = barKey(caller.did, id)
    if ((await work.getText(key)) === undefined)
      work.keep(key, null, isParty ? core.settings.limits.retention : briefMs(core))
    return {}
  },
})
