import type { Identity } from '../identity/index.ts'
import type { Tasks } from '../tasks/index.ts'
import type { Trust } from '../trust/index.ts'
import { Access } from './access.ts'
import { Asker } from './asker.ts'
import { addCrawl, crawlOperations } from './crawl/index.ts'
import type { Directory } from './directory.ts'
import { Feed } from './feed.ts'
import { Following } from './following.ts'
import { addHost } from './host.ts'
import { Memberships } from './member/memberships.ts'
import { federationOperations } from './operations/federation.ts'
import { memberOperations } from './operations/members.ts'
import { membershipOperations } from './operations/membership.ts'
import { Review } from './review.ts'
import { addSearch } from './search/index.ts'
import { examine, findTroubles, warnOfStranded } from './trouble.ts'

export type { Directory } from './directory.ts'
export type { Apply, Kind, Source } from './feed.ts'
export * from './search/exports.ts'
export { checkDirectorySettings } from './settings.ts'
export { needsLookUp, verifySigned } from './signers.ts'

const operations = { ...membershipOperations, ...federationOperations, ...memberOperations }

export const directoryOperations = { ...operations, ...crawlOperations }

export async function addDirectory(identity: Identity, trust: Trust, tasks: Tasks): Promise<Directory> {
  const { core } = identity
  const isHost = core.settings.directory.allow.length > 0
  const directory = { core, identity, trust, tasks, isHost, feed: new Feed(core) } as Directory
  const asker = new Asker(directory)
  directory.access = new Access(directory)
  directory.ask = (...given) => asker.ask(...given)
  directory.vouchers = () => asker.vouchers()
  directory.addMethod = (method, service) => asker.addMethod(method, service)
  directory.following = new Following(directory)
  directory.review = new Review(directory)
  const memberships = (directory.memberships = new Memberships(directory))
  directory.used = () => {
    const joined = memberships.table.all().flatMap(({ did, use }) => (use === 'none' ? [] : [did]))
    const all = [...(isHost ? [core.self.did] : []), ...joined].map((did) => core.lineage.latest(did))
    return [...new Set(all)].filter((did) =>
      did === core.self.did ? isHost : !identity.peers.isBlocked(did),
    )
  }
  await memberships.load()
  await asker.load()
  core.api.add(operations, directory)
  core.troubles.push(() => findTroubles(directory)[0]?.message)
  identity.examiners.push(() => (core.replicas.isKeeper ? examine(directory) : []))
  if (!isHost) await warnOfStranded(directory)
  const host = isHost ? [await addHost(directory)] : []
  const parts = [...host, await addSearch(directory)]
  const keepers = [memberships, await addCrawl(directory)]
  directory.start = () => {
    for (const part of parts) part.start()
    core.replicas.asKeeper(() => keepers.forEach((part) => part.start()))
  }
  return directory
}
