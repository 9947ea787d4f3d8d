// Whole commands against a daemon, as a user runs them.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { startDaemon } from './daemon.js'
import { twoPlaces } from './figures.js'

const memoryAt = (at) => ({
  id: `memory-${at}`,
  memory: `Customer ${at} ordered ${at % 97} crates of item ${(at * 7919) % 10_007}, to be delivered at gate ${at % 13}.`,
  user_id: `user-${at % 500}`,
  categories: ['orders'],
  metadata: { channel: 'email' },
  created_at: new Date(1.7e12 + at * 60_000).toISOString(),
})

async function measure(folder, records) {
  const home = join(folder, `import-${records}`)
  writeFileSync(`${home}.json`, JSON.stringify(Array.from({ length: records }, (_, at) => memoryAt(at))))
  const node = await startDaemon(home)
  const timed = async (...args) => {
    const start = performance.now()
    return { ...(await node.run(...args)), seconds: twoPlaces((performance.now() - start) / 1000) }
  }
  try {
    const brought = await timed('import', `${home}.json`)
    const peakMegabytes = node.megabytes('VmHWM')
    const sent = await timed('export', '--out', `${home}.pack`)
    if (brought.imported !== records || sent.exported !== records) throw new Error('records went missing')
    return { records, importSeconds: brought.seconds, exportSeconds: sent.seconds, peakMegabytes }
  } finally {
    await node.stop()
  }
}

export async function benchImport(folder, flags) {
  const small = await measure(folder, Math.round(flags.records / 10))
  const large = await measure(folder, Number(flags.records))
  const growthOf = (name) => twoPlaces(large[name] / small[name])
  return {
    ratios: { importGrowth: growthOf('importSeconds'), exportGrowth: growthOf('exportSeconds') },
    import: [small, large],
  }
}
