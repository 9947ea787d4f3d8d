import { Refusal } from '../../did/refusal.ts'
import type { SpaceState } from '../../protocol/spaces/state.ts'
import type { Core } from '../core/core.ts'
import { readJson } from '../core/store/store.ts'
import type { Getter } from './records.ts'
import { type Space, stateKey } from './space.ts'

export const readState = (from: Getter, space: Space): Promise<SpaceState | undefined> =>
  readJson<SpaceState>(from, stateKey(space))

export function isWrittenHere({ lineage, self }: Core, state: SpaceState | undefined): boolean {
  return typeof state?.writer === 'string' && lineage.same(state.writer, self.did)
}

/** The node that writes a space, or will once it has taken it over. */
export const writerOfSpace = ({ writer, handoff }: SpaceState): string =>
  writer ?? (handoff?.target as string)

/** `what` is the deed, such as "share it". A space with no commit is this node's to begin. */
export function requireWriter(core: Core, name: string, state: SpaceState | undefined, what: string): void {
  if (state === undefined || isWrittenHere(core, state)) return
  throw new Refusal('fenced', `only the writer of ${name} can ${what}, and that is ${writerOfSpace(state)}`, {
    hint: `Do it there. "anp-node space remove ${name}" erases the copy here.`,
  })
}
