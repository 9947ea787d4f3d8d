import { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import { TRUST_PROFILE } from '../../../protocol/credential-rule.ts'
import { defineMethod } from '../../core/gate/method.ts'
import type { Trust } from '../trust.ts'

/** Gives a credential's subject that credential under the issuer's present key. It lengthens nothing. */
export const refresh = defineMethod({
  name: 'anpnode.credential.refresh',
  profile: TRUST_PROFILE,
  input: z.object({ id: z.string().max(300) }),
  changesState: false,
  async handle({ caller, input }, work, { core, issuer, peers }: Trust) {
    const issued = await issuer.find(work, input.id)
    if (
      issued === undefined ||
      !core.lineage.same(issued.subject, caller.did) ||
      peers.isBlocked(caller.did)
    ) {
      throw new Refusal('not_found', 'no such credential was issued to the caller')
    }
    if (issued.state === 'revoked') throw new Refusal('credential_revoked', 'the credential has been revoked')
    return { credential: (await issuer.current(work, issued)).credential }
  },
})
