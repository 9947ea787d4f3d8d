import type { Core } from '../core/core.ts'
import type { Directory } from '../directory/index.ts'
import type { Circle } from './circle.ts'
import type { Dealings } from './dealings.ts'

/** The parts of this feature, as each of them sees the others. */
export interface Parts {
  core: Core
  directory: Directory
  circle: Circle
  dealings: Dealings
}
