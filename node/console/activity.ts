import { performance } from 'node:perf_hooks'
import { z } from 'zod'
import { timestamp } from '../../did/time.ts'
import { defineOperation } from '../core/api/operation.ts'
import { type AuditEntry, searchAudit } from '../core/audit-search.ts'
import { logHeadKey, type Reader } from '../core/store/store.ts'
import type { Tasks } from '../tasks/index.ts'

const Sample = z.object({
  at: z.string(),
  completed: z.number().describe('Tasks that this process ended so since the sample before'),
  failed: z.number().describe('Those that it ended in any other way'),
  waiting: z.number().describe('Open tasks that no handler has'),
  running: z.number(),
  outbox: z.number(),
  busy: z.number().describe('The share of that time in which its thread worked'),
})
type Sample = z.output<typeof Sample>

const Traffic = z.object({
  peer: z.string(),
  sent: z.number().describe('Tasks, messages and proposals to it'),
  received: z.number().describe('Its tasks, messages, reads and writes'),
  refused: z.number(),
  lastAt: z.string(),
})
type Traffic = z.output<typeof Traffic>

const SAMPLE_MS = 10_000
const MAX_SAMPLES = 360
const TRAFFIC_ENTRIES = 5000
const MAX_PEERS = 100

const DIRECTIONS = new Map<string, 'sent' | 'received' | 'refused'>([
  ...['task.delegated', 'message.sent', 'proposal.sent'].map((type) => [type, 'sent'] as const),
  ...[
    'task.accepted',
    'message.received',
    'memory.read',
    'memory.synced',
    'memory.written',
    'grant.requested',
  ].map((type) => [type, 'received'] as const),
  ['request.refused', 'refused'],
])

/** The last hour of this process, so that the console has a past to draw as soon as it opens. */
export class Samples {
  readonly all: Sample[] = []

  constructor({ core, open, onEnd }: Tasks) {
    if (core.api.url === '') return
    let ended = { completed: 0, failed: 0 }
    let before = performance.eventLoopUtilization()
    onEnd.push((work, { task }) =>
      work.onEnd((committed) => committed && ended[task.state === 'completed' ? 'completed' : 'failed']++),
    )
    core.jobs.every('samples', SAMPLE_MS, async () => {
      const waiting = open.all().filter(({ state }) => state === 'queued' || state === 'accepted').length
      const { utilization: busy } = performance.eventLoopUtilization(before)
      const at = timestamp(core.clock.now())
      const sample = { at, ...ended, waiting, running: open.size - waiting, outbox: core.outbox.size, busy }
      if (this.all.push(sample) > MAX_SAMPLES) this.all.shift()
      ended = { completed: 0, failed: 0 }
      before = performance.eventLoopUtilization()
    })
  }
}

/** The latest audit entries, newest first. The overview asks every few seconds, so only what is new is read. */
export class Latest {
  #entries: Pick<AuditEntry, 'seq' | 'type' | 'peer' | 'at'>[] = []

  async read(store: Reader): Promise<Pick<AuditEntry, 'type' | 'peer' | 'at'>[]> {
    const [known, head] = [this.#entries, Number((await store.get(logHeadKey('audit'))) ?? 0)]
    const limit = Math.min(TRAFFIC_ENTRIES, head - (known[0]?.seq ?? 0))
    if (limit <= 0) return known
    const { items } = await searchAudit(store, { limit, reverse: true, cursor: head + 1 })
    const fresh = items.map(({ seq, type, peer, at }) => ({ seq, type, peer, at }))
    return (this.#entries = [...fresh, ...known].slice(0, TRAFFIC_ENTRIES))
  }
}

export const activityOperations = {
  'node.activity': defineOperation({
    route: 'GET /v1/activity',
    summary:
      "The last hour's load and queues, and the traffic with each peer in the latest part of the audit log",
    scope: 'admin',
    input: z.strictObject({}),
    output: z.object({
      samples: z.array(Sample).describe('One for each ten seconds of the last hour, oldest first'),
      traffic: z.array(Traffic).describe('The busiest hundred, busiest first'),
      trafficSince: z.string().optional(),
    }),
    async handle(
      _input,
      _asker,
      { tasks: { core }, samples, latest }: { tasks: Tasks; samples: Samples; latest: Latest },
    ) {
      const items = await latest.read(core.store)
      const byPeer = new Map<string, Traffic>()
      for (const { type, peer: known, at } of items) {
        const direction = DIRECTIONS.get(type)
        if (direction === undefined || typeof known !== 'string') continue
        const peer = core.lineage.latest(known)
        const traffic = byPeer.get(peer) ?? { peer, sent: 0, received: 0, refused: 0, lastAt: at }
        traffic[direction]++
        byPeer.set(peer, traffic)
      }
      const sum = ({ sent, received, refused }: Traffic): number => sent + received + refused
      const traffic = [...byPeer.values()].sort((a, b) => sum(b) - sum(a)).slice(0, MAX_PEERS)
      return { samples: samples.all, traffic, trafficSince: items.at(-1)?.at }
    },
  }),
}
