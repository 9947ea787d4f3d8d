import type { Core } from '../core/core.ts'
import type { Description, Peers } from '../identity/index.ts'
import type { Offers } from './offers.ts'
import type { OpenTasks } from './open-tasks.ts'
import type { Follower } from './requester/follower.ts'
import type { Plans } from './requester/plans.ts'
import type { Submitter } from './requester/submitter.ts'
import type { SharedObjects } from './shared-objects.ts'
import type { Reporter } from './worker/reporter.ts'
import type { Runner } from './worker/runner.ts'
import type { TermsBook } from './worker/terms-book.ts'

/** The parts of this feature, as each of them sees the others. */
export interface Tasks {
  core: Core
  peers: Peers
  description: Description
  offers: Offers
  open: OpenTasks
  objects: SharedObjects
  terms: TermsBook
  runner: Runner
  reporter: Reporter
  plans: Plans
  submitter: Submitter
  follower: Follower
}
