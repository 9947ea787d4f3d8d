import { Refusal } from '../../../did/refusal.ts'
import { GrantBody, SPACE_PROFILE } from '../../../protocol/spaces/wire.ts'
import { defineMethod } from '../../core/gate/method.ts'
import { take } from '../grants/held.ts'
import type { Spaces } from '../spaces.ts'

/** Taking a grant twice does no more than once, so it needs no stored result. */
export const grant = defineMethod({
  name: 'anpnode.space.grant',
  profile: SPACE_PROFILE,
  input: GrantBody,
  changesState: false,
  async handle({ caller, known, input }, work, spaces: Spaces) {
    const { core, trust, requests, peers } = spaces
    const { issuer, owner, parent } = input.grant
    if (!core.lineage.same(issuer, caller.did) || (parent === undefined && owner !== issuer))
      throw new Refusal(
        'forbidden',
        'a grant is brought by its issuer, who is its owner or names the grant above',
      )
    const isAwaited = !peers.isBlocked(caller.did) && (await requests.awaits(work, input.grant))
    if (!isAwaited) await trust.allowances.admit('grants', caller.did, input.credentials)
    core.intake.check()
    return { grant: (await take(spaces, work, input.grant, { isKnown: known || isAwaited })).id }
  },
})
