import type { Attachments } from '../attachments/index.ts'
import type { Core } from '../core/core.ts'
import { Serial } from '../core/serial.ts'
import type { Identity } from '../identity/index.ts'
import type { Spaces } from '../spaces/index.ts'
import type { Trust } from '../trust/index.ts'
import { listFor } from './access.ts'
import { clearWorkspaces } from './handlers/workspace.ts'
import { type EndHook, NO_PURSE } from './hooks.ts'
import { answer } from './methods/answer.ts'
import { cancel } from './methods/cancel.ts'
import { get } from './methods/get.ts'
import { negotiate } from './methods/negotiate.ts'
import { release } from './methods/release.ts'
import { submit } from './methods/submit.ts'
import { update } from './methods/update.ts'
import { Offers } from './offers.ts'
import { OpenTasks } from './open-tasks.ts'
import { evidenceOperations } from './operations/evidence.ts'
import { addFileRoute, fileOperations } from './operations/files.ts'
import { negotiateOperations } from './operations/negotiate.ts'
import { offerOperations } from './operations/offers.ts'
import { steerOperations } from './operations/steer.ts'
import { taskOperations } from './operations/tasks.ts'
import { workOperations } from './operations/work.ts'
import { pruneTasks } from './prune.ts'
import { Follower } from './requester/follower.ts'
import { Mover } from './requester/mover.ts'
import { Plans } from './requester/plans.ts'
import { Submitter } from './requester/submitter.ts'
import { SharedObjects } from './shared-objects.ts'
import { addTaskGrants } from './sharing.ts'
import type { Tasks } from './tasks.ts'
import { maySee, type Seen } from './view.ts'
import { noteArrival } from './worker/arrivals.ts'
import { authenticateAttempt } from './worker/leases.ts'
import { Reporter } from './worker/reporter.ts'
import { Runner } from './worker/runner.ts'
import { TermsBook } from './worker/terms-book.ts'
import { attemptsOf } from './worker/uploads.ts'

export { type Bridge, Guarantee, lacksOf, Protocol } from './bridge.ts'
export { embeddedFiles } from './embedded-files.ts'
export { dropUnheld, MAX_TASK_FILES, sizeOf, toCargo } from './files.ts'
export { examineOffers } from './findings.ts'
export { spawnLasting } from './handlers/command.ts'
export { CutOff, type FunctionHandler, type TaskContext, TaskFailure } from './handlers/handler.ts'
export { signalGroup } from './handlers/process-group.ts'
export { createWebhookSecret, postWebhook } from './handlers/webhook.ts'
export { createWorkspace, lookUpUser } from './handlers/workspace.ts'
export type { Ended, Purse } from './hooks.ts'
export { putOffers } from './offering/changes.ts'
export { checkCommand, checkOfferSchema } from './offering/checks.ts'
export { type OfferOptions, OfferTerms, OfferView } from './offering/shapes.ts'
export type { Offer, Wrapped } from './offers.ts'
export { createTask, Order } from './operations/tasks.ts'
export { checkSchema, maxValueBytes, readBytes, readInput, spill, toPayload } from './payload.ts'
export { charge, checkRoom } from './quota.ts'
export type { RequesterTask, TaskRecord, WorkerTask } from './record.ts'
export { advance, partKey, readOpen, save, shorten, TASK_PREFIX, taskKey } from './record.ts'
export { type Candidate, type PassedOver, passedOver } from './requester/choice.ts'
export { type Needs, needsNode, readRules, type Search } from './requester/delegate.ts'
export { abandon, CANCELED_UNSENT, conclude } from './requester/letters.ts'
export { checkPrice, overPrice, type Wish } from './requester/plans.ts'
export { screen, vet } from './requester/vetting.ts'
export type { Tasks } from './tasks.ts'
export { requireVisible, Task, viewOf as viewTask } from './view.ts'
export { acceptBridged, accountOf, admitBridged, type Caller } from './worker/bridged.ts'
export { aliasKey } from './worker/find.ts'
export { cancellation, failure, finish, NO_FILES } from './worker/finish.ts'
export { takeAnswer } from './worker/leases.ts'

export const tasksOperations = {
  ...offerOperations,
  ...negotiateOperations,
  ...taskOperations,
  ...steerOperations,
  ...evidenceOperations,
  ...fileOperations,
  ...workOperations,
}

/** Registers the feature and loads its open tasks. Nothing runs until `runner` and `follower` start. */
export async function addTasks(
  core: Core,
  { peers, description, steward, own }: Identity,
  trust: Trust,
  spaces: Spaces,
  attachments: Attachments,
): Promise<Tasks> {
  const { gate, api, store } = core
  const tasks = {
    core,
    peers,
    description,
    trust,
    spaces,
    attachments,
    hasDeviceKey: () => own.keyring.hasDeviceKey,
    offers: new Offers(peers),
    open: new OpenTasks(core),
    objects: new SharedObjects(store),
    terms: new TermsBook(core),
    checks: new Serial(),
    onEnd: [] as EndHook[],
    onBridgedChange: [] as Tasks['onBridgedChange'],
    onPrune: [] as Tasks['onPrune'],
    purse: NO_PURSE,
  } as Tasks
  tasks.runner = new Runner(tasks)
  tasks.reporter = new Reporter(tasks)
  tasks.plans = new Plans(tasks)
  tasks.submitter = new Submitter(tasks)
  tasks.follower = new Follower(tasks)
  tasks.mover = new Mover(tasks)
  await clearWorkspaces(core.home)
  await tasks.offers.table.load(store)
  await tasks.open.load()
  addTaskGrants(tasks)

  gate.add(negotiate, tasks)
  gate.add(submit, tasks)
  gate.add(get, tasks)
  gate.add(cancel, tasks)
  gate.add(answer, tasks)
  gate.add(update, tasks)
  gate.add(release, tasks)
  api.add(tasksOperations, tasks)
  addFileRoute(tasks)
  attachments.serveAttempts(attemptsOf(tasks))
  attachments.onSettled.push((work, holder, failure) => noteArrival(tasks, work, holder, failure))
  api.authenticators.push((token) => authenticateAttempt(tasks, token))
  api.eventFilters.push(
    (principal, { task, role, peer, reach }) =>
      task === undefined || maySee(tasks, principal, { id: task, role, peer, reach } as Seen),
  )
  // A worker that this node has hired is no stranger when it reports.
  core.acquaintances.push((did) => {
    const standing = tasks.open.hasHired(did) ? 'named' : tasks.offers.standing(did)
    // Anyone can invent an earlier DID of their own under somebody's domain.
    return standing === 'grouped' && core.lineage.successorOf(did) !== undefined ? undefined : standing
  })
  core.retention.add((cutoffMs) => pruneTasks(tasks, cutoffMs))
  description.list = async (visit) => {
    const { offers, asks } = await listFor(tasks, visit)
    return { capabilities: offers.map(({ capability }) => capability), asks }
  }
  steward.contacts.push(
    () => tasks.open.all().flatMap(({ peer, bridge }) => (bridge ? [] : [peer])),
    () => tasks.offers.all().flatMap(({ allow }) => allow),
  )
  return tasks
}
