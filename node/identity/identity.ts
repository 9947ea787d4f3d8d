import type { Json } from '../../did/json.ts'
import type { Core } from '../core/core.ts'
import type { Outgoing } from '../core/wire.ts'
import type { Description } from './description.ts'
import type { Finding } from './doctor.ts'
import type { Peers } from './peers.ts'
import type { Own } from './self.ts'
import type { Steward } from './steward.ts'

export interface Identity {
  core: Core
  own: Own
  steward: Steward
  peers: Peers
  description: Description
  /** Features add here what the doctor should find. */
  examiners: (() => Promise<Finding[]> | Finding[])[]
  /** Waits until a change is public, or says why it is not yet. The feature that publishes at a hub sets this. */
  announce: () => Promise<string | undefined>
  /** Asks a hub for the place at a URL, before a move to it. The same feature sets this. */
  applyFor: (url: string, invitation?: { secret: string; did?: string | undefined }) => Promise<void>
  /** Puts a question to a peer. The feature that holds credentials sets this, to show those that are asked for. */
  ask: (outgoing: Outgoing) => Promise<Json>
}
