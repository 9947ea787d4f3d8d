import { closeSync, fdatasyncSync, openSync, writeSync } from 'node:fs'
import { join } from 'node:path'
import { mapValues, median } from './figures.js'
import { race } from './race.js'

/** A task waits for four of these, one after another. */
function syncMicros(folder) {
  const file = openSync(join(folder, 'sync'), 'a')
  const times = Array.from({ length: 501 }, () => {
    const start = performance.now()
    writeSync(file, Buffer.alloc(3000))
    fdatasyncSync(file)
    return performance.now() - start
  })
  closeSync(file)
  return Math.round(1000 * median(times))
}

export async function benchLatency(folder, flags) {
  const contenders = {
    'one a2a': { module: './a2a.js' },
    sidecar: { module: './sidecar.js' },
    'one floor': { module: './floor.js', hasSidecar: true },
  }
  const { medians, ratioOf } = await race(folder, { ...flags, inFlight: 1 }, contenders)
  return {
    ratios: {
      sidecarLatency: ratioOf('one a2a', 'sidecar'),
      sidecarLatencyFloor: ratioOf('one a2a', 'one floor'),
    },
    latencyMicros: {
      ...mapValues(medians, ({ perSecond }) => Math.round(1e6 / perSecond)),
      sync: syncMicros(folder),
    },
  }
}
