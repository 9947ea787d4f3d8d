// A task takes one file to its worker and brings one back. This process is the agent of both nodes.
import { randomBytes } from 'node:crypto'
import { createReadStream, mkdirSync, readFileSync, rmSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { createClient } from 'anp-node/client'
import { mapValues, median, twoPlaces } from './figures.js'
import { startSide } from './process.js'

// Each writes the file nine times.
const MAX_ROUNDS = 3
const MIB = 2 ** 20
const WAIT = '10m'
const TRANSPORTS = { http: [], libp2p: ['/ip4/127.0.0.1/tcp/0'] }

async function drain(chunks) {
  while (!(await chunks.next()).done);
}

async function withSides(names, profile, use) {
  const sides = names.map((name) =>
    startSide('attachment-side.js', name, profile && join(profile, 'attachment')),
  )
  try {
    return await use(sides)
  } finally {
    await Promise.all(sides.map((side) => side.close()))
  }
}

function plain(folder, path, { profile }) {
  return withSides(['server', 'client'], profile, async ([server, client]) => {
    const { url } = await server.ask('serve', { path })
    return client.ask('download', { url, path: join(folder, 'plain') })
  })
}

function nodes(folder, path, transport, { profile }) {
  const roles = ['requester', 'worker']
  return withSides(
    roles.map((role) => `${transport}-${role}`),
    profile,
    async (sides) => {
      const [requester, worker] = await Promise.all(
        sides.map(async (side, at) => {
          const home = join(folder, `${transport}-${roles[at]}`)
          const { apiUrl, ...address } = await side.ask('node', { home, p2p: TRANSPORTS[transport] })
          const token = readFileSync(join(home, 'admin.token'), 'utf8').trim()
          return { ...address, ...createClient({ url: apiUrl, token }) }
        }),
      )
      await worker.offers.add({
        name: 'carry',
        handler: { type: 'pull' },
        allow: [requester.did],
        timeout: '1h',
      })
      const usage = () => Promise.all(sides.map((side) => side.ask('usage')))
      // A small file first, so that what is loaded on first use does not count.
      await carry(requester, worker, () => randomBytes(1000), usage)
      const before = await usage()
      const carried = await carry(
        requester,
        worker,
        () => createReadStream(path, { highWaterMark: MIB }),
        usage,
      )
      const seen = [...carried.usages, await usage()]

      const rises = before.map(
        ({ nowBytes }, at) => Math.max(...seen.map((one) => one[at].peakBytes)) - nowBytes,
      )
      return { ...carried, rises }
    },
  )
}

/** Each time runs from the call that lets the file leave until the other agent is told that it is there. */
async function carry(requester, worker, source, usage) {
  const [input, output] = [
    await requester.attachments.upload(source()),
    await worker.attachments.upload(source()),
  ]
  const usages = [await usage()]
  let startedAt = performance.now()
  const files = [{ id: input.id, name: 'input' }]
  const { id } = await requester.tasks.create({ peer: worker.address, capability: 'carry', input: '', files })
  const [assignment] = (await worker.work.claim({ capabilities: ['carry'], wait: WAIT })).items
  const pushMs = performance.now() - startedAt
  usages.push(await usage())
  // Reading checks the digest, and counts towards the memory.
  await drain(worker.files.read(assignment.id, assignment.files[0]))
  usages.push(await usage())
  startedAt = performance.now()
  await worker.work.complete({
    lease: assignment.lease,
    output: '',
    files: [{ id: output.id, name: 'output' }],
  })
  const task = await requester.tasks.get({ id, wait: WAIT })
  const fetchMs = performance.now() - startedAt
  usages.push(await usage())
  if (task.state !== 'completed') throw new Error(`the task is ${task.state}: ${task.error?.message}`)
  await drain(requester.files.read(id, task.outputFiles[0]))
  const cpuMs = (step) =>
    usages[step + 1].map((one, at) => (one.cpuMicros - usages[step][at].cpuMicros) / 1000)
  return {
    pushMs,
    fetchMs,
    usages,
    digests: [assignment.files[0].digest, task.outputFiles[0].digest],
    cpuMs: [...cpuMs(0), ...cpuMs(2)],
  }
}

export async function benchAttachment(parent, flags) {
  const mebibytes = Number(flags.mebibytes ?? 1024)
  const path = join(parent, 'source')
  await writeFile(path, random(mebibytes), { flush: true })
  const perSecond = (ms) => (mebibytes * MIB) / 1000 / ms
  const rounds = []
  for (let round = 1; round <= Math.min(MAX_ROUNDS, Number(flags.rounds)); round++) {
    const inFolder = async (run) => {
      const folder = join(parent, 'round')
      mkdirSync(folder)
      return run(folder).finally(() => rmSync(folder, { recursive: true }))
    }
    const { digest, writtenMs, syncedMs } = await inFolder((folder) => plain(folder, path, flags))
    const figures = { plain: { syncedMBps: perSecond(syncedMs), unsyncedMBps: perSecond(writtenMs) } }
    for (const transport of Object.keys(TRANSPORTS)) {
      const { pushMs, fetchMs, rises, digests, cpuMs } = await inFolder((folder) =>
        nodes(folder, path, transport, flags),
      )
      if (digests.some((one) => one !== digest)) throw new Error('another file arrived')
      figures[transport] = {
        pushMBps: perSecond(pushMs),
        fetchMBps: perSecond(fetchMs),
        senderCpuMs: (cpuMs[0] + cpuMs[3]) / 2,
        receiverCpuMs: (cpuMs[1] + cpuMs[2]) / 2,
        requesterRiseMB: rises[0] / 1e6,
        workerRiseMB: rises[1] / 1e6,
      }
    }
    rounds.push(figures)
    console.error(
      `round ${round}: ${JSON.stringify(mapValues(figures, (row) => mapValues(row, Math.round)))}`,
    )
  }
  const slower = (transport, base) =>
    twoPlaces(
      median(
        rounds.map((one) => Math.min(one[transport].pushMBps, one[transport].fetchMBps) / one.plain[base]),
      ),
    )
  const over = (name, figure) => {
    const values = rounds.map((one) => one[name][figure])
    return Math.round(figure.endsWith('RiseMB') ? Math.max(...values) : median(values))
  }
  return {
    ratios: {
      attachment: slower('http', 'syncedMBps'),
      attachmentUnsynced: slower('http', 'unsyncedMBps'),
      attachmentLibp2p: slower('libp2p', 'syncedMBps'),
    },
    carrying: mapValues(rounds[0], (row, name) => mapValues(row, (_value, figure) => over(name, figure))),
  }
}

function* random(count) {
  for (let made = 0; made < count; made++) yield randomBytes(MIB)
}
