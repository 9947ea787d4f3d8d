import type { Identity } from '../identity/index.ts'
import type { Tasks } from '../tasks/index.ts'
import type { Trust } from '../trust/index.ts'
import { Access } from './access.ts'
import { Asker } from './asker.ts'
import { addCrawl, crawlOperations } from './crawl/index.ts'
import type { Directory } from './directory.ts'
import { Feed } from './feed.ts'
import { addSearch } from './search/index.ts'

export type { Directory } from './directory.ts'
export type { Apply, Kind, Source } from './feed.ts'
export * from './search/exports.ts'
export { carriable, verifySigned } from './signers.ts'

export const directoryOperations = { ...crawlOperations }

export async function addDirectory(identity: Identity, trust: Trust, tasks: Tasks): Promise<Directory> {
  const { core } = identity
  const isHost = core.settings.directory.allow.length > 0
  const directory = { core, identity, trust, tasks, isHost, feed: new Feed(core) } as Directory
  const asker = new Asker(directory)
  directory.access = new Access(directory)
  directory.ask = (...given) => asker.ask(...given)
  directory.addMethod = (method, service) => asker.addMethod(method, service)
  directory.used = () => (isHost ? [core.self.did] : [])
  if (isHost) await Promise.all([directory.access.load(), directory.feed.load()])
  const parts = [await addSearch(directory), await addCrawl(directory)]
  directory.start = () => {
    for (const part of parts) part.start()
  }
  return directory
}
