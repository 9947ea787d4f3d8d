import { writeFileSync } from 'node:fs'
import { parseArgs } from 'node:util'
import { CliError } from '../../cli/errors.ts'
import { ConfigError } from '../../config/error.ts'
import { Refusal } from '../../did/refusal.ts'
import { IMPORTERS } from './importers.ts'
import { Mutator } from './mutate.ts'
import { startWatchdog } from './watchdog.ts'
import { WIRE } from './wire.ts'
import { ZIP } from './zip.ts'

// No input is over a megabyte or two, so only work that grows faster than its input comes near this.
const MOST_CPU_MS = 3000

const { values: flags } = parseArgs({
  options: {
    from: { type: 'string', default: '1' },
    cases: { type: 'string', default: '1000' },
    only: { type: 'string' },
    /** Each input is written there before it is read. */
    save: { type: 'string' },
  },
})

const begin = startWatchdog(20 * MOST_CPU_MS)
const faults = new Set<string>()
for (const [name, target] of Object.entries({ ...WIRE, ...IMPORTERS, zip: ZIP })) {
  if (flags.only !== undefined && name !== flags.only) continue
  const seen = { taken: 0, refused: 0, slowestMs: 0 }
  for (let seed = Number(flags.from); seed < Number(flags.from) + Number(flags.cases); seed++) {
    const input = await target.make(new Mutator(seed))
    if (flags.save !== undefined) writeFileSync(flags.save, input)
    const fail = (what: string) =>
      faults.size < faults.add(`${name} ${what}`).size &&
      console.log(`FAULT in ${name}, case ${seed}: ${what}`)
    begin(`${name}, case ${seed}`)
    const before = process.cpuUsage()
    try {
      await target.read(input)
      seen.taken++
    } catch (error) {
      if ([Refusal, CliError, ConfigError].some((typed) => error instanceof typed)) seen.refused++
      else
        fail(
          String((error as Error).stack)
            .split('\n')
            .slice(0, 3)
            .map((line) => line.slice(0, 200))
            .join('\n'),
        )
    }
    const ms = Math.round(process.cpuUsage(before).user / 1000)
    if (ms > MOST_CPU_MS) fail('it takes too long')
    seen.slowestMs = Math.max(seen.slowestMs, ms)
  }
  console.log(JSON.stringify({ name, ...seen }))
}
process.exit(faults.size === 0 ? 0 : 1)
