import type { RefusalCode } from '../../did/refusal.ts'
import type { Action } from './proposal.ts'

export interface SpaceState {
  /** The digest of its first commit. */
  id: string
  seq: number
  head: string
  epoch: number
  schema: number
  /** The one node that may commit. There is none while it is fenced. */
  writer: string | null
  handoff?: { source: string; target: string } | undefined
}

export interface RecordState {
  /** Rises with each put and remove, and never starts again, so an old one never matches by accident. */
  revision: number
  state: 'live' | 'removed' | 'forgotten'
}

export interface GrantState {
  issuer: string
  audience: string
  actions: Action[]
  expiresAtMs: number
  /** A handoff voids the grants of earlier epochs. */
  epoch: number
  parent?: string | undefined
}

/** The space as it stands before a proposal. */
export interface PreState {
  space: SpaceState | undefined
  /** What was proposed under this proposal's id before, by this proposer and token. */
  meaning: string | undefined
  /** Outcomes of proposals that expired by then may have been pruned. */
  retiredUntilMs: number
  record(key: string): RecordState | undefined
  grant(id: string): GrantState | undefined
  isRevoked(grant: string): boolean
  /** Effects are their proposer's own, so that nobody can use up another's. */
  isBound(effect: string): boolean
  isCommit(head: string): boolean
}

export interface Objection {
  code: RefusalCode
  reason: string
}

/** What the node that decides has established by itself. */
export interface Context {
  /** That node's DID. */
  kernel: string
  nowMs: number
  /** Who is proven to be asking. `standing` is that of a live token of the kernel's, or else `peer`. */
  principal: { did: string; token?: string | undefined; standing: 'owner' | 'agent' | 'peer' }
  /** Equal for an exact retry, and for nothing else. */
  meaning: string
  /** Whether two DIDs are one party. The one that the state or the proposal names comes first. */
  same: (earlier: string, later: string) => boolean
  /** Why the grant that is claimed does not hold, by what the lineage cannot show: its task, its rules, a block. */
  lapse?: Objection | undefined
  /** What policy makes of the content, which the kernel never sees. */
  refusal?: Objection | undefined
  /** Evidence that the proposal needs and that cannot be had just now. */
  missing?: Objection | undefined
  /** Why an operator should see it first. */
  doubt?: Objection | undefined
}
