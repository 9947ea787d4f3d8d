import type { Core } from '../core/core.ts'
import type { Table } from '../core/store/table.ts'
import type { Work } from '../core/work.ts'
import type { Artifacts } from './artifacts.ts'
import type { Proposer } from './proposer.ts'
import type { Purger } from './purger.ts'
import type { Queue } from './queue.ts'
import type { Revision } from './records.ts'
import type { Reviews } from './reviews.ts'
import type { Search } from './search/index.ts'
import type { Space, SpaceRow } from './space.ts'

/** The parts of this feature, as each of them sees the others. */
export interface Spaces {
  core: Core
  /** By name. A space is here from its first commit on. */
  table: Table<SpaceRow>
  queue: Queue
  proposer: Proposer
  reviews: Reviews
  artifacts: Artifacts
  search: Search
  purger: Purger
  /**
   * What else is derived from a revision's content is deleted here, in the work that erases the revision. Each
   * returns the prefixes under which the store must then purge.
   */
  erasers: ((work: Work, space: Space, revision: Revision) => Promise<string[]> | string[])[]
}
