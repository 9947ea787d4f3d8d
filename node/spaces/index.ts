import { Refusal } from '../../did/refusal.ts'
import type { Core } from '../core/core.ts'
import { Table } from '../core/store/table.ts'
import { addArtifactRoutes } from './artifact-routes.ts'
import { Artifacts } from './artifacts.ts'
import { collect } from './collector.ts'
import { finishErasing } from './forget.ts'
import { forgetOperations } from './operations/forget.ts'
import { lineageOperations } from './operations/lineage.ts'
import { readOperations } from './operations/read.ts'
import { reshapeOperations } from './operations/reshape.ts'
import { reviewOperations } from './operations/review.ts'
import { searchOperations } from './operations/search.ts'
import { stateOperations } from './operations/state.ts'
import { writeOperations } from './operations/write.ts'
import { Proposer } from './proposer.ts'
import { Purger } from './purger.ts'
import { Queue } from './queue.ts'
import { Reviews } from './reviews.ts'
import { Search } from './search/index.ts'
import { mayUse, type SpaceRow, spaceNamed } from './space.ts'
import type { Spaces } from './spaces.ts'

export type { Spaces } from './spaces.ts'

export const spacesOperations = {
  ...writeOperations,
  ...readOperations,
  ...searchOperations,
  ...stateOperations,
  ...lineageOperations,
  ...reshapeOperations,
  ...forgetOperations,
  ...reviewOperations,
}

const ORPHAN_PAUSE_MS = 3_600_000

/** Registers the feature. Nothing is indexed or erased until `startSpaces`. */
export async function addSpaces(core: Core): Promise<Spaces> {
  const { api, store, retention } = core
  const spaces = {
    core,
    table: new Table<SpaceRow>('space/'),
    erasers: [],
    purger: new Purger(core),
  } as unknown as Spaces
  await spaces.table.load(store)
  spaces.queue = new Queue(spaces)
  spaces.proposer = new Proposer(spaces)
  spaces.reviews = new Reviews(spaces)
  spaces.artifacts = new Artifacts(spaces)
  spaces.search = new Search(spaces)

  api.add(spacesOperations, spaces)
  addArtifactRoutes(core, spaces.artifacts)
  api.eventFilters.push((principal, { space }) => typeof space !== 'string' || mayUse(principal, space))
  // Through the core's sweep, which pauses when the clock jumps.
  retention.add(async () => {
    for (const { name, retain = {} } of spaces.table.all())
      await sparing(core, () => collect(spaces, spaceNamed(name), retain, false))
    // A purge that the store refused would otherwise wait for the next erasure or start.
    await sparing(core, () => spaces.purger.run())
  })
  return spaces
}

export function startSpaces(spaces: Spaces): void {
  const { jobs, retention } = spaces.core
  spaces.search.start()
  jobs.run('finish erasing', async () => {
    for (const { name } of spaces.table.all())
      await jobs.persist(() => finishErasing(spaces, spaceNamed(name)))
  })
  jobs.every(
    'unnamed uploads',
    ORPHAN_PAUSE_MS,
    async () => retention.clockIsSteady() && spaces.artifacts.orphans(undefined, true),
  )
}

/** Forgetting needs the signer. While that is down, the rest of the sweep must still run. */
async function sparing({ log }: Core, run: () => Promise<unknown>): Promise<void> {
  try {
    await run()
  } catch (error) {
    if (!(error instanceof Refusal)) throw error
    log.warn('retention.postponed', { code: error.code })
  }
}
