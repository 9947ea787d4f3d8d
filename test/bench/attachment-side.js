// One process of the attachment benchmark: a node, or one end of a plain download.
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { createReadStream, createWriteStream } from 'node:fs'
import { open } from 'node:fs/promises'
import { createServer, get } from 'node:http'
import { pipeline } from 'node:stream/promises'
import { obey } from './process.js'

const SAMPLE_MS = 10

let peakBytes = 0
const sample = () => (peakBytes = Math.max(peakBytes, process.memoryUsage.rss()))

obey({
  async node({ home, p2p }) {
    const { createNode } = await import('anp-node')
    // A did:key node has no URL, so nothing can fall back on HTTP.
    const own = p2p.length === 0 ? { port: 0 } : { didMethod: 'key', p2p: { listen: p2p } }
    const settings = { ...own, api: { port: 0 }, log: { level: 'warn' } }
    const { did, url, apiUrl, api } = await createNode({ home, passphrase: 'bench', env: {}, settings })
    setInterval(sample, SAMPLE_MS)
    return { did, apiUrl, address: url ?? (await api.node.status()).multiaddrs[0] }
  },

  /** The most memory since the last call, and what there is now. */
  usage() {
    const { user, system } = process.cpuUsage()
    const usage = { peakBytes: sample(), nowBytes: process.memoryUsage.rss(), cpuMicros: user + system }
    peakBytes = 0
    return usage
  },

  async serve({ path }) {
    const server = createServer((_request, response) => void pipeline(createReadStream(path), response))
    await once(server.listen(0, '127.0.0.1'), 'listening')
    return { url: `http://127.0.0.1:${server.address().port}` }
  },

  async download({ url, path }) {
    const startedAt = performance.now()
    const [response] = await once(get(url), 'response')
    const hash = createHash('sha256')
    await pipeline(
      response.on('data', (chunk) => hash.update(chunk)),
      createWriteStream(path),
    )
    const digest = `sha-256:${hash.digest('base64url')}`
    const writtenMs = performance.now() - startedAt
    const file = await open(path, 'r+')
    await file.sync().finally(() => file.close())
    return { digest, writtenMs, syncedMs: performance.now() - startedAt }
  },
})
