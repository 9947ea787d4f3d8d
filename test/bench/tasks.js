import { join } from 'node:path'
import { mapValues, median, twoPlaces } from './figures.js'
import { Pair } from './pair.js'

const CONTENDERS = {
  a2a: { module: './a2a.js' },
  anp: { module: './anp.js' },
  gated: { module: './anp.js', gated: true },
  libp2p: { module: './anp.js', p2p: ['/ip4/127.0.0.1/tcp/0'] },
}
const RATIOS = { delegation: ['anp', 'a2a'], gated: ['gated', 'anp'], libp2p: ['libp2p', 'anp'] }
// The contenders are still being compiled for their first several seconds.
const WARM_UP_MS = 10_000

export async function benchTasks(folder, flags) {
  const load = { ms: Number(flags.seconds) * 1000, inFlight: 32, inputBytes: 600 }
  const pairs = mapValues(
    CONTENDERS,
    (_options, name) => new Pair(flags.profile && join(flags.profile, name)),
  )
  const runs = mapValues(CONTENDERS, () => [])
  try {
    for (const [name, pair] of Object.entries(pairs)) {
      await pair.start(join(folder, name), CONTENDERS[name])
      await pair.measure({ ...load, ms: WARM_UP_MS })
    }
    for (let round = 1; round <= Number(flags.rounds); round++) {
      for (const [name, pair] of Object.entries(pairs)) runs[name].push(await pair.measure(load))
      const rates = Object.entries(runs).map(([name, all]) => `${name} ${Math.round(all.at(-1).perSecond)}/s`)
      console.error(`round ${round}: ${rates.join(', ')}`)
    }
  } finally {
    await Promise.all(Object.values(pairs).map((pair) => pair.close()))
  }
  const medians = mapValues(runs, (all) =>
    mapValues(all[0], (_value, figure) => Math.round(median(all.map((run) => run[figure])))),
  )
  const ratios = mapValues(RATIOS, ([ours, theirs]) =>
    twoPlaces(median(runs[ours].map(({ perSecond }, at) => perSecond / runs[theirs][at].perSecond))),
  )
  return { ratios, medians }
}
