import type { Attachments } from '../attachments/index.ts'
import type { Core } from '../core/core.ts'
import type { Peers } from '../identity/index.ts'
import type { Trust } from '../trust/index.ts'

/** What the parts of this feature stand on. */
export interface Messages {
  core: Core
  peers: Peers
  trust: Trust
  attachments: Attachments
  /** Keeps the order of messages that are sent within one millisecond. */
  serial: number
}
