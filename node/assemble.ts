import { addAttachments } from './attachments/index.ts'
import { addBackup } from './backup/index.ts'
import { addBridges, type Bridges } from './bridges/index.ts'
import { addConformance } from './conformance/index.ts'
import { addConsole } from './console/index.ts'
import type { Core, World } from './core/core.ts'
import { createEgress, createPolicy } from './core/egress/create.ts'
import { createLog } from './core/log.ts'
import type { P2pOptions } from './core/p2p/p2p.ts'
import { Declared } from './declared/index.ts'
import { addDirectory } from './directory/index.ts'
import { addFormats } from './formats/index.ts'
import { addHarnesses } from './harnesses/index.ts'
import { addHiring } from './hiring/index.ts'
import { addHub, type Hub } from './hub/index.ts'
import { addIdentity, type Identity, type Own } from './identity/index.ts'
import { addLedger } from './ledger/index.ts'
import { addMessages } from './messages/index.ts'
import { addMonitoring } from './monitoring/index.ts'
import type { NodeOptions } from './options.ts'
import { addPairing } from './pairing/index.ts'
import { addReputation } from './reputation/index.ts'
import { addSkills } from './skills/index.ts'
import { addSpaces, type Spaces, startSpaces } from './spaces/index.ts'
import { addTasks, type Tasks } from './tasks/index.ts'
import { addTrust } from './trust/index.ts'
import { VERSION } from './version.ts'

export interface Features {
  identity: Identity
  spaces: Spaces
  tasks: Tasks
  hub: Hub
  bridges: Bridges
  declared: Declared
  /** Sends the spans that are still in memory. */
  flush: () => Promise<void>
  /** Begins their work in the background. */
  start(): void
}

export function createWorld(
  opened: Omit<World, 'log' | 'policy' | 'egress'>,
  options: Pick<NodeOptions, 'log' | 'egress' | 'serviceEgress'>,
): World {
  const { home, settings, self, clock, random, store, replicas, bucket } = opened
  const log = createLog(settings.log, clock, options.log ?? ((line) => void process.stderr.write(line)))
  const policy = createPolicy(settings)
  const egress = options.egress ?? createEgress(policy, settings, home)
  const { serviceEgress } = options
  return { home, settings, self, clock, random, log, store, replicas, bucket, policy, egress, serviceEgress }
}

/** Registers every feature with the core. Nothing runs until they are started. */
export async function assemble(
  core: Core,
  own: Own,
  p2pOf: (identity: Identity) => P2pOptions | undefined = () => undefined,
): Promise<Features> {
  await core.api.tokens.load()
  await core.lineage.load(core.store)
  await core.suspension.table.load(core.store)
  const identity = await addIdentity(core, own)
  await core.p2p.open(p2pOf(identity))
  const trust = await addTrust(core, identity)
  const attachments = await addAttachments(identity)
  const spaces = await addSpaces(core, identity, trust, attachments)
  const tasks = await addTasks(core, identity, trust, spaces, attachments)
  const messages = await addMessages(identity, trust, attachments)
  const hub = await addHub(identity, trust)
  await addPairing(identity, tasks, hub)
  const ledger = await addLedger(identity, tasks)
  const directory = await addDirectory(identity, trust, tasks)
  const reputation = await addReputation(directory)
  addHiring(directory, reputation)
  addFormats(tasks.spaces)
  await addSkills(tasks)
  addHarnesses(tasks)
  const bridges = addBridges(tasks)
  addConformance(bridges)
  await addBackup(identity)
  const { flush } = addMonitoring(tasks, VERSION)
  addConsole(tasks)
  const start = (): void => {
    spaces.search.start()
    for (const feature of [attachments, hub, directory]) feature.start()
    core.replicas.asKeeper(() => {
      core.audit.start()
      startSpaces(spaces)
      for (const feature of [messages, ledger]) feature.start()
      core.errands.serve()
    })
  }
  return { identity, spaces, tasks, hub, bridges, declared: new Declared(identity), flush, start }
}
