// Automerge's proxies treat names such as `__proto__` specially and copy the whole value at each step.
// The interface beneath them does neither.
import { getBackend, init } from '@automerge/automerge'

export type Backend = ReturnType<typeof getBackend>
/** A type, and with it a plain value or the id of an object. */
export type Held = NonNullable<ReturnType<Backend['getWithType']>>
export type Container = 'map' | 'list'

export const ROOT = '_root'

export const emptyBackend = (): Backend => getBackend(init())

/** With a time of zero, which Automerge reads as none, so that a seed replays the same bytes. */
export function commit(doc: Backend): void {
  if (doc.pendingOps() > 0) doc.commit(null, 0)
}
