// The bodies and answers of anpnode.space.v1. docs/protocol/spaces.md says what each member means.
import { z } from 'zod'
import { WireId } from '../attachment.ts'
import { Asks, Shown } from '../credential-rule.ts'
import { AnyObject, Decimal, Did, Digest, Time } from '../shape.ts'
import { FilterShape } from './filter.ts'
import { Actions, Grant, Purpose } from './grant.ts'
import { DISPOSITIONS } from './kernel.ts'
import { SpaceName } from './name.ts'
import { ChosenId } from './proposal.ts'
import { Content, RecordKey } from './record.ts'

export const SPACE_PROFILE = 'anpnode.space.v1'

/** Room that an envelope keeps beside records and commits, for its proof, credentials and frame. */
export const SPACE_RESERVE_BYTES = 16 * 1024

const Count = z.int().min(0)
const UnderGrant = { grant: Digest, credentials: Shown }
/** The most that the caller can take in one answer. */
export const MaxBytes = z.int().min(65_536).optional()

export const RequestBody = z.object({
  name: SpaceName,
  actions: Actions,
  purpose: Purpose,
  seconds: z
    .int()
    .min(1)
    .max(10 ** 9)
    .optional(),
  credentials: Shown,
})
export const RequestAnswer = z.object({
  request: Digest,
  state: z.enum(['requested', 'denied', 'granted']),
  grant: Grant.optional(),
  x_required: Asks.optional(),
})

export const GrantBody = z.object({ grant: Grant, credentials: Shown })
export const RevokeBody = z.object({ grant: Digest, reason: z.string().max(2000).optional() })
export const GrantsAnswer = z.object({ grants: z.array(Grant) })

const { trusts: _trusts, ...PeerFilterShape } = FilterShape
const PeerFilter = z.strictObject(PeerFilterShape).default({})

export const SearchBody = z.object({
  ...UnderGrant,
  query: z.string().trim().min(1).max(8000),
  filter: PeerFilter,
  limit: z.int().min(1).max(100).default(10),
  explain: z.boolean().default(false),
  max_bytes: MaxBytes,
})
export const ListBody = z.object({
  ...UnderGrant,
  filter: PeerFilter,
  prefix: z.string().max(300).default(''),
  all: z.boolean().default(false),
  limit: z.int().min(1).max(1000).default(100),
  cursor: z.string().max(100).optional(),
  max_bytes: MaxBytes,
})
export const GetBody = z.object({ ...UnderGrant, key: RecordKey })

export const SharedRecord = z.object({
  key: RecordKey,
  revision: Count,
  seq: Count,
  writer: Did,
  created_at: Time,
  updated_at: Time,
  content: Content,
  superseded_by: z.array(RecordKey).optional(),
  score: z.number().optional(),
  explain: AnyObject.optional(),
})
export type SharedRecord = z.output<typeof SharedRecord>

export const RecordsAnswer = z.object({
  records: z.array(SharedRecord),
  ranking: z.enum(['text', 'hybrid']).optional(),
  next: z
    .string()
    .regex(/^[\w/-]{1,100}$/)
    .optional(),
})
export type RecordsAnswer = z.output<typeof RecordsAnswer>

const Salt = z.string().min(1).max(64)

export const ProposeBody = z.object({
  proposal: AnyObject,
  /** They stay as they were read, since their digests were signed. */
  records: z.array(z.object({ key: RecordKey, salt: Salt.min(16), content: AnyObject })).default([]),
  grants: z.array(Grant).max(16).default([]),
  credentials: Shown,
  last_try: z.boolean().default(false),
})
export type ProposeBody = z.output<typeof ProposeBody>

export const ProposeAnswer = z.object({
  disposition: z.enum(DISPOSITIONS),
  message: z.string().max(2000).optional(),
  records: z.array(z.object({ key: RecordKey, revision: Count })),
  receipt: AnyObject,
})

export const SyncBody = z.object({
  grant: Digest.optional(),
  handoff: ChosenId.optional(),
  credentials: Shown,
  from: Count,
  owed: Count.optional(),
  offset: Count.optional(),
  history: z.boolean().default(false),
  max_bytes: MaxBytes,
  wait_ms: Decimal.optional(),
})
export type SyncBody = z.output<typeof SyncBody>

/** The writer's word, under its present key, on where a page ends. A head covers all the commits before it. */
export const SyncMark = z.strictObject({
  type: z.literal('SyncMark'),
  version: z.literal('1'),
  issuer: Did,
  space: Digest,
  seq: Count,
  head: Digest,
  latest: Count,
  at: Time,
})
export type SyncMark = z.output<typeof SyncMark>

/** A removal has neither salt nor content. */
export const SyncedRecord = z.object({
  key: z.string(),
  revision: Count,
  seq: Count,
  salt: Salt.optional(),
  content: AnyObject.optional(),
})
export type SyncedRecord = z.output<typeof SyncedRecord>

export const SyncAnswer = z.object({
  mark: AnyObject,
  documents: z.array(AnyObject),
  commits: z.array(AnyObject),
  records: z.array(SyncedRecord),
  owed: Count.optional(),
  long: Count.optional(),
})
export type SyncAnswer = z.output<typeof SyncAnswer>

export const PartAnswer = z.object({ part: z.base64().min(1) })

export const ArtifactTicketBody = z.object({
  grant: Digest.optional(),
  handoff: ChosenId.optional(),
  credentials: Shown,
  key: RecordKey,
  revision: Count,
})
export type ArtifactTicketBody = z.output<typeof ArtifactTicketBody>

export const DepositBody = z.object({
  ...UnderGrant,
  digest: Digest,
  size: Count,
  /** Begin anew if the last deposit of these bytes was refused, instead of hearing why. */
  again: z.boolean().default(false),
})
export type DepositBody = z.output<typeof DepositBody>

export const DepositAnswer = z.object({
  state: z.enum(['awaited', 'screening', 'stored']),
  attachment_id: WireId,
  message_id: WireId,
})

const Handoff = { handoff: ChosenId }

export const HandoffBody = z.discriminatedUnion('step', [
  z.object({ step: z.literal('offer'), ...Handoff, space: Digest, name: SpaceName, credentials: Shown }),
  z.object({ step: z.literal('fence'), ...Handoff, after: z.string().max(100).optional() }),
  z.object({ step: z.literal('abort'), ...Handoff }),
  z.object({ step: z.literal('done'), ...Handoff, commit: AnyObject, documents: z.array(AnyObject).max(64) }),
])
export type HandoffBody = z.output<typeof HandoffBody>

export const OfferAnswer = z.object({ name: SpaceName })
export const AbortAnswer = z.object({ fenced: z.boolean() })

const Secret = z.string().regex(/^[\w-]{43}$/)
const Span = z.int().min(1).optional()

export const FenceAnswer = z.object({
  secrets: z.array(Secret).max(1000),
  retain: z.object({ records_ms: Span, history_ms: Span }),
  forgotten: z.array(z.tuple([Secret, Count])),
  next: Secret.optional(),
})
export type FenceAnswer = z.output<typeof FenceAnswer>
