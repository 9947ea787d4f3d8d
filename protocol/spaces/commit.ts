import { z } from 'zod'
import { digestOf } from '../../did/digest.ts'
import { timestamp } from '../../did/time.ts'
import { AnyObject, Did, Digest, Time } from '../shape.ts'
import { DISPOSITIONS, type Transition } from './kernel.ts'
import { Proposal } from './proposal.ts'
import type { SpaceState } from './state.ts'

/** One step of a lineage, less its proof. It holds keys and salted digests, and nothing of any content. */
export const Commit = z.strictObject({
  type: z.literal('Commit'),
  version: z.literal('1'),
  issuer: Did,
  /** The first has neither, and its digest is the space's id. */
  space: Digest.nullable(),
  parent: Digest.nullable(),
  seq: z.int().min(0),
  epoch: z.int().min(0),
  at: Time,
  proposal: Proposal,
  /** A peer's own proof on its proposal. */
  proposerProof: AnyObject.optional(),
  /** The revision that each operation on a key made, in their order. */
  revisions: z.array(z.int().min(1)),
  /** The digest of the record that each merge came to, in their order. */
  merged: z.array(Digest).min(1).optional(),
})
export type Commit = z.output<typeof Commit>

/** The kernel's word on a proposal, less its proof. */
export const KernelReceipt = z.object({
  type: z.literal('KernelReceipt'),
  version: z.literal('1'),
  issuer: Did,
  space: Digest,
  proposal: z.string(),
  proposer: Did,
  proposalDigest: Digest,
  disposition: z.enum(DISPOSITIONS),
  stage: z.string().optional(),
  code: z.string().optional(),
  /** The commit that it became, or else the head on which it was decided. */
  head: Digest,
  seq: z.int().min(0),
  at: Time,
})
export type KernelReceipt = z.output<typeof KernelReceipt>

/**
 * The commit of a transition, and the state after it. A head is the digest of the commit without its proof, so the
 * next proposal can be decided before a signer has answered.
 */
export function commitOf(
  proposal: Proposal,
  before: SpaceState | undefined,
  { space, records }: Transition,
  issuer: string,
  nowMs: number,
  peers?: Pick<Commit, 'proposerProof' | 'merged'>,
): { commit: Commit; state: SpaceState } {
  const commit: Commit = {
    type: 'Commit',
    version: '1',
    issuer,
    space: before?.id ?? null,
    parent: before?.head ?? null,
    seq: space.seq,
    epoch: space.epoch,
    at: timestamp(nowMs),
    proposal,
    revisions: records.map(({ revision }) => revision),
  }
  if (peers !== undefined) Object.assign(commit, peers)
  const head = digestOf(commit)
  return { commit, state: { id: before?.id ?? head, head, ...space } }
}
