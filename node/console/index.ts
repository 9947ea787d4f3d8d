import type { Tasks } from '../tasks/index.ts'
import { activityOperations, Latest, Samples } from './activity.ts'
import { importFile } from './import-file.ts'
import { pageRoutes } from './page.ts'
import { Sessions, sessionOperations } from './sessions.ts'

export type { ImportReport } from './import-file.ts'

export const consoleOperations = { ...sessionOperations, ...activityOperations }

export function addConsole(tasks: Tasks): void {
  const { api } = tasks.core
  const sessions = new Sessions(tasks.core)
  api.authenticators.push(async (token) => sessions.find(token))
  api.add(sessionOperations, sessions)
  api.add(activityOperations, { tasks, samples: new Samples(tasks), latest: new Latest() })
  api.addBytes('transfers.importFile', importFile(tasks.core, sessions))
  api.pageRoutes.push(...pageRoutes(sessions))
}
