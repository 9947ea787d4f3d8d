import type { Directory } from '../directory/index.ts'
import type { Reputation } from '../reputation/index.ts'
import type { Hiring } from './hiring.ts'
import { hiringOperations } from './operations.ts'

export { hiringOperations }

export function addHiring(directory: Directory, reputation: Reputation): void {
  const { core, tasks } = directory
  core.api.add(hiringOperations, { core, tasks, directory, reputation } satisfies Hiring)
}
