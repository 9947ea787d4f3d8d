// Two embedded nodes with the default settings: every signature, sync and receipt.
import { createNode } from 'anp-node'

const TYPE = 'AuditedSupplier'

export const start = (home) =>
  createNode({
    home,
    passphrase: 'bench',
    env: {},
    settings: { port: 0, api: { port: 0 }, log: { level: 'warn' } },
  })

/** `requester` is the rule that admits it. */
export async function worker({ home, requester }) {
  const node = await start(home)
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

export async function requester({ home, gated }) {
  const node = await start(home)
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
