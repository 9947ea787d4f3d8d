// docs/guides/operating.md#metrics says which question each of these answers.
import { X509Certificate } from 'node:crypto'
import { resolve } from 'node:path'
import { performance } from 'node:perf_hooks'
import { readTextFile } from '../../config/text-file.ts'
import type { Core } from '../core/core.ts'
import type { Reading } from '../core/meters.ts'
import type { Tasks } from '../tasks/index.ts'

const most = (all: number[]): number => all.reduce((one, other) => Math.max(one, other), 0)

function certificateEnd({ settings, home }: Core): Reading[] {
  const { cert } = settings.tls
  try {
    return cert === undefined
      ? []
      : [[Date.parse(new X509Certificate(readTextFile(resolve(home.path, cert))).validTo) / 1000, cert]]
  } catch {
    return [[0, cert as string]]
  }
}

export function addGauges({ core, open, offers, trust }: Tasks, version: string): void {
  const { meters, intake, replicas, outbox, documents, clock, gate } = core
  const secondsSince = (ms: number | undefined): number =>
    Math.max(0, clock.now() - (ms ?? clock.now())) / 1000
  const gauge = (name: string, help: string, read: () => number | boolean): void =>
    meters.gauge(name, help, [], () => Number(read()))

  meters.gauge('info', 'The version that runs', ['version'], () => [[1, version]])
  gauge('ready', 'Whether it takes new work', () => intake.obstacle() === undefined)
  gauge(
    'troubles',
    'How many reasons "anp-node status" gives for being degraded',
    () => core.troubles.filter((ask) => ask()).length,
  )
  gauge('replicas', 'Processes that serve the node', () => Math.max(1, replicas.all.length))
  gauge('keeper', 'Whether this replica is the keeper', () => replicas.isKeeper)
  gauge('open_requests', 'Public requests that are being served', () => gate.lobby.size)

  meters.gauge('open_tasks', 'Unfinished tasks of the whole node', ['role', 'state'], () =>
    open.all().map(({ role, state }) => [1, role, state]),
  )
  const waiting = (name: string): number[] =>
    open
      .all()
      .flatMap((task) =>
        task.role === 'worker' && task.state === 'accepted' && task.capability === name
          ? [task.createdAt]
          : [],
      )
  meters.gauge('queue_tasks', 'Accepted tasks that no handler has', ['offer'], () =>
    offers.all().map(({ name }) => [waiting(name).length, name]),
  )
  meters.gauge('queue_oldest_seconds', 'How long the first of them has waited', ['offer'], () =>
    offers.all().map(({ name }) => [secondsSince(waiting(name)[0]), name]),
  )
  gauge('outbox_letters', 'Messages of the whole node that wait to be delivered', () => outbox.size)
  gauge('outbox_oldest_seconds', 'How long the first of them has waited', () => secondsSince(outbox.oldestMs))

  gauge('documents_cached', "Peers' DID documents that are in use", () => documents.agesMs().length)
  gauge('document_oldest_seconds', 'The age of the oldest of them', () => most(documents.agesMs()) / 1000)
  gauge('status_lists', "Others' status lists that are in use", () => trust.statuses.standings().length)
  gauge(
    'status_lists_failing',
    'Those whose last fetch failed',
    () => trust.statuses.standings().filter(({ isFailing }) => isFailing).length,
  )
  gauge(
    'status_oldest_seconds',
    'The age of the oldest copy of one',
    () => most(trust.statuses.standings().map(({ ageMs }) => ageMs)) / 1000,
  )

  meters.gauge('certificate_expiry_timestamp_seconds', 'When tls.cert ends', ['file'], () =>
    certificateEnd(core),
  )
  gauge('free_bytes', "Free space on the home's disk", () => intake.freeBytes)
  gauge('resident_bytes', 'Memory of the process', () => process.memoryUsage.rss())
  let before = performance.eventLoopUtilization()
  gauge('busy_ratio', 'The share of the time since the last scrape in which its one thread worked', () => {
    const last = before
    return (
      performance.eventLoopUtilization((before = performance.eventLoopUtilization()), last).utilization || 0
    )
  })
}
