import { parseArgs } from 'node:util'
import { simulate } from './simulate.ts'

const { values: flags } = parseArgs({
  options: {
    from: { type: 'string', default: '1' },
    seeds: { type: 'string', default: '100' },
    /** Tells all that happens in one seed. */
    replay: { type: 'string' },
    /** Stops at the first breach of this promise. */
    until: { type: 'string' },
    digests: { type: 'boolean' },
  },
})

// Long work yields by real time, which would give one seed several courses.
performance.now = () => -1

const [from, seeds] =
  flags.replay === undefined ? [Number(flags.from), Number(flags.seeds)] : [Number(flags.replay), 1]
const totals: Record<string, number> = { seeds: 0, failed: 0, 'simulated seconds': 0 }
for (let seed = from; seed < from + seeds; seed++) {
  const { broken, counts, digest, simulatedMs } = await simulate(
    seed,
    flags.replay === undefined ? undefined : console.log,
  )
  for (const line of broken) console.log(`seed ${seed} breaks ${line}`)
  if (flags.digests) console.log(`seed ${seed} has the digest ${digest}`)
  const all = {
    ...counts,
    seeds: 1,
    failed: Number(broken.length > 0),
    'simulated seconds': Math.round(simulatedMs / 1000),
  }
  for (const [name, count] of Object.entries(all)) totals[name] = (totals[name] ?? 0) + count
  if (broken.some((line) => line.startsWith(`${flags.until}:`))) break
}
console.log(JSON.stringify(totals))
process.exit(totals.failed === 0 ? 0 : 1)
