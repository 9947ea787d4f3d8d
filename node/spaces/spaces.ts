import type { Attachments } from '../attachments/index.ts'
import type { Principal } from '../core/api/operation.ts'
import type { Core } from '../core/core.ts'
import type { Table } from '../core/store/table.ts'
import type { Work } from '../core/work.ts'
import type { Peers } from '../identity/index.ts'
import type { Trust } from '../trust/index.ts'
import type { Artifacts } from './artifacts.ts'
import type { Deposits } from './bytes/deposits.ts'
import type { Loans } from './bytes/loans.ts'
import type { ArtifactReader } from './bytes/reader.ts'
import type { Shipper } from './bytes/shipper.ts'
import type { Stocker } from './bytes/stocker.ts'
import type { Copies } from './copies/copies.ts'
import type { Follower } from './copies/follower.ts'
import type { Book } from './grants/book.ts'
import type { Requests } from './grants/requests.ts'
import type { Handoffs } from './handoff/handoffs.ts'
import type { Merger } from './merge/merger.ts'
import type { Proposer } from './proposer.ts'
import type { Purger } from './purger.ts'
import type { Queue } from './queue.ts'
import type { Revision } from './records.ts'
import type { Sender } from './remote/sender.ts'
import type { Review, Reviews } from './reviews.ts'
import type { Search } from './search/index.ts'
import type { Space, SpaceRow } from './space.ts'
import type { Turn } from './turn.ts'

/** The parts of this feature, as each of them sees the others. */
export interface Spaces {
  core: Core
  peers: Peers
  trust: Trust
  attachments: Attachments
  /** By name. A space is here from its first commit on. */
  table: Table<SpaceRow>
  queue: Queue
  proposer: Proposer
  reviews: Reviews
  artifacts: Artifacts
  artifactReader: ArtifactReader
  deposits: Deposits
  loans: Loans
  shipper: Shipper
  stocker: Stocker
  search: Search
  purger: Purger
  merger: Merger
  grants: Book
  requests: Requests
  sender: Sender
  copies: Copies
  follower: Follower
  handoffs: Handoffs
  /** The feature that delegates sets this: whether the task that a grant ends with is still wanted. */
  isTaskOpen: (id: string) => boolean
  /** And this: whether a task has been given to this principal to do. */
  isWorkOf: (principal: Principal, id: string) => Promise<boolean>
  /** The feature for roles and skills sets this. It refuses an approval that its gates do not allow, unless a reason overrides them. What it returns audits a commit. */
  checkGates: (turn: Turn, review: Review, by: Principal, override: string | undefined) => Promise<() => void>
  /**
   * What else is derived from a revision's content is deleted here, in the work that erases the revision. Each
   * returns the prefixes under which the store must then purge.
   */
  erasers: ((work: Work, space: Space, revision: Revision) => Promise<string[]> | string[])[]
}
