import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { median, twoPlaces } from './figures.js'
import * as sidecar from './sidecar.js'

const TASKS_PER_SECOND = 50

export async function benchSoak(folder, flags) {
  const requester = await sidecar.requester({ home: join(folder, 'soak-requester') })
  const worker = await sidecar.worker({ home: join(folder, 'soak-worker'), requester: requester.address })
  const [ours, theirs] = [requester.node.client, worker.node.client]
  const samples = []
  try {
    requester.connect(worker.address)
    await theirs.peers.add({ name: 'requester', peer: requester.address })
    await ours.state.put({ key: 'memory/count', body: 'Round 0' })
    await ours.memory.share({ space: 'default', peer: worker.node.did })
    const start = performance.now()
    for (let second = 1; second <= 60 * flags.minutes; second++) {
      const inputs = Array.from({ length: TASKS_PER_SECOND }, (_, at) => `${second} ${at} `.padEnd(600, 'x'))
      const cameBack = await Promise.all(inputs.map(async (input) => (await requester.echo(input)) === input))
      if (cameBack.includes(false)) throw new Error('a task did not complete')
      await ours.messages.send({ peer: worker.node.did, text: `Round ${second}` })
      await ours.state.put({ key: 'memory/count', ifRevision: second, body: `Round ${second}` })
      await theirs.memory.search({ from: 'requester', query: 'round' })
      await sleep(start + 1000 * second - performance.now())
      if (second % 10 === 0)
        samples.push([requester, worker].map(({ node }) => ['RssAnon', 'RssFile'].map(node.megabytes)).flat())
    }
  } finally {
    await Promise.all([requester.stop(), worker.stop()])
  }
  const soak = [0, 1, 2, 3].map((quarter) => {
    const some = samples.slice((quarter * samples.length) / 4, ((quarter + 1) * samples.length) / 4)
    const [requesterOwn, requesterMapped, workerOwn, workerMapped] = [0, 1, 2, 3].map((at) =>
      median(some.map((one) => one[at])),
    )
    return { requesterOwn, requesterMapped, workerOwn, workerMapped }
  })
  return {
    ratios: {
      soakGrowth: twoPlaces(
        Math.max(...['requesterOwn', 'workerOwn'].map((name) => soak[3][name] / soak[1][name])),
      ),
    },
    soak,
  }
}
