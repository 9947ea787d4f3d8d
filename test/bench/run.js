// docs/performance.md gives the method. Only ratios within one run mean anything.
import { mkdtempSync, rmSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { Pair } from './pair.js'

const { values: flags } = parseArgs({
  options: {
    json: { type: 'boolean' },
    rounds: { type: 'string', default: '7' },
    seconds: { type: 'string', default: '3' },
    profile: { type: 'string' },
  },
})

const CONTENDERS = {
  a2a: { module: './a2a.js' },
  anp: { module: './anp.js' },
  gated: { module: './anp.js', gated: true },
}
const RATIOS = { delegation: ['anp', 'a2a'], gated: ['gated', 'anp'] }
// The contenders are still being compiled for their first several seconds.
const WARM_UP_MS = 10_000
const load = { ms: Number(flags.seconds) * 1000, inFlight: 32, inputBytes: 600 }

const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)]
const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]))

// Beside the checkout, since the system's temporary folder is often in memory, where a sync costs nothing.
const folder = mkdtempSync(fileURLToPath(new URL('../../.bench-', import.meta.url)))
const pairs = mapValues(CONTENDERS, (_options, name) => new Pair(flags.profile && join(flags.profile, name)))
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
  rmSync(folder, { recursive: true, force: true })
}

const medians = mapValues(runs, (all) =>
  mapValues(all[0], (_value, figure) => Math.round(median(all.map((run) => run[figure])))),
)
const ratios = mapValues(RATIOS, ([ours, theirs]) =>
  Number(median(runs[ours].map(({ perSecond }, at) => perSecond / runs[theirs][at].perSecond)).toFixed(2)),
)
if (flags.json)
  console.log(
    JSON.stringify({ ratios, medians, node: process.version, cores: availableParallelism() }, null, 2),
  )
else {
  console.table(medians)
  for (const [name, ratio] of Object.entries(ratios)) console.log(`${name}: ${ratio}`)
}
