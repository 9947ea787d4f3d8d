import type { SpaceState } from '../../protocol/spaces/state.ts'
import type { Work } from '../core/work.ts'
import type { Getter } from './records.ts'
import type { Space, SpaceRow } from './space.ts'

/** One unit of work on a space, which the proposals of a batch share. Each sees what those before it wrote. */
export interface Turn {
  space: Space
  work: Work
  /** Reads through `work`. */
  from: Getter
  /** Both are missing until the space has a commit. */
  row: SpaceRow | undefined
  state: SpaceState | undefined
  /** Signatures are made together once all is decided, since a signer may be far away. */
  signings: (() => Promise<void>)[]
  /** Prefixes under which content was deleted that must leave the store's files too. */
  purges: Set<string>
}
