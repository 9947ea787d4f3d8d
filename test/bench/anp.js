// Two embedded nodes with the default settings: every signature, sync and receipt.
import { createNode } from 'anp-node'

const start = (home) =>
  createNode({
    home,
    passphrase: 'bench',
    env: {},
    settings: { port: 0, api: { port: 0 }, log: { level: 'warn' } },
  })

export async function worker({ home, requester }) {
  const node = await start(home)
  await node.offer('echo', (input) => input, { allow: [requester] })
  return { address: node.url }
}

export async function requester({ home }) {
  const node = await start(home)
  let peer
  return {
    address: node.did,
    async connect(address) {
      peer = address
    },
    async echo(text) {
      const task = await node.delegate(peer, 'echo', text)
      return task.state === 'completed' && task.receipt !== undefined && task.output
    },
  }
}
