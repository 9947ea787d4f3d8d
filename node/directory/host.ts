import { Serial } from '../core/serial.ts'
import type { Directory } from './directory.ts'
import { listingKind } from './listing-kind.ts'
import { pruneListings } from './listings.ts'
import { changes } from './methods/changes.ts'
import { register } from './methods/register.ts'
import { withdraw } from './methods/withdraw.ts'
import { Pace } from './pace.ts'

/** All that only a node which is a directory does. */
export async function addHost(directory: Directory): Promise<{ start(): void }> {
  const { core, access, feed, following, review } = directory
  await access.load()
  await feed.load()
  await following.load()
  feed.add(listingKind(directory))
  const desk = { directory, pace: new Pace(core.clock) }
  directory.addMethod(register, desk)
  directory.addMethod(withdraw, desk)
  directory.addMethod(changes, { directory, strangers: { open: 0, turns: new Serial() } })
  core.retention.add((_cutoffMs, nowMs) => pruneListings(directory, nowMs))
  core.api.eventFilters.push(({ scope }, { type }) => scope === 'admin' || !type.startsWith('member.'))
  access.onChange = review.nudge
  return {
    start() {
      const ruled = access.start()
      core.jobs.run('directory rules', () => ruled)
      core.replicas.asKeeper(() => {
        following.start()
        // The rules come first, so that a restart drops nobody whom a URL in them names.
        core.jobs.run('directory review', () => ruled.then(() => review.keepUp()))
      })
    },
  }
}
