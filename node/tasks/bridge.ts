// What tasks know of parties that run no anp-node. The feature that speaks their protocols does the rest.
import { z } from 'zod'
import type { Json } from '../../did/json.ts'
import type { TaskContext } from './handlers/handler.ts'
import type { Wrapped } from './offers.ts'
import type { TaskRecord } from './record.ts'
import type { Wish } from './requester/plans.ts'

export const Protocol = z.enum(['anp', 'a2a'])
export type Protocol = z.output<typeof Protocol>

/** Marks a task whose other party speaks plain ANP or A2A. That feature keeps members of its own beside this one. */
export interface Bridge {
  protocol: Protocol
}

export const Guarantee = z.enum(['terms', 'receipt', 'safe_retry'])
export type Guarantee = z.output<typeof Guarantee>

/** A caller's repeat is known by its messageId here. Another's A2A server need not drop one. */
export function lacksOf(role: TaskRecord['role'], protocol: Protocol): Guarantee[] {
  return role === 'worker' && protocol === 'a2a' ? ['terms', 'receipt'] : [...Guarantee.options]
}

export interface Bridging {
  /** The protocol of the agent that a URL describes, unless that is a node. With `isAsked`, a node counts too. */
  protocolAt(url: string, isAsked: boolean): Promise<Protocol | undefined>
  /** Refuses a task that the agent cannot take. That it is down is no reason. */
  check(wish: Wish, input: Json): Promise<void>
  /** Does a task of an offer that wraps another service. */
  runWrapped(handler: Wrapped, input: Json, task: TaskContext): Promise<unknown>
}
