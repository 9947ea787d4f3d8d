import type { JsonObject } from '../../../did/json.ts'
import { addProof, keyIdOf } from '../../../did/proof.ts'
import { Refusal } from '../../../did/refusal.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import type { Context } from '../../../protocol/spaces/state.ts'
import { ProposeBody, SPACE_PROFILE } from '../../../protocol/spaces/wire.ts'
import type { Core } from '../../core/core.ts'
import { defineMethod } from '../../core/gate/method.ts'
import { finishErasing } from '../forget.ts'
import { type Chain, findLapse, proveChain, requireChain } from '../grants/access.ts'
import { readPeerProposal } from '../peer/proposal.ts'
import { settlePeerProposal } from '../peer/settle.ts'
import { decidedKey } from '../pre-state.ts'
import { spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'

export const propose = defineMethod({
  name: 'anpnode.space.propose',
  profile: SPACE_PROFILE,
  input: ProposeBody,
  // The kernel keeps the outcome, under the proposal's own id and for good.
  changesState: false,
  async handle({ caller, known, input }, work, spaces: Spaces): Promise<JsonObject> {
    const { core, queue } = spaces
    const asked = readPeerProposal(core, caller, input)
    const { id, proposer, authority, operations } = asked.proposal
    const chain = await requireChain(spaces, work, caller.did, authority)
    const space = spaceNamed(chain[0].grant.name)
    const key = decidedKey(space, id, undefined, proposer)
    // A retry must learn its outcome, whatever has lapsed since.
    const isDecided = (await core.store.get(key)) !== undefined
    // The lapse goes along, or a block that is lifted meanwhile would let it commit with its credentials unseen.
    const lapse = findLapse(spaces, chain)
    const standing = isDecided || lapse ? { lapse } : await judgeCredentials(spaces, chain, input)
    const forgets = operations.some(({ op }) => op === 'forget')
    const { outcome, isUnwelcome } = await queue[forgets ? 'runAlone' : 'run'](space, (turn) =>
      settlePeerProposal(spaces, turn, asked, key, standing),
    )
    const { disposition, code, message, records } = outcome
    if (forgets && disposition === 'commit') await finishErasing(spaces, space)
    // The log is for ever, and one whose grant has ended can go on proposing without end.
    if (isUnwelcome && known)
      work.audit('proposal.decided', { space: space.name, proposal: id, disposition, code, by: proposer })
    return {
      disposition,
      message,
      records,
      receipt: await underPresentKey(core, outcome.receipt),
    } as JsonObject
  },
})

/** A caller who may yet show a better credential is asked for it, and gets no outcome until its last try. */
async function judgeCredentials(
  spaces: Spaces,
  chain: Chain,
  { credentials, last_try: isLast }: ProposeBody,
): Promise<Pick<Context, 'lapse' | 'missing'>> {
  try {
    await proveChain(spaces, chain, credentials)
    return {}
  } catch (error) {
    if (!(error instanceof Refusal)) throw error
    const objection = { code: error.code, reason: error.message }
    if (error.code === 'status_unknown') return { missing: objection }
    if (error.retryable || (error instanceof WireRefusal && !isLast)) throw error
    return { lapse: objection }
  }
}

/** A retry may come after a rotation, when the key of the stored receipt is no longer listed. */
async function underPresentKey({ self, clock }: Core, receipt: JsonObject): Promise<JsonObject> {
  if (keyIdOf(receipt) === self.signer.keyId) return receipt
  const { proof: _, ...unsigned } = receipt
  return addProof({ ...unsigned, issuer: self.did }, self.signer, clock.now())
}
