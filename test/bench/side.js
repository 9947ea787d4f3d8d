// One process of a contender. It does what its parent asks, and answers with the result.
import { randomBytes } from 'node:crypto'
import { obey } from './process.js'

let side

/** Keeps `inFlight` tasks going for a time. Each has its own input, and counts only if that came back. */
async function load({ ms, inFlight, inputBytes }) {
  const padding = randomBytes(inputBytes).toString('base64url')
  const startedAt = performance.now()
  let sent = 0
  const loop = async () => {
    do {
      const text = `${sent++} ${padding}`.slice(0, inputBytes)
      if ((await side.echo(text)) !== text) throw new Error('a task did not complete with its input')
    } while (performance.now() - startedAt < ms)
  }
  await Promise.all(Array.from({ length: inFlight }, loop))
  return { tasks: sent, seconds: (performance.now() - startedAt) / 1000 }
}

const commands = {
  async start({ module, role, ...options }) {
    side = await (await import(module))[role](options)
    return { address: side.address, did: side.did }
  },
  connect: ({ address }) => side.connect(address),
  load,
  fill: ({ count }) => side.fill(count),
  stop: () => side?.stop?.(),
  usage() {
    const { user, system } = process.cpuUsage()
    return {
      cpuMicros: user + system,
      rssBytes: process.memoryUsage.rss(),
      peakBytes: process.resourceUsage().maxRSS * 1024,
    }
  },
}

obey(commands)
