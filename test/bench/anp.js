// Two embedded nodes with the default settings: every signature, sync and receipt.
import { subscribe } from 'node:diagnostics_channel'
import { basename } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { createNode } from 'anp-node'

const TYPE = 'AuditedSupplier'

export const start = (home, p2p = [], server) =>
  createNode({
    home,
    passphrase: 'bench',
    env: {},
    settings: {
      port: 0,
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

/** `requester` is the rule that admits it. */
export async function worker({ home, requester, p2p, server, pauseMs }) {
  const node = await start(home, p2p, server)
  if (p2p !== undefined) forbidHttp()
  if (pauseMs === undefined) await node.offer('echo', (input) => input, { allow: [requester] })
  else await node.offer('echo', (input) => sleep(pauseMs, input), { allow: [requester], concurrency: 1024 })
  return { address: node.url, did: node.did }
}

/** A third node issues a revocable credential, and serves its status lists over HTTP for the whole run. */
async function vouchFor(node, home) {
  const issuer = await start(`${home}-issuer`)
  const { credential } = await issuer.api.credentials.issue({
    subject: node.did,
    type: TYPE,
    claims: { level: 3 },
  })
  await node.api.credentials.add({ credential })
  return `credential:${TYPE}@${issuer.did},level>=2`
}

export async function requester({ home, gated, p2p, server }) {
  const node = await start(home, p2p, server)
  if (p2p !== undefined) forbidHttp()
  let peer
  return {
    address: gated ? await vouchFor(node, home) : node.did,
    async connect(address) {
      peer = address
    },
    async echo(text) {
      const task = await node.delegate(peer, 'echo', text)
      return task.state === 'completed' && task.receipt !== undefined && task.output
    },
  }
}
