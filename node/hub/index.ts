import type { Identity } from '../identity/index.ts'
import type { Trust } from '../trust/index.ts'

export interface Hub {
  /** Begins its work in the background. */
  start(): void
}

export const hubOperations = {}

export async function addHub(_identity: Identity, _trust: Trust): Promise<Hub> {
  return { start() {} }
}
