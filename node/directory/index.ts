import { DIRECTORY_PROFILE } from '../../protocol/listing.ts'
import type { Identity } from '../identity/index.ts'
import type { Tasks } from '../tasks/index.ts'
import type { Trust } from '../trust/index.ts'
import { addCrawl, crawlOperations } from './crawl/index.ts'
import type { Directory } from './directory.ts'
import { addSearch } from './search/index.ts'

export type { Directory } from './directory.ts'
export * from './search/exports.ts'

export const directoryOperations = { ...crawlOperations }

export async function addDirectory(identity: Identity, trust: Trust, tasks: Tasks): Promise<Directory> {
  const { core } = identity
  const directory: Directory = {
    core,
    identity,
    trust,
    tasks,
    isHost: core.settings.directory.allow.length > 0,
    used: () => [],
    ask: (to, method, body) => identity.ask({ to, method, profile: DIRECTORY_PROFILE, body }),
    start() {
      for (const part of parts) part.start()
    },
  }
  const parts = [await addSearch(directory), await addCrawl(directory)]
  return directory
}
