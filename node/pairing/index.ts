import type { Hub } from '../hub/index.ts'
import type { Identity } from '../identity/index.ts'
import type { Tasks } from '../tasks/index.ts'
import type { Trust } from '../trust/index.ts'

export interface Pairing {
  /** Begins its work in the background. */
  start(): void
}

export const pairingOperations = {}

export async function addPairing(
  _identity: Identity,
  _trust: Trust,
  _tasks: Tasks,
  _hub: Hub,
): Promise<Pairing> {
  return { start() {} }
}
