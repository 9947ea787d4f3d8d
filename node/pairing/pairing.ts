import type { Core } from '../core/core.ts'
import type { Table } from '../core/store/table.ts'
import type { Hub } from '../hub/index.ts'
import type { Peers } from '../identity/index.ts'
import type { Tasks } from '../tasks/index.ts'
import type { Invitation } from './invitation.ts'

/** What the parts of this feature stand on. */
export interface Pairing {
  core: Core
  peers: Peers
  offers: Tasks['offers']
  hub: Hub
  /** Keyed by the hash of the secret, which is all that is kept of it. */
  invitations: Table<Invitation>
}
