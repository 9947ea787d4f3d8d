// What the sweep lets be, to the millisecond.
import type { TestNetwork, TestNode } from '../../support/network.ts'
import { HOUR, keyCaller, MINUTE, SUBMIT, submission } from '../support.ts'
import { type Deed, taken } from './deed.ts'

const FILE = {
  attachment_id: 'a',
  mime_type: 'text/plain',
  size: '1',
  digest: { alg: 'sha-256', value_b64u: 'A'.repeat(43) },
  access_info: { object_uri: 'https://nobody.test/a' },
  encryption_info: { mode: 'none' },
}

/** A node first sweeps a minute after its start. While it is down, time passes at no cost. */
async function sweepAt(net: TestNetwork, node: TestNode, atMs: number) {
  node.crash()
  await net.clock.advance(atMs - MINUTE - net.clock.now())
  await node.start()
  await net.clock.advance(MINUTE + 1000)
}

async function submit(net: TestNetwork, node: TestNode, more: Parameters<typeof submission>[1]) {
  const caller = keyCaller(net)
  await node.offer('echo', (input) => input, { allow: [caller.did] })
  taken(await caller.call(node, SUBMIT, submission('t1', more)))
  return node.task('t1')
}

export const AGES: Record<string, Deed> = {
  async 'limits.retention'(net, set) {
    const node = await net.join('node', set(2 * HOUR, 'ms'))
    const { timeline } = await submit(net, node, { wait_ms: '1000' })
    await sweepAt(net, node, Date.parse(timeline.at(-1)!.at) + 2 * HOUR)
    await node.task('t1').catch(({ message, hint }) => Promise.reject(new Error(`${message} ${hint}`)))
  },
  async 'attachments.wait'(net, set) {
    const node = await net.join('node', set(10 * MINUTE, 'ms'))
    const { createdAt } = await submit(net, node, { attachments: [FILE] })
    await sweepAt(net, node, Date.parse(createdAt) + 10 * MINUTE)
    taken(await node.task('t1'))
  },
}
