// How many requests and tasks a worker takes, and of what age.
import type { SettingsInput } from '../../../config/settings.ts'
import type { TestNetwork } from '../../support/network.ts'
import { callerOf, keyCaller, SUBMIT, submission, takes } from '../support.ts'
import { type Deed, taken, times, usage } from './deed.ts'

async function worker(net: TestNetwork, settings: SettingsInput, isKnown: boolean) {
  const [node, caller] = [await net.join('worker', settings), keyCaller(net)]
  await node.offer('echo', takes(net, 60_000), { allow: [isKnown ? caller.did : 'anyone'] })
  return { node, caller, submit: (at: number) => caller.call(node, SUBMIT, submission(`t${at}`)) }
}
const openTasks =
  (isKnown: boolean): Deed =>
  async (net, set) =>
    times(3, (await worker(net, set(3), isKnown)).submit)
/** Of stored bytes, one more is taken while those before it leave any room at all. */
const stored =
  (isKnown: boolean): Deed =>
  async (net, set) => {
    const { node, submit } = await worker(net, {}, isKnown)
    taken(await submit(0))
    await net.settle()
    await node.restart(set(usage(node, 'task-usage/') + 1))
    taken(await submit(1))
  }
/** A burst is twice the rate. */
const rate =
  (isKnown: boolean): Deed =>
  async (net, set) => {
    const { node, caller } = await worker(net, set(3), isKnown)
    await times(6, () => caller.call(node, 'anpnode.describe', {}))
  }
const skewed =
  (seconds: number): Deed =>
  async (net, set) => {
    const { node, caller } = await worker(net, set(Math.abs(seconds), 's'), true)
    taken(await caller.call(node, 'anpnode.describe', {}, {}, seconds * 1000))
  }

export const CALLS: Record<string, Deed> = {
  'limits.proofAge': skewed(-100),
  'limits.clockAhead': skewed(100),
  'limits.rate': rate(true),
  'limits.peerRate': rate(true),
  'limits.strangerRate': rate(false),
  async 'limits.lookupRate'(net, set) {
    const node = await net.join('node', set(2))
    const callers = await Promise.all(
      ['a', 'b', 'c', 'd'].map(async (name) => callerOf(net, await net.join(name))),
    )
    await times(4, (at) => callers[at]!.call(node, 'anpnode.describe', {}))
  },
  async 'limits.openRequests'(net, set) {
    const { node, caller } = await worker(net, set(3), true)
    const sent = await Promise.all(
      [0, 1, 2].map((at) => caller.sign(node, SUBMIT, submission(`t${at}`, { wait_ms: '500' }))),
    )
    const asking = sent.map(async (body) =>
      (await node.process?.fetch(new Request(`${node.url}/anp`, { method: 'POST', body })))?.json(),
    )
    for (const answer of await net.clock.run(Promise.all(asking))) taken(answer as object)
  },
  'limits.openTasks': openTasks(true),
  'limits.peerOpenTasks': openTasks(true),
  'limits.strangerOpenTasks': openTasks(false),
  'limits.stored': stored(true),
  'limits.peerStored': stored(true),
  'limits.strangerStored': stored(false),
}
