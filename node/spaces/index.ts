import { Refusal } from '../../did/refusal.ts'
import type { Attachments } from '../attachments/index.ts'
import type { Core } from '../core/core.ts'
import { Table } from '../core/store/table.ts'
import type { Identity } from '../identity/index.ts'
import type { Trust } from '../trust/index.ts'
import { addArtifactRoutes, artifactOperations } from './artifact-routes.ts'
import { Artifacts } from './artifacts.ts'
import { Deposits } from './bytes/deposits.ts'
import { Loans } from './bytes/loans.ts'
import { ArtifactReader } from './bytes/reader.ts'
import { Shipper } from './bytes/shipper.ts'
import { Stocker } from './bytes/stocker.ts'
import { collect } from './collector.ts'
import { Copies } from './copies/copies.ts'
import { Follower } from './copies/follower.ts'
import { finishErasing } from './forget.ts'
import { Book } from './grants/book.ts'
import { Requests } from './grants/requests.ts'
import { Handoffs } from './handoff/handoffs.ts'
import { Merger } from './merge/merger.ts'
import { borrowOperations } from './operations/borrow.ts'
import { forgetOperations } from './operations/forget.ts'
import { grantOperations } from './operations/grants.ts'
import { handoffOperations } from './operations/handoff.ts'
import { lineageOperations } from './operations/lineage.ts'
import { proposeOperations } from './operations/propose.ts'
import { readOperations } from './operations/read.ts'
import { reshapeOperations } from './operations/reshape.ts'
import { reviewOperations } from './operations/review.ts'
import { searchOperations } from './operations/search.ts'
import { sentOperations } from './operations/sent.ts'
import { shareOperations } from './operations/share.ts'
import { spaceOperations } from './operations/spaces.ts'
import { stateOperations } from './operations/state.ts'
import { writeOperations } from './operations/write.ts'
import { Proposer } from './proposer.ts'
import { Purger } from './purger.ts'
import { Queue } from './queue.ts'
import { Sender } from './remote/sender.ts'
import { Reviews } from './reviews.ts'
import { Search } from './search/index.ts'
import { addSharing, startSharing } from './sharing.ts'
import { mayUse, type SpaceRow, spaceNamed } from './space.ts'
import type { Spaces } from './spaces.ts'

export { isOwn } from './copies/author.ts'
export { RANGES } from './copies/erase.ts'
export { diffOf } from './diff.ts'
export type { Author, Put, Remove, Step } from './draft.ts'
export { finishErasing, forget } from './forget.ts'
export { end as endGrant, endWithTask, sweepGrants } from './grants/end.ts'
export { authorizeSharing, give, WEEK_MS } from './grants/give.ts'
export { take } from './grants/held.ts'
export { forgottenPrefix, readForgottenIn } from './indexes.ts'
export { artifactIn } from './install.ts'
export { listRecords } from './listing.ts'
export { existing, explainAbsence } from './operations/inputs.ts'
export { Outcome, refusalOf, requireCommit } from './outcome.ts'
export { foresee } from './policy.ts'
export {
  dueOf,
  type Getter,
  type Head,
  type Reading,
  type Revision,
  readCurrent,
  readHead,
  readInForce,
  readRevision,
  readSuccessors,
  revisionsFrom,
} from './records.ts'
export { stepsOf } from './review-steps.ts'
export { type Review, readCandidate } from './reviews.ts'
export { queryWords } from './search/query-words.ts'
export { storedWordsOf } from './search/shortlist.ts'
export { respellingsOf, stemOf, termsOf, wordsOf } from './search/words.ts'
export { examineCopies } from './sharing.ts'
export {
  authorize,
  commitKey,
  DEFAULT_SPACE,
  findingsKey,
  fingerprint,
  headPrefix,
  InSpace,
  ORDER_PREFIX,
  orderPrefix,
  type Space,
  type SpaceRow,
  spaceNamed,
  stateKey,
} from './space.ts'
export { noSuchSpace } from './space-view.ts'
export type { Spaces } from './spaces.ts'
export { isWrittenHere, readState, requireWriter } from './standing.ts'
export type { Turn } from './turn.ts'
export { timesOf } from './view.ts'

export const spacesOperations = {
  ...writeOperations,
  ...readOperations,
  ...searchOperations,
  ...stateOperations,
  ...lineageOperations,
  ...reshapeOperations,
  ...forgetOperations,
  ...reviewOperations,
  ...proposeOperations,
  ...spaceOperations,
  ...shareOperations,
  ...borrowOperations,
  ...grantOperations,
  ...sentOperations,
  ...handoffOperations,
  ...artifactOperations,
}

const PURGE_PAUSE_MS = 60_000
const ORPHAN_PAUSE_MS = 3_600_000

/** Registers the feature. Nothing is indexed until `search` starts, nor erased until `startSpaces`. */
export async function addSpaces(
  core: Core,
  identity: Identity,
  trust: Trust,
  attachments: Attachments,
): Promise<Spaces> {
  const { api, store, retention } = core
  const spaces = {
    core,
    peers: identity.peers,
    trust,
    attachments,
    table: new Table<SpaceRow>('space/'),
    erasers: [],
    purger: new Purger(core),
    merger: new Merger(core),
    grants: new Book(core),
    requests: new Requests(core),
  } as unknown as Spaces
  await spaces.table.load(store)
  spaces.queue = new Queue(spaces)
  spaces.proposer = new Proposer(spaces)
  spaces.reviews = new Reviews(spaces)
  spaces.artifacts = new Artifacts(spaces)
  spaces.copies = new Copies(spaces)
  spaces.search = new Search(spaces)
  spaces.sender = new Sender(spaces)
  spaces.follower = new Follower(spaces)
  spaces.handoffs = new Handoffs(spaces)
  spaces.artifactReader = new ArtifactReader(spaces)
  spaces.deposits = new Deposits(spaces)
  spaces.loans = new Loans(spaces)
  spaces.shipper = new Shipper(spaces)
  spaces.stocker = new Stocker(spaces)
  await addSharing(spaces, identity)

  api.add(spacesOperations, spaces)
  addArtifactRoutes(spaces)
  api.eventFilters.push((principal, { space }) => typeof space !== 'string' || mayUse(principal, space))
  // Through the core's sweep, which pauses when the clock jumps.
  retention.add(async () => {
    for (const { name, retain = {} } of spaces.table.all())
      await sparing(core, () => collect(spaces, spaceNamed(name), retain, false))
  })
  return spaces
}

/** Begins what one replica does for all. */
export function startSpaces(spaces: Spaces): void {
  const { jobs, retention } = spaces.core
  startSharing(spaces)
  jobs.run('finish erasing', async () => {
    for (const { name } of spaces.table.all())
      await jobs.persist(() => finishErasing(spaces, spaceNamed(name)))
  })
  // What a failed write left due depends on no date, so it does not pause with pruning when the clock jumps.
  jobs.every('purge', PURGE_PAUSE_MS, () => sparing(spaces.core, () => spaces.purger.run()))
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
