import { z } from 'zod'
import { Did, Digest, Time } from '../shape.ts'
import { RecordKey, Trust } from './record.ts'

const ID = String.raw`[A-Za-z0-9][\w.:-]{0,127}`
const ID_RULE = 'must be 1 to 128 letters, digits and . _ : -'

/** An id that a caller chose. Those that a node makes up begin with ~, so the two never meet. */
export const ChosenId = z.string().regex(new RegExp(`^${ID}$`), ID_RULE)
const Id = z.string().regex(new RegExp(`^~?${ID}$`), ID_RULE)

const Count = z.int().min(0)
/** A DID, or `token:<name>` for a token of the node that keeps the space. */
const Writer = z.string().min(1).max(600)

export const ACTIONS = ['read', 'export', 'write', 'forget', 'delegate'] as const
export type Action = (typeof ACTIONS)[number]

export const FORGET_REASONS = ['user_request', 'legal', 'retention_expiry', 'error'] as const

/** Names an effect, so that it happens once under however many proposals. Without one, the proposal's id does that. */
const effect = Id.optional()
/** 0 expects that the key holds nothing. */
const ifRevision = Count.optional()

export const Operation = z.discriminatedUnion('op', [
  z.strictObject({ op: z.literal('create'), effect }),
  z.strictObject({
    op: z.literal('put'),
    key: RecordKey,
    digest: Digest,
    ifRevision,
    effect,
    /** Whose words these are, if not the proposer's: a restore or an approval must not make a peer's text the owner's. */
    author: z.strictObject({ writer: Writer, trust: Trust }).optional(),
  }),
  /** Adds Automerge changes to whatever the record is by then. The commit names the digest of the result. */
  z.strictObject({ op: z.literal('merge'), key: RecordKey, digest: Digest, ifRevision, effect }),
  z.strictObject({ op: z.literal('remove'), key: RecordKey, ifRevision, effect }),
  z.strictObject({ op: z.literal('forget'), key: RecordKey, reason: z.enum(FORGET_REASONS), effect }),
  /** These two say why the puts and removes after them are made. */
  z.strictObject({ op: z.literal('restore'), head: Digest, effect }),
  z.strictObject({
    op: z.literal('migrate'),
    to: Count,
    migrator: Digest,
    loss: z.enum(['none', 'allowed']),
    effect,
  }),
  z.strictObject({
    op: z.literal('grant'),
    grant: Digest,
    audience: Did,
    actions: z.array(z.enum(ACTIONS)).min(1),
    expiresAt: Time,
    effect,
  }),
  z.strictObject({ op: z.literal('revoke'), grant: Digest, effect }),
  /** The writer stops for good. From then on only the target can commit, and only one of the next two. */
  z.strictObject({ op: z.literal('fence'), target: Did, effect }),
  z.strictObject({ op: z.literal('activate'), effect }),
  z.strictObject({ op: z.literal('decline'), effect }),
])
export type Operation = z.output<typeof Operation>

export const Proposal = z.strictObject({
  type: z.literal('Proposal'),
  version: z.literal('1'),
  id: Id,
  /** `null` creates one. */
  space: Digest.nullable(),
  proposer: Did,
  /** The proposer's token that asked, if one did. Each has ids of its own. */
  token: z.string().min(1).max(64).optional(),
  /** The right that it claims: that of the space's writer, of that writer's agent, or a grant by its digest. */
  authority: z.union([z.enum(['owner', 'agent']), Digest]),
  /** The whole head that it expects. */
  base: Digest.optional(),
  epoch: Count.optional(),
  schema: Count.optional(),
  /** After this its id is retired, and its outcome need not be kept. */
  expires: Time.optional(),
  /** The deferred or quarantined proposal that it takes up. */
  follows: Id.optional(),
  operations: z.array(Operation).min(1),
})
export type Proposal = z.output<typeof Proposal>

export const writerOf = ({ proposer, token }: Pick<Proposal, 'proposer' | 'token'>): string =>
  token === undefined ? proposer : `token:${token}`

/** Whose words a put holds, and how far they are trusted. */
export function authorOf(
  proposal: Pick<Proposal, 'proposer' | 'token' | 'authority'>,
  { author }: { author?: { writer: string; trust: Trust } | undefined },
): { writer: string; trust: Trust } {
  const { authority, proposer } = proposal
  if (author !== undefined) return author
  // A peer's token names mean nothing here, and must not pass for this node's.
  return authority === 'owner' || authority === 'agent'
    ? { writer: writerOf(proposal), trust: authority }
    : { writer: proposer, trust: 'peer' }
}
