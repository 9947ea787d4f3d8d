// Two agents, each beside its daemon. One calls the local API, and the other is a webhook.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { startDaemon } from './daemon.js'

export async function worker({ home, requester }) {
  const server = createServer((request, response) => {
    let body = ''
    request.on('data', (chunk) => (body += chunk))
    request.on('end', () => response.end(JSON.stringify({ output: JSON.parse(body).data.input })))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const node = await startDaemon(home)
  const handler = { type: 'webhook', url: `http://127.0.0.1:${server.address().port}/` }
  await node.client.offers.add({ name: 'echo', handler, allow: [requester] })
  return { address: node.url, node, stop: () => node.stop().finally(() => server.close()) }
}

export async function requester({ home }) {
  const node = await startDaemon(home)
  let peer
  return {
    address: node.did,
    node,
    stop: node.stop,
    connect: (address) => void (peer = address),
    async echo(text) {
      const task = await node.client.delegate(peer, 'echo', text)
      return task.receipt !== undefined && task.output
    },
  }
}
