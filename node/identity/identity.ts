import type { Core } from '../core/core.ts'
import type { Description } from './description.ts'
import type { Keys } from './keys.ts'
import type { Peers } from './peers.ts'

export interface Identity {
  core: Core
  keys: Pick<Keys, 'public' | 'secretPath'>
  peers: Peers
  description: Description
}
