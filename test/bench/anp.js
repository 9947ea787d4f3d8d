// Two embedded nodes with the default settings: every signature, sync and receipt.
import { subscribe } from 'node:diagnostics_channel'
import { once } from 'node:events'
import { createServer } from 'node:net'
import { basename } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { createNode } from 'anp-node'
import { copyTask } from '../support/many-tasks.js'

const TYPE = 'AuditedSupplier'

async function placeFor(tls) {
  if (tls === undefined) return { port: 0 }
  const probe = createServer().listen(0, '127.0.0.1')
  await once(probe, 'listening')
  const { port } = probe.address()
  await once(probe.close(), 'close')
  return { port, host: '127.0.0.1', url: `https://localhost:${port}`, tls }
}

export const start = (home, p2p = [], server, place = { port: 0 }) =>
  createNode({
    home,
    passphrase: 'bench',
    env: {},
    settings: {
      ...place,
      api: { port: 0 },
      p2p: { listen: p2p },
      log: { level: 'warn' },
      store: { url: server && `${server}?schema=${basename(home)}` },
    },
  })

/** An envelope that fell back on HTTP would be counted as libp2p's, so it ends the run. */
function forbidHttp() {
  subscribe('http.server.request.start', ({ request }) => {
    if (request.method === 'POST') throw new Error('an envelope came by HTTP')
  })
}

/** `prepare` is called at each start. */
async function sideOf({ home, p2p, server, tls }, prepare = () => {}) {
  const place = await placeFor(tls)
  const begin = async () => prepare((side.node = await start(home, p2p, server, place)))
  const side = {
    async fill(count) {
      const [{ id }] = (await side.node.api.tasks.list()).items
      await side.node.close()
      await copyTask(home, id, count)
      await begin()
    },
  }
  await begin()
  if (p2p !== undefined) forbidHttp()
  return side
}

/** `requester` is the rule that admits it. */
export async function worker({ requester, pauseMs, ...options }) {
  const side = await sideOf(options, (node) =>
    pauseMs === undefined
      ? node.offer('echo', (input) => input, { allow: [requester] })
      : node.offer('echo', (input) => sleep(pauseMs, input), { allow: [requester], concurrency: 1024 }),
  )
  return Object.assign(side, { address: side.node.url, did: side.node.did })
}

/** A third node issues a revocable credential, and serves its status lists over HTTP for the whole run. */
async function vouchFor(node, { home, tls }) {
  const issuer = await start(`${home}-issuer`, [], undefined, await placeFor(tls))
  const { credential } = await issuer.api.credentials.issue({
    subject: node.did,
    type: TYPE,
    claims: { level: 3 },
  })
  await node.api.credentials.add({ credential })
  return `credential:${TYPE}@${issuer.did},level>=2`
}

export async function requester(options) {
  const side = await sideOf(options)
  let peer
  return Object.assign(side, {
    address: options.gated ? await vouchFor(side.node, options) : side.node.did,
    connect: (address) => void (peer = address),
    async echo(text) {
      const task = await side.node.delegate(peer, 'echo', text)
      return task.state === 'completed' && task.receipt !== undefined && task.output
    },
  })
}
