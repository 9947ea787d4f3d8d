import { rmSync } from 'node:fs'
import { type Calls, createCalls } from '../client/calls.ts'
import { type Delegated, type DelegateOptions, delegateWith, type HireOptions } from '../client/delegate.ts'
import type { TaskFileCalls } from '../client/task-files.ts'
import { writePrivateFile } from '../config/home.ts'
import type { Json } from '../did/json.ts'
import type { Signer } from '../did/signer.ts'
import { timestamp } from '../did/time.ts'
import { addAttachments } from './attachments/index.ts'
import { addBridges, type Bridges, drainBridges } from './bridges/index.ts'
import { addConformance } from './conformance/index.ts'
import { createApiApp } from './core/api/app.ts'
import { OPERATOR } from './core/api/tokens.ts'
import { type Core, createCore } from './core/core.ts'
import { createEgress, createPolicy } from './core/egress/create.ts'
import { createLog } from './core/log.ts'
import type { P2pOptions } from './core/p2p/p2p.ts'
import { createPublicApp } from './core/public-app.ts'
import { httpsTransport } from './core/transport.ts'
import { sleep } from './core/world.ts'
import { addDirectory } from './directory/index.ts'
import { addFormats } from './formats/index.ts'
import { addHarnesses } from './harnesses/index.ts'
import { addHiring } from './hiring/index.ts'
import { addHub } from './hub/index.ts'
import { addIdentity, type Identity } from './identity/index.ts'
import { addLedger } from './ledger/index.ts'
import { addMessages } from './messages/index.ts'
import { addMove } from './move.ts'
import { type OpenHome, openHome } from './open-home.ts'
import { nodeOperations } from './operations.ts'
import type { NodeOptions } from './options.ts'
import { addPairing } from './pairing/index.ts'
import { addReputation } from './reputation/index.ts'
import { addSkills } from './skills/index.ts'
import { addSpaces, startSpaces } from './spaces/index.ts'
import {
  addTasks,
  embeddedFiles,
  type FunctionHandler,
  type OfferOptions,
  type OfferView,
  type Task,
  type Tasks,
} from './tasks/index.ts'
import { addTrust } from './trust/index.ts'
import { VERSION } from './version.ts'

export interface AnpNode {
  /** It changes with a new root or a move, as `url` does with the latter. */
  readonly did: string
  /** A did:key node has none. */
  readonly url: string | undefined
  /** There is none with `listen: false`. */
  readonly apiUrl: string | undefined
  /** Where others can dial it on libp2p. */
  readonly multiaddrs: string[]
  /** Uploads, reads and saves the files of tasks. */
  readonly files: TaskFileCalls
  /** Every operation of the local API, called in this process as the operator. */
  readonly api: Calls
  /** Offers a function. Do so again after each start: until then, its tasks are accepted and wait. */
  offer<Input = Json>(
    name: string,
    handler: FunctionHandler<Input>,
    options?: OfferOptions,
  ): Promise<OfferView>
  /** Delegates a task, and unless `detach` is set, waits for its final state. */
  delegate(peer: string, capability: string, input: unknown, options?: DelegateOptions): Promise<Delegated>
  /** As `delegate`, to the best worker that the directories have for the query. */
  hire(query: string, input: unknown, options?: HireOptions): Promise<Delegated>
  task(id: string): Promise<Task>
  /** Serves one public request. */
  fetch(request: Request): Promise<Response>
  /** Lets running handlers finish for up to `shutdown.drain`, then stops. */
  close(): Promise<void>
  /** Resolves once the node has stopped, whoever asked it to. */
  readonly closed: Promise<void>
}

// Time for last results to leave before the outbox stops. What does not is sent after the next start.
const LAST_LETTERS_MS = 1000
const LAST_LETTERS_POLL_MS = 10

/** Starts a node in this process, making its home first if there is none. */
export async function createNode(options: NodeOptions = {}): Promise<AnpNode> {
  return startNode(await openHome(options), options)
}

export async function startNode(opened: OpenHome, options: NodeOptions): Promise<AnpNode> {
  let core: Core | undefined
  try {
    const { home, settings, self, clock, random, store } = opened
    const log = createLog(
      settings.log.level,
      clock,
      options.log ?? ((line) => void process.stderr.write(line)),
    )
    const policy = createPolicy(settings)
    const egress = options.egress ?? createEgress(policy, settings, home)
    const world = { home, settings, self, clock, random, log, store, policy, egress }
    core = createCore(world, options.transports ?? [httpsTransport(egress)])
    return await run(core, opened, options)
  } catch (error) {
    await Promise.all([core?.jobs.stop(), core?.p2p.close()])
    await opened.close()
    throw error
  }
}

async function run(core: Core, opened: OpenHome, options: NodeOptions): Promise<AnpNode> {
  const { self, home, log, clock } = core
  const { listeners } = opened
  core.api.url = listeners.api?.url ?? ''
  await core.api.tokens.load()
  await core.lineage.load(core.store)
  const identity = await addIdentity(core, opened.self)
  await core.p2p.open(p2pOptionsOf(identity, options))
  const trust = await addTrust(core, identity)
  const attachments = await addAttachments(identity, trust)
  const spaces = await addSpaces(core, identity, trust, attachments)
  const tasks = await addTasks(core, identity, trust, spaces, attachments)
  const messages = await addMessages(identity, trust, attachments)
  const hub = await addHub(identity, trust)
  const pairing = await addPairing(identity, trust, tasks, hub)
  const ledger = await addLedger(identity, tasks)
  const directory = await addDirectory(identity, trust, tasks)
  const reputation = await addReputation(directory)
  addHiring(directory, reputation)
  addFormats(tasks.spaces)
  await addSkills(tasks)
  addHarnesses(tasks)
  const bridges = addBridges(tasks)
  addConformance(bridges)
  addMove({ identity, listeners: listeners.public })

  let stop = (): void => {}
  const closed = new Promise<void>((resolve) => (stop = resolve)).then(() => shutDown(tasks, bridges, opened))
  const startedAt = timestamp(clock.now())
  core.api.add(nodeOperations, { identity, spaces, tasks, startedAt, listeners: listeners.public, stop })

  await core.intake.start()
  await core.retention.start()
  await core.transact((work) => work.audit('node.started', { version: VERSION }))
  if (listeners.api)
    writePrivateFile(home.run, `${JSON.stringify({ pid: process.pid, apiUrl: core.api.url })}\n`)
  const publicApp = createPublicApp(core)
  core.audit.start()
  tasks.runner.start()
  tasks.follower.start()
  await core.outbox.start()
  listeners.public.serve(publicApp.fetch)
  core.p2p.start()
  listeners.api?.serve(createApiApp(core, VERSION).fetch)
  startSpaces(spaces)
  for (const feature of [attachments, messages, hub, pairing, ledger, directory, reputation]) feature.start()
  if (listeners.api) await hub.arrival()
  log.info('node.started', {
    did: self.did,
    url: self.url,
    apiUrl: listeners.api?.url,
    openTasks: tasks.open.size,
  })

  const api = createCalls((name, input, signal) =>
    core.api.invoke(name, input, { principal: OPERATOR, signal }),
  )
  const files = embeddedFiles(tasks)
  return {
    get did() {
      return self.did
    },
    get url() {
      return self.url
    },
    apiUrl: listeners.api?.url,
    get multiaddrs() {
      return core.p2p.multiaddrs
    },
    api,
    files,
    async offer(name, handler, options) {
      const { functions } = tasks.runner
      const before = functions.get(name)
      functions.set(name, handler as FunctionHandler)
      return api.offers.add({ ...options, name, handler: { type: 'function' } }).catch((error: unknown) => {
        if (before === undefined) functions.delete(name)
        else functions.set(name, before)
        throw error
      })
    },
    delegate: (peer, capability, input, options) =>
      delegateWith({ ...api, files }, { peer, capability, input }, options),
    hire: (query, input, options) => delegateWith({ ...api, files }, { query, input }, options),
    task: (id) => api.tasks.get({ id }),
    fetch: async (request) => publicApp.fetch(request),
    close() {
      stop()
      return closed
    },
    closed,
  }
}

/** A program that brings its own transports, or carries every request in and out itself, gets no sockets of libp2p's. */
function p2pOptionsOf({ own, peers }: Identity, options: NodeOptions): P2pOptions | undefined {
  const { transports, egress, listen, resolveHost } = options
  if (transports !== undefined || (egress !== undefined && listen === false)) return undefined
  const { publicKey } = own.keyring.current.libp2p
  const key = own.keyring.signer('libp2p', publicKey, publicKey) as Signer
  return { key, locate: (url) => peers.locator.identify(url), resolveHost }
}

/** Both listeners stay up while handlers finish: those call the local API, and requesters may still cancel. */
async function shutDown(tasks: Tasks, bridges: Bridges, opened: OpenHome): Promise<void> {
  const { core } = tasks
  const { intake, outbox, jobs, clock, log, settings, home } = core
  log.info('node.stopping', { openTasks: tasks.open.size })
  intake.draining = true
  await Promise.all([
    tasks.runner.drain(settings.shutdown.drain),
    drainBridges(bridges, settings.shutdown.drain),
  ])
  const until = clock.monotonic() + LAST_LETTERS_MS
  while (outbox.inFlight > 0 && clock.monotonic() < until) await sleep(clock, LAST_LETTERS_POLL_MS)
  outbox.stop()
  tasks.follower.stop()
  const stopped = jobs.stop()
  tasks.open.release()
  await Promise.all([core.egress.close(), core.p2p.close(), bridges.services.close()])
  await stopped
  await core
    .transact((work) => work.audit('node.stopped', {}))
    .then(() => core.audit.seal())
    .catch(() => {})
  if (opened.listeners.api) rmSync(home.run, { force: true })
  await opened.close()
  log.info('node.stopped')
}
