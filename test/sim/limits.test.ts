// Each limit, set to just what a deed needs, and then to one less.
import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import type { SettingsInput } from '../../config/settings.ts'
import { documentUrl } from '../../did/did.ts'
import { canonicalize } from '../../did/json.ts'
import type { AnpNode } from '../../node/create-node.ts'
import { createTestNetwork, type Fault, type TestNetwork, type TestNode } from '../support/network.ts'
import { directoryAt, memberOf } from './directory-support.ts'
import { hubFinding, hubIn, tenantOf } from './hub-support.ts'
import { befriend, lenders, SPACE } from './sharing-support.ts'
import { callerOf, keyCaller, pair, post, SUBMIT, submission, takes } from './support.ts'
import { issue } from './trust-support.ts'

/** `set` gives the settings for a deed that needs so much. The deed throws if any of it is refused. */
type Deed = (net: TestNetwork, set: (needed: number, unit?: string) => SettingsInput) => Promise<unknown>

function taken<Answer extends Record<string, any>>(answer: Answer): Answer {
  const why =
    answer.error ??
    answer.trouble ??
    answer.waiting ??
    (answer.disposition === 'reject' || answer.disposition === 'defer' ? answer : undefined)
  if (why) throw new Error(why.message)
  return answer
}
async function times(count: number, act: (at: number) => Promise<Record<string, any>>) {
  for (let at = 0; at < count; at++) taken(await act(at))
}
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
const usage = ({ disk }: TestNode, prefix: string) =>
  Math.max(...[...disk].filter(([key]) => key.startsWith(prefix)).map(([, value]) => Number(value)))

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
const granted: Deed = async (net, set) => {
  const { share } = await lenders(net, { owner: set(3) })
  await times(3, (at) => share({ purpose: `${at}` }))
}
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

const DEEDS: Record<string, Deed> = {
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
    const issuer = await net.join('issuer')
    const { credential } = await issue(issuer, issuer)
    taken(await (await net.join('node', set(16_384))).api.credentials.verify({ credential }))
  },
  async 'limits.record'(net, set) {
    const content = { body: 'é'.repeat(3000) }
    const node = await net.join('node', set(Buffer.byteLength(canonicalize(content))))
    taken(await node.api.state.put({ key: 'memory/a', ...content }))
  },
  async 'limits.operations'(net, set) {
    const operations = ['a', 'b', 'c'].map((name) => ({
      op: 'put' as const,
      key: `memory/${name}`,
      body: name,
    }))
    taken(await (await net.join('node', set(3))).api.state.propose({ operations }))
  },
  async 'limits.reviews'(net, set) {
    const { api } = await net.join('node', set(3))
    await times(3, (at) => api.state.put({ key: `role/r${at}`, body: 'Be brief' }))
  },
  'limits.grants': granted,
  'limits.peerGrants': granted,
  'limits.grantLifetime': async (net, set) =>
    (await lenders(net, { owner: set(600, 's') })).share({ for: '600s' }),
  async 'limits.grantStored'(net, set) {
    const { owner, holder, share } = await lenders(net)
    await share({ actions: ['read', 'write'] })
    await net.settle()
    const put = async (key: string) =>
      taken(
        await holder.api.state.put({
          to: owner.did,
          space: SPACE,
          key,
          body: `${key} `.repeat(900),
          wait: '5s',
        }),
      )
    await put('memory/a')
    await owner.restart(set(usage(owner, 'grant-usage/') + 1))
    await put('memory/b')
  },
  async 'limits.requests'(net, set) {
    const { owner, holder } = await lenders(net, { owner: set(3) })
    await times(3, async (at) => {
      const { deliveryNote, delivery } = await holder.api.memory.request({
        peer: owner.did,
        space: `s${at}`,
        purpose: 'p',
      })
      return { error: delivery !== 'taken' && deliveryNote && { message: deliveryNote } }
    })
  },
  async 'limits.queuedWrites'(net, set) {
    const { owner, holder, share } = await lenders(net, { holder: set(3) })
    await share({ actions: ['read', 'write'] })
    await net.settle()
    owner.crash()
    for (const name of 'abc')
      await holder.api.state.put({ to: owner.did, space: SPACE, key: `memory/${name}`, body: name })
  },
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
  async 'directory.listings'(net, set) {
    const directory = await directoryAt(net, 'directory', set(2))
    await times(2, async (at) =>
      (await memberOf(net, `member${at}`, [])).api.directory.join({ peer: directory.did }),
    )
  },
  async 'hub.tenants'(net, set) {
    const hub = await hubIn(net, ['anyone'], set(2).hub)
    await times(2, async (at) => {
      const finding = await hubFinding(await tenantOf(net, hub, `tenant${at}`))
      return { error: finding?.message.includes('hub.tenants') && finding }
    })
  },
}

/** These need real sockets, files or time, or count bytes that a test cannot foresee. */
const ELSEWHERE = {
  'sim/artifacts': ['limits.artifact', 'limits.replica'],
  'sim/attachments': ['limits.freeSpace', 'attachments.wait', 'attachments.transfers'],
  'sim/retention': ['limits.retention'],
  'sim/crawl': ['crawl.pages', 'crawl.agents', 'crawl.bytes', 'crawl.time'],
  'sim/hub': ['hub.tenantStored'],
  'sim/ratings-hostile': ['reputation.stored'],
  'e2e/import-limits': ['limits.importRecords', 'limits.importSize'],
  'system/operations/overload': ['limits.openBytes', 'limits.connections', 'limits.requestTime'],
  'system/p2p-relay': ['hub.tenantCircuits', 'hub.tenantTraffic'],
}

test.for(Object.keys(DEEDS))(
  '%s lets through what just fits, and names itself for one more',
  async (name) => {
    const [section, member] = name.split('.') as [string, string]
    const attempt = async (less: number) => {
      await using net = createTestNetwork({ seed: 1 })
      await DEEDS[name]!(net, (needed, unit = '') => ({ [section]: { [member]: `${needed - less}${unit}` } }))
    }
    await attempt(0)
    await expect(attempt(1)).rejects.toThrow(name)
  },
)

test('every limit of the manual is tried', () => {
  const table = readFileSync(new URL('../../docs/reference/settings.md', import.meta.url), 'utf8').split(
    '## Limits',
  )[1] as string
  const stated = [...table.matchAll(/^\| `([\w.]+)`/gm)].map(([, name]) => name)
  expect([...Object.keys(DEEDS), ...Object.values(ELSEWHERE).flat()].sort()).toEqual(stated.sort())
})
