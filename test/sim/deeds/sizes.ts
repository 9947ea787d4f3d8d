// What a node reads whole.
import { documentUrl } from '../../../did/did.ts'
import type { Fault } from '../../support/network.ts'
import { pair, post } from '../support.ts'
import { issue, outside } from '../trust-support.ts'
import { type Deed, taken } from './deed.ts'

const paddedTo =
  (bytes: number): Fault =>
  async (pass) => {
    const answer = await pass()
    return { ...answer, body: Buffer.concat([answer.body, Buffer.alloc(bytes - answer.body.length, ' ')]) }
  }
const ask = (body: object = {}) =>
  JSON.stringify({
    jsonrpc: '2.0',
    id: '1',
    method: 'anp.get_capabilities',
    params: { meta: { profile: 'anp.core.binding.v1', security_profile: 'transport-protected' }, body },
  })

export const SIZES: Record<string, Deed> = {
  'limits.envelope': async (net, set) =>
    taken(await post(net, await net.join('node', set(70_000)), ask().padEnd(70_000))),
  async 'limits.value'(net, set) {
    const { delegate } = await pair(net, { requester: set(1_100_000) })
    await delegate('x'.repeat(1_100_000 - '""'.length))
  },
  'limits.depth': async (net, set) =>
    taken(
      await post(
        net,
        await net.join('node', set(20)),
        ask({ a: JSON.parse(`${'['.repeat(17)}${']'.repeat(17)}`) }),
      ),
    ),
  async 'limits.document'(net, set) {
    const [node, peer] = [await net.join('node', set(70_000)), await net.join('peer')]
    net.intercept({ url: documentUrl(peer.did) }, paddedTo(70_000))
    await node.api.peers.show({ peer: peer.did })
  },
  async 'limits.description'(net, set) {
    const [node, peer] = [await net.join('node', set(70_000)), await net.join('peer')]
    net.intercept({ url: peer.url }, paddedTo(70_000))
    await node.api.peers.add({ name: 'peer', peer: peer.url })
  },
  async 'limits.credential'(net, set) {
    const issuer = await net.join('issuer')
    const { credential } = await issue(issuer, issuer, { claims: { a: 'a '.repeat(2000) } })
    taken(
      await (await net.join('node', set((credential as string).length))).api.credentials.verify({
        credential,
      }),
    )
  },
  async 'limits.statusList'(net, set) {
    const [node, issuer] = [await net.join('node', set(20_000)), await outside(net)]
    await issuer.publish({ length: 20_000 * 8 })
    taken(await node.api.credentials.verify({ credential: await issuer.credential(node) }))
  },
}
