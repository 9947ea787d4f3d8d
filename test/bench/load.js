import { join } from 'node:path'
import { twoPlaces } from './figures.js'
import { startSide } from './process.js'
import { race } from './race.js'

const STRANGERS = 1024
// Of limits.openRequests.
const TIMES = 10

export async function benchLoad(folder, flags) {
  const crowd = startSide('load-side.js', 'crowd', flags.profile)
  try {
    const around = async (name, measure, pair) => {
      if (name === 'calm') return { ...(await measure()), floodPerSecond: 0 }
      await crowd.ask('flood', { ...pair.worker, connections: STRANGERS })
      const run = await measure()
      return { ...run, ...(await crowd.ask('calm')) }
    }
    const contenders = { calm: { module: './anp.js' }, flooded: { module: './anp.js' } }
    const { medians, ratioOf } = await race(join(folder, 'load'), flags, contenders, around)

    const worker = startSide('side.js', 'overloaded', flags.profile)
    try {
      const { did: requester } = await crowd.ask('introduce')
      const target = await worker.ask('start', {
        module: './anp.js',
        role: 'worker',
        home: join(folder, 'overloaded'),
        requester,
        pauseMs: 1000,
      })
      const overload = {}
      for (const times of [1, TIMES]) {
        const figures = await crowd.ask('press', { ...target, connections: times * 1024, ms: 10_000 })
        overload[`${times}×`] = {
          ...figures,
          peakMegabytes: Math.round((await worker.ask('usage')).peakBytes / 1e6),
        }
      }
      const [served, pressed] = Object.values(overload)
      const ratios = {
        flood: ratioOf('flooded', 'calm'),
        overload: twoPlaces(pressed.completedPerSecond / served.completedPerSecond),
        overloadMemory: twoPlaces(pressed.peakMegabytes / served.peakMegabytes),
      }
      return { ratios, flood: medians, overload }
    } finally {
      await worker.close()
    }
  } finally {
    await crowd.close()
  }
}
