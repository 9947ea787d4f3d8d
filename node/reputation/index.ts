import type { Directory } from '../directory/index.ts'

export const reputationOperations = {}

export interface Score {
  /** From 0 to 1. One of whom nothing trusted is known has 0.5. */
  value: number
  /** Why, a sentence each. */
  reasons: string[]
}

export interface Reputation {
  /** In the order of `workers`. A directory that has not answered in time is left out. */
  scores(workers: string[], directories: string[], withinMs: number): Promise<Score[]>
  start(): void
}

export async function addReputation(_directory: Directory): Promise<Reputation> {
  return { scores: async (workers) => workers.map(() => ({ value: 0.5, reasons: [] })), start() {} }
}
