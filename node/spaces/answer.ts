import { digestOf } from '../../did/digest.ts'
import { timestamp } from '../../did/time.ts'
import type { KernelReceipt } from '../../protocol/spaces/commit.ts'
import type { Decision } from '../../protocol/spaces/kernel.ts'
import type { Proposal } from '../../protocol/spaces/proposal.ts'
import type { SpaceState } from '../../protocol/spaces/state.ts'
import { hintFor, type Outcome } from './outcome.ts'
import type { Turn } from './turn.ts'

/** A decision that uses up its proposal's id. */
export type Final = Exclude<Decision, { outcome: 'error' | 'repeat' }>

/** What a proposer is told of a decision. The receipt goes into the outcome once it has been signed. */
export function answerTo(
  proposal: Proposal,
  decision: Final,
  { state, work }: Turn,
  issuer: string,
  review: string | undefined,
): { receipt: KernelReceipt; outcome: Outcome } {
  const { id: space, head, seq } = state as SpaceState
  const objection = decision.outcome === 'commit' ? undefined : decision
  const receipt: KernelReceipt = {
    type: 'KernelReceipt',
    version: '1',
    issuer,
    space,
    proposal: proposal.id,
    proposer: proposal.proposer,
    proposalDigest: digestOf(proposal),
    disposition: decision.outcome,
    stage: objection?.stage,
    code: objection?.code,
    head,
    seq,
    at: timestamp(work.now),
  }
  const outcome: Outcome = {
    disposition: decision.outcome,
    code: objection?.code,
    message: objection?.reason,
    hint: objection && hintFor(objection.code),
    id: proposal.id,
    head,
    seq,
    records:
      decision.outcome === 'commit' ? decision.records.map(({ key, revision }) => ({ key, revision })) : [],
    review,
    held:
      review === undefined ? undefined : proposal.operations.flatMap((one) => ('key' in one ? one.key : [])),
    receipt: {},
  }
  return { receipt, outcome }
}
