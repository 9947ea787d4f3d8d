// Two embedded nodes with the default settings: every signature, sync and receipt.
import { subscribe } from 'node:diagnostics_channel'
import { createNode } from 'anp-node'

const TYPE = 'AuditedSupplier'

export const start = (home, p2p = []) =>
  createNode({
    home,
    passphrase: 'bench',
    env: {},
    settings: { port: 0, api: { port: 0 }, p2p: { listen: p2p }, log: { level: 'warn' } },
  })

/** An envelope that fell back on HTTP would be counted as libp2p's, so it ends the run. */
function forbidHttp() {
  subscribe('http.server.request.start', ({ request }) => {
    if (request.method === 'POST') throw new Error('an envelope came by HTTP')
  })
}

/** `requester` is the rule that admits it. */
export async function worker({ home, requester, p2p }) {
  const node = await start(home, p2p)
  if (p2p !== undefined) forbidHttp()
  await node.offer('echo', (input) => input, { allow: [requester] })
  return { address: node.url }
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

export async function requester({ home, gated, p2p }) {
  const node = await start(home, p2p)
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
