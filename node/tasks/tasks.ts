import type { Attachments } from '../attachments/index.ts'
import type { Core } from '../core/core.ts'
import type { Serial } from '../core/serial.ts'
import type { Work } from '../core/work.ts'
import type { Description, Peers } from '../identity/index.ts'
import type { Spaces } from '../spaces/index.ts'
import type { Trust } from '../trust/index.ts'
import type { Bridging } from './bridge.ts'
import type { EndHook, Purse } from './hooks.ts'
import type { Offers } from './offers.ts'
import type { OpenTasks } from './open-tasks.ts'
import type { TaskRecord, WorkerTask } from './record.ts'
import type { Follower } from './requester/follower.ts'
import type { Mover } from './requester/mover.ts'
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
  trust: Trust
  spaces: Spaces
  attachments: Attachments
  /** Whether a PIN or Vault token in the environment is the node's. Otherwise it can only be the agent's own. */
  hasDeviceKey: () => boolean
  offers: Offers
  open: OpenTasks
  objects: SharedObjects
  terms: TermsBook
  /** Peers' large values are checked one at a time, so that many at once take no more memory than one. */
  checks: Serial
  runner: Runner
  reporter: Reporter
  plans: Plans
  submitter: Submitter
  follower: Follower
  mover: Mover
  onEnd: EndHook[]
  /** Each runs in the write that changes a task which came by a bridge. */
  onBridgedChange: ((work: Work, task: WorkerTask) => void)[]
  onPrune: ((work: Work, task: TaskRecord) => void)[]
  purse: Purse
  /** The feature that speaks other protocols sets this. */
  bridging: Bridging
}
