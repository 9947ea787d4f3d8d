// Files and messages.
import type { AnpNode } from '../../../node/create-node.ts'
import { befriend } from '../sharing-support.ts'
import { type Deed, taken, usage } from './deed.ts'

const messageBytes =
  (isKnown: boolean): Deed =>
  async (net, set) => {
    const [from, to] = [await net.join('from'), await net.join('to')]
    await (isKnown ? befriend(from, to) : to.api.allow.add({ what: 'messages', who: 'anyone' }))
    const send = async () =>
      taken(await from.api.messages.send({ peer: to.did, text: 'hello '.repeat(900), wait: '1s' }))
    await send()
    await to.restart(set(usage(to, 'message-usage/') + 1))
    await send()
  }

export const DELIVERIES: Record<string, Deed> = {
  async 'attachments.size'(net, set) {
    const { process } = await net.join('node', set(5000))
    await net.clock.run((process as AnpNode).files.upload([{ name: 'a', bytes: Buffer.alloc(5000) }]))
  },
  'messages.stored': messageBytes(true),
  'messages.peerStored': messageBytes(true),
  'messages.strangerStored': messageBytes(false),
  async 'messages.pending'(net, set) {
    const [from, to] = [await net.join('from', set(3)), await net.join('to')]
    await befriend(from, to)
    to.crash()
    for (const text of 'abc') await from.api.messages.send({ peer: to.did, text })
  },
}
