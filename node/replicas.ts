// The node as one of several replicas.
import { z } from 'zod'
import { withoutPassword } from '../config/sections/store.ts'
import { digestOf } from '../did/digest.ts'
import { timestamp } from '../did/time.ts'
import type { Core } from './core/core.ts'
import { Board } from './core/replicas/board.ts'
import type { Identity } from './identity/index.ts'
import type { Operations } from './operations.ts'

/** These wait for, or tell of, work that only the keeper does. */
const KEEPERS: (keyof Operations)[] = [
  'keys.rotate',
  'keys.deactivate',
  'keys.apply',
  'keys.exportRoot',
  'keys.dropRoot',
  'node.move',
  'spaces.list',
  'spaces.show',
  'spaces.remove',
  'memory.follow',
  'state.handoff',
  'state.cancelHandoff',
  'hub.list',
  'invitations.create',
  'invitations.join',
  'directory.admit',
  'directory.federate',
  'directory.join',
  'directory.leave',
  'directory.list',
  'directory.remove',
  'directory.unfederate',
  'ledger.accept',
  'ledger.confirm',
  'ledger.dispute',
  'ledger.payable',
  'ledger.reject',
  'ledger.settle',
  'ledger.statement',
  'ledger.sync',
  'ledger.waive',
]

export const ReplicaView = z.object({
  id: z.string(),
  host: z.string(),
  pid: z.number(),
  joinedAt: z.string(),
  isKeeper: z.boolean(),
  isThis: z.boolean(),
})

export function viewReplicas({ replicas }: Core): z.output<typeof ReplicaView>[] | undefined {
  if (replicas.id === undefined) return undefined
  return replicas.all.map(({ id, host, pid, joinedAt }) => {
    return {
      id,
      host,
      pid,
      joinedAt: timestamp(joinedAt),
      isKeeper: id === replicas.keeper,
      isThis: id === replicas.id,
    }
  })
}

export async function addReplicas({ core, examiners }: Identity): Promise<void> {
  const { api, policy, replicas, settings, troubles } = core
  if (replicas.id === undefined) return
  for (const name of KEEPERS) api.keepers.add(name)

  // What the operator typed at one replica, any other may have to dial.
  const typed = new Board<true>(core, 'typed', (origin) => policy.trust(origin))
  await typed.load()
  policy.onTrust = (origin) => void typed.set(origin, true)

  const { didMethod, documentProof, handle, p2p, hub, directory, bridges } = settings
  const own = digestOf({ didMethod, documentProof, handle, announce: p2p.announce, hub, directory, bridges })
  const digests = new Board<string>(core, 'settings')
  await digests.load()
  await digests.set(replicas.id, own)
  const differing = (): string | undefined => {
    const other = replicas.all.find(({ id }) => (digests.get(id) ?? own) !== own)
    return (
      other &&
      `the replica on ${other.host} (process ${other.pid}) has other settings for didMethod, documentProof, handle, p2p, hub, directory or bridges`
    )
  }
  troubles.push(differing)
  examiners.push(() => {
    const message = differing()
    if (message !== undefined)
      return [
        { name: 'replicas', status: 'warn', message, hint: 'Give every replica the same anp-node.yaml.' },
      ]
    const keeper = replicas.all[0]
    const where = replicas.isKeeper
      ? 'this one'
      : `process ${keeper?.pid} on ${keeper?.host}, whose doctor checks hubs, directories and libp2p`
    return [
      {
        name: 'replicas',
        status: 'ok',
        message: `${replicas.all.length} on ${withoutPassword(settings.store.url)}; the keeper is ${where}`,
      },
    ]
  })
}
