import { join } from 'node:path'
import { mapValues, median, twoPlaces } from './figures.js'
import { Pair } from './pair.js'

// The contenders are still being compiled for their first several seconds.
const WARM_UP_MS = 10_000
const IN_FLIGHT = 32

/** Has pairs take turns at doing tasks. `around` is given each measurement to make, with its contender's name and pair. */
export async function race(folder, flags, contenders, around = (_name, measure) => measure()) {
  const load = { ms: Number(flags.seconds) * 1000, inFlight: flags.inFlight ?? IN_FLIGHT, inputBytes: 600 }
  const pairs = mapValues(
    contenders,
    (_options, name) => new Pair(flags.profile && join(flags.profile, name)),
  )
  const runs = mapValues(contenders, () => [])
  try {
    for (const [name, pair] of Object.entries(pairs)) {
      await pair.start(join(folder, name), contenders[name])
      await pair.measure({ ...load, inFlight: IN_FLIGHT, ms: WARM_UP_MS })
    }
    for (let round = 1; round <= Number(flags.rounds); round++) {
      for (const [name, pair] of Object.entries(pairs)) {
        const { tasks: _tasks, ...figures } = await around(name, () => pair.measure(load), pair)
        runs[name].push(figures)
      }
      const rates = Object.entries(runs).map(([name, all]) => `${name} ${Math.round(all.at(-1).perSecond)}/s`)
      console.error(`round ${round}: ${rates.join(', ')}`)
    }
  } finally {
    await Promise.all(Object.values(pairs).map((pair) => pair.close()))
  }
  return {
    medians: mapValues(runs, (all) =>
      mapValues(all[0], (_value, figure) => Math.round(median(all.map((run) => run[figure])))),
    ),
    ratioOf: (ours, theirs) =>
      twoPlaces(median(runs[ours].map(({ perSecond }, at) => perSecond / runs[theirs][at].perSecond))),
  }
}
