import type { Core } from '../core/core.ts'
import { MESSAGE_SERVICE } from '../core/transport.ts'
import type { Tasks } from '../tasks/index.ts'
import type { Cards } from './a2a/cards.ts'
import type { Seats } from './inward/waiting.ts'
import type { Describer } from './outward/describer.ts'
import type { Services } from './wrap/services.ts'

/** The parts of this feature, as each of them sees the others. */
export interface Bridges {
  core: Core
  tasks: Tasks
  seats: Seats
  cards: Cards
  describer: Describer
  services: Services
  /** The calls to other agents that are under way. They cannot be repeated, so a stop waits for them. */
  calls: Set<Promise<unknown>>
}

/** Where this node takes HTTP requests. A did:key node and a hub's tenant take none. */
export function ownUrl({ self }: Core): string | undefined {
  return self.isDeactivated || self.document.service(MESSAGE_SERVICE) === undefined ? undefined : self.url
}
