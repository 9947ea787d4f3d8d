import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { MAIN, startDaemon } from './daemon.js'
import { median, twoPlaces } from './figures.js'

export async function benchStart(folder, flags) {
  const node = await startDaemon(join(folder, 'idle'))
  const timeOf = (...args) => {
    const start = performance.now()
    execFileSync(process.execPath, args, { env: node.env })
    return performance.now() - start
  }
  try {
    const rounds = Array.from({ length: 5 * flags.rounds }, () => [timeOf(MAIN, 'status'), timeOf('-e', '0')])
    await sleep(10_000)
    const [statusMs, bareMs] = [0, 1].map((at) => Math.round(median(rounds.map((round) => round[at]))))
    return {
      ratios: { cliStart: twoPlaces(median(rounds.map(([ours, bare]) => ours / bare))) },
      start: { statusMs, bareMs, idleMegabytes: node.megabytes('VmRSS') },
    }
  } finally {
    await node.stop()
  }
}
