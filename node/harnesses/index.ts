import type { Tasks } from '../tasks/index.ts'
import { agUiRoutes } from './ag-ui.ts'
import { storeRoutes } from './agent-protocol/store.ts'
import { threadRoutes } from './agent-protocol/threads.ts'

/** Serves, on the local API, the protocols that agents' frameworks and interfaces already speak. */
export function addHarnesses(tasks: Tasks): void {
  tasks.core.api.foreignRoutes.push(
    ...storeRoutes(tasks.spaces),
    ...threadRoutes(tasks.spaces),
    ...agUiRoutes(tasks),
  )
}
