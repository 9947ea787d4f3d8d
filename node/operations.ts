import { z } from 'zod'
import { withoutPassword } from '../config/sections/store.ts'
import { TaskState } from '../protocol/task.ts'
import type { attachmentsOperations } from './attachments/index.ts'
import type { backupOperations } from './backup/index.ts'
import type { bridgesOperations } from './bridges/index.ts'
import type { conformanceOperations } from './conformance/index.ts'
import type { consoleOperations } from './console/index.ts'
import { defineOperation } from './core/api/operation.ts'
import type { directoryOperations } from './directory/index.ts'
import type { formatsOperations } from './formats/index.ts'
import type { hiringOperations } from './hiring/index.ts'
import type { hubOperations } from './hub/index.ts'
import { examine, handleOf, type Identity, type identityOperations } from './identity/index.ts'
import type { ledgerOperations } from './ledger/index.ts'
import type { PublicListeners } from './listeners.ts'
import type { messagesOperations } from './messages/index.ts'
import type { moveOperations } from './move.ts'
import { examineP2p } from './p2p-doctor.ts'
import type { pairingOperations } from './pairing/index.ts'
import type { reloadOperations } from './reload.ts'
import { ReplicaView, viewReplicas } from './replicas.ts'
import type { reputationOperations } from './reputation/index.ts'
import type { skillsOperations } from './skills/index.ts'
import { examineCopies, type Spaces, type spacesOperations } from './spaces/index.ts'
import { examineOffers, type Tasks, type tasksOperations } from './tasks/index.ts'
import type { trustOperations } from './trust/index.ts'
import { VERSION } from './version.ts'

/** The running node as a whole. */
export interface Whole {
  identity: Identity
  spaces: Spaces
  tasks: Tasks
  startedAt: string
  listeners: PublicListeners
  stop(): void
}

export const nodeOperations = {
  'node.status': defineOperation({
    route: 'GET /v1/status',
    summary: 'Who the node is, and how it stands',
    scope: 'agent',
    input: z.strictObject({}),
    output: z.object({
      did: z.string(),
      name: z.string(),
      url: z.string().nullable(),
      apiUrl: z.string(),
      handle: z.string().optional(),
      multiaddrs: z.array(z.string()),
      rootKey: z.string().describe('The root key as a did:key, which "verify --signer" takes'),
      version: z.string(),
      pid: z.number(),
      startedAt: z.string(),
      ready: z.boolean(),
      obstacle: z.string().optional().describe('Why it takes no new work, when it is not ready'),
      troubles: z.array(z.string()).describe('Why it is degraded, if it is'),
      store: z.string().describe('level, or the URL of its database without the password'),
      replicas: z.array(ReplicaView).optional().describe('Given where the store is a database'),
      offers: z.number(),
      peers: z.number(),
      openTasks: z.partialRecord(TaskState, z.number()),
      outbox: z.number().describe('Messages that wait to be delivered'),
    }),
    handle(_input, _asker, { identity: { core, peers }, tasks, startedAt }: Whole) {
      const { self, settings, api, intake, outbox } = core
      const openTasks: Partial<Record<TaskState, number>> = {}
      for (const { state } of tasks.open.all()) openTasks[state] = (openTasks[state] ?? 0) + 1
      const obstacle = intake.obstacle()?.message
      return {
        did: self.did,
        name: settings.name,
        url: self.url ?? null,
        apiUrl: api.url,
        handle: handleOf(self),
        multiaddrs: core.p2p.multiaddrs,
        rootKey: self.rootKey,
        version: VERSION,
        pid: process.pid,
        startedAt,
        ready: obstacle === undefined,
        obstacle,
        troubles: core.troubles.flatMap((ask) => ask() ?? []),
        store: withoutPassword(settings.store.url),
        replicas: viewReplicas(core),
        offers: tasks.offers.all().length,
        peers: peers.saved.all().length,
        openTasks,
        outbox: outbox.size,
      }
    },
  }),

  'node.doctor': defineOperation({
    route: 'GET /v1/doctor',
    summary: "Fetch the node's own documents as a peer would, and check its keys, disk, clock and handlers",
    scope: 'admin',
    input: z.strictObject({}),
    output: z.object({
      ok: z.boolean(),
      checks: z.array(
        z.object({
          name: z.string(),
          status: z.enum(['ok', 'warn', 'fail']),
          message: z.string(),
          hint: z.string().optional(),
        }),
      ),
    }),
    async handle(_input, _asker, { identity, spaces, tasks, listeners }: Whole) {
      const checks = [
        ...(await examine(identity, listeners.address)),
        ...(identity.core.replicas.isKeeper ? await examineP2p(identity.core) : []),
        ...(await spaces.search.examine()),
        ...examineCopies(spaces),
        ...(await Promise.all(identity.examiners.map(async (examiner) => examiner()))).flat(),
        ...(await examineOffers(tasks)),
      ]
      return { ok: checks.every(({ status }) => status !== 'fail'), checks }
    },
  }),

  'node.stop': defineOperation({
    route: 'POST /v1/stop',
    summary: 'Drain and stop, as on SIGTERM',
    scope: 'admin',
    input: z.strictObject({}),
    output: z.object({ pid: z.number() }),
    handle(_input, _asker, whole: Whole) {
      whole.stop()
      return { pid: process.pid }
    },
  }),
}

/** Every operation of the local API. The client's types come from this. */
export type Operations = typeof nodeOperations &
  typeof moveOperations &
  typeof reloadOperations &
  typeof backupOperations &
  typeof consoleOperations &
  typeof identityOperations &
  typeof trustOperations &
  typeof attachmentsOperations &
  typeof messagesOperations &
  typeof hubOperations &
  typeof pairingOperations &
  typeof ledgerOperations &
  typeof directoryOperations &
  typeof reputationOperations &
  typeof hiringOperations &
  typeof bridgesOperations &
  typeof conformanceOperations &
  typeof formatsOperations &
  typeof skillsOperations &
  typeof spacesOperations &
  typeof tasksOperations
