// Whole commands against a daemon, as a user runs them.
import { execFileSync } from 'node:child_process'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { twoPlaces } from './figures.js'

const MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url))

const memoryAt = (at) => ({
  id: `memory-${at}`,
  memory: `Customer ${at} ordered ${at % 97} crates of item ${(at * 7919) % 10_007}, to be delivered at gate ${at % 13}.`,
  user_id: `user-${at % 500}`,
  categories: ['orders'],
  metadata: { channel: 'email' },
  created_at: new Date(1.7e12 + at * 60_000).toISOString(),
})

function measure(folder, records) {
  const home = join(folder, `import-${records}`)
  const env = { ...process.env, XDG_CONFIG_HOME: join(folder, 'config') }
  const run = (...args) => {
    const start = performance.now()
    const output = execFileSync(process.execPath, [MAIN, ...args, '--json', '--home', home], {
      env,
      stdio: 'pipe',
    })
    return { ...JSON.parse(output), seconds: twoPlaces((performance.now() - start) / 1000) }
  }
  writeFileSync(`${home}.json`, JSON.stringify(Array.from({ length: records }, (_, at) => memoryAt(at))))
  const { pid } = run('start', '--detach', '--port', '0', '--api-port', '0')
  try {
    const brought = run('import', `${home}.json`)
    const peak = /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]
    const sent = run('export', '--out', `${home}.pack`)
    if (brought.imported !== records || sent.exported !== records) throw new Error('records went missing')
    return {
      records,
      importSeconds: brought.seconds,
      exportSeconds: sent.seconds,
      peakMegabytes: Math.round(peak / 1024),
    }
  } finally {
    run('stop')
  }
}

export function benchImport(folder, flags) {
  const [small, large] = [Math.round(flags.records / 10), Number(flags.records)].map((records) =>
    measure(folder, records),
  )
  const growthOf = (name) => twoPlaces(large[name] / small[name])
  return {
    ratios: { importGrowth: growthOf('importSeconds'), exportGrowth: growthOf('exportSeconds') },
    import: [small, large],
  }
}
