import { rmSync } from 'node:fs'
import { writePrivateFile } from '../config/home.ts'
import type { Signer } from '../did/signer.ts'
import { timestamp } from '../did/time.ts'
import { assemble, createWorld, type Features } from './assemble.ts'
import { drainBridges } from './bridges/index.ts'
import { createApiApp } from './core/api/app.ts'
import { type Core, createCore } from './core/core.ts'
import type { P2pOptions } from './core/p2p/p2p.ts'
import { createProbeApp } from './core/probes.ts'
import { createPublicApp } from './core/public-app.ts'
import { httpsTransport } from './core/transport.ts'
import { sleep, within } from './core/world.ts'
import type { Identity } from './identity/index.ts'
import { addMove } from './move.ts'
import type { OpenHome } from './open-home.ts'
import { nodeOperations } from './operations.ts'
import type { NodeOptions } from './options.ts'
import { addReload } from './reload.ts'
import { addReplicas } from './replicas.ts'
import type { Tasks } from './tasks/index.ts'
import { VERSION } from './version.ts'

/** A node from one opening of its store to the closing. */
export interface Run {
  core: Core
  tasks: Tasks
  fetch(request: Request): Promise<Response> | Response
  stop(): void
  /** Resolves once it has stopped. It gives the reason where it lost its place among the replicas, and did so by itself. */
  ended: Promise<string | undefined>
}

// Time for last results to leave before the outbox stops. What does not is sent after the next start.
const LAST_LETTERS_MS = 1000
const LAST_LETTERS_POLL_MS = 10
// What the settings file declares is in force before the first request, unless it waits on a peer's answer.
const DECLARED_BEFORE_SERVING_MS = 1000
const DECLARED_BEFORE_READY_MS = 3000

export async function run(opened: OpenHome, options: NodeOptions): Promise<Run> {
  let core: Core | undefined
  try {
    const world = createWorld(opened, options)
    core = createCore(world, options.transports ?? [httpsTransport(world.egress)])
    return await serve(core, opened, options)
  } catch (error) {
    await Promise.all([core?.jobs.stop(), core?.p2p.close()])
    await opened.close()
    throw error
  }
}

async function serve(core: Core, opened: OpenHome, options: NodeOptions): Promise<Run> {
  const { self, home, log, clock, replicas } = core
  const { listeners } = opened
  core.api.url = listeners.api?.url ?? ''
  const features = await assemble(core, opened.self, (identity) => p2pOptionsOf(identity, options))
  const { identity, spaces, tasks, declared } = features
  await addMove(identity, listeners.public)
  await addReplicas(identity)
  addReload(features, listeners.public, options)
  declared.check(core.settings)

  let isAsked = false
  let end = (): void => {}
  const stop = (): void => ((isAsked = true), end())
  const ending = new Promise<void>((resolve) => (end = resolve))
  const startedAt = timestamp(clock.now())
  core.api.add(nodeOperations, { identity, spaces, tasks, startedAt, listeners: listeners.public, stop })

  await core.intake.start()
  await core.retention.start()
  await core.transact((work) => work.audit('node.started', { version: VERSION, replica: replicas.id }))
  const declaring = declared.apply(core.settings)
  await within(clock, DECLARED_BEFORE_SERVING_MS, declaring)
  if (listeners.api)
    writePrivateFile(home.run, `${JSON.stringify({ pid: process.pid, apiUrl: core.api.url })}\n`)
  const publicApp = createPublicApp(core)
  tasks.runner.start()
  tasks.follower.start()
  await core.outbox.start()
  listeners.public.serve(publicApp.fetch, log)
  core.p2p.start()
  listeners.api?.serve(createApiApp(core, VERSION).fetch, log)
  listeners.probes?.serve(createProbeApp(core).fetch, log)
  features.start()
  if (listeners.api)
    await Promise.all([features.hub.arrival(), within(clock, DECLARED_BEFORE_READY_MS, declaring)])
  log.info('node.started', {
    did: self.did,
    url: self.url,
    apiUrl: listeners.api?.url,
    replica: replicas.id,
    openTasks: tasks.open.size,
  })

  const lost = core.store.shared?.lost
  if (lost?.aborted) end()
  lost?.addEventListener('abort', end)
  const ended = ending
    .then(() => shutDown(features, opened))
    .then(() => (isAsked ? undefined : core.store.fault))
  return { core, tasks, fetch: publicApp.fetch, stop, ended }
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
async function shutDown({ tasks, bridges, flush }: Features, opened: OpenHome): Promise<void> {
  const { core } = tasks
  const { intake, outbox, jobs, clock, log, settings, home, store, replicas } = core
  // Nothing that a replica does counts once it is fenced off, and others may be running its tasks again.
  const isLost = store.shared?.lost.aborted === true
  const drainMs = isLost ? 0 : settings.shutdown.drain
  if (isLost) log.warn('replica.lost', { reason: store.fault })
  else log.info('node.stopping', { openTasks: tasks.open.size })
  intake.draining = true
  await Promise.all([tasks.runner.drain(drainMs), drainBridges(bridges, drainMs)])
  const until = clock.monotonic() + Math.min(LAST_LETTERS_MS, drainMs)
  while (outbox.inFlight > 0 && clock.monotonic() < until) await sleep(clock, LAST_LETTERS_POLL_MS)
  outbox.stop()
  tasks.follower.stop()
  const stopped = jobs.stop()
  tasks.open.release()
  await Promise.all([core.egress.close(), core.p2p.close(), bridges.services.close()])
  await stopped
  await flush()
  await core
    .transact((work) => work.audit('node.stopped', { replica: replicas.id }))
    .then(() => core.audit.seal())
    .catch(() => {})
  if (opened.listeners.api) rmSync(home.run, { force: true })
  await opened.close()
  log.info('node.stopped')
}
