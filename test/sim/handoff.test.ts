import { describe, expect, test } from 'vitest'
import { exportLineage } from '../../cli/commands/state-lineage.ts'
import { verifyLineage } from '../../protocol/spaces/lineage.ts'
import { readLineage } from '../../protocol/spaces/lineage-text.ts'
import {
  createTestNetwork,
  delay,
  dropAnswer,
  dropRequest,
  type Fault,
  type TestNetwork,
  type TestNode,
} from '../support/network.ts'
import { atStep, handOver, parties, space, stateOn, stepOf, untilRest } from './handoff-support.ts'
import { befriend, traces, wire, write } from './sharing-support.ts'
import { codeOf } from './spaces-support.ts'
import { callerOf, DAY } from './support.ts'

const GATE = 'memory/gate'
const PROFILE = { profile: 'anpnode.space.v1' }

let tries = 0
const tryWrite = (node: TestNode) =>
  codeOf(node.api.state.put({ space, key: `memory/try-${tries++}`, body: 1 }))
const show = (node: TestNode, wait?: string) => node.api.spaces.show({ space, wait })
const hashOf = async (node: TestNode) => (await node.api.state.hash({ space })).hash
const firstPageOnly: Fault = (pass, trip, clock) =>
  JSON.parse(trip.body as string).params.body.from === 0 ? pass() : dropRequest(pass, trip, clock)
const idOf = (source: TestNode) =>
  JSON.parse(source.disk.get(source.keys('handoff-source/')[0] as string) as string).id as string

async function bodiesOf(node: TestNode, key: string) {
  const { items } = await node.api.memory.history({ space, key })
  return items.map(({ content }) => content?.body)
}

/** Each store holds to its lineage, and the writer's export needs nothing but itself. */
async function expectSound(writer: TestNode, ...others: TestNode[]) {
  for (const node of [writer, ...others])
    expect((await node.api.state.verify({ space })).error, node.url).toBeUndefined()
  let text = ''
  await exportLineage(writer.api.state, { space }, async (piece) => (text += piece))
  const verdict = await verifyLineage(readLineage(text.split('\n'), 600), { pins: [] })
  expect(verdict.error).toBeUndefined()
  return verdict
}

async function follow(holder: TestNode, owner: TestNode) {
  await owner.api.memory.share({ space, peer: holder.did, actions: ['read', 'export', 'write'] })
  return holder.api.memory.follow({ peer: owner.did, space, wait: '1m' })
}

/** Begins a handoff, and holds it where that step's message is lost. The returned function lets it go on. */
async function heldAt(
  net: TestNetwork,
  source: TestNode,
  target: TestNode,
  step: string,
  fault = dropRequest,
) {
  let hasCome = false
  const lift = atStep(net, step, (...trip) => fault(...trip).finally(() => (hasCome = true)))
  await handOver(source, target, '0s')
  await net.clock.until(() => hasCome)
  return lift
}

describe('a handoff', () => {
  test('moves the space with its history and retention, and fences the old writer', async () => {
    await using net = createTestNetwork({ seed: 1 })
    const { source, target } = await parties(net)
    await write(source, 'profile/me', { name: 'Ada' })
    await source.api.memory.add({ space, body: 'Said before' })
    await source.api.spaces.retain({ space, history: '90d' })
    const { review } = await source.api.state.put({ space, key: 'role/main', body: 'Be brief' })
    const hash = await hashOf(source)

    const view = await source.api.state.handoff({ space, peer: 'target', leaveBehind: true, wait: '1m' })
    expect(view).toMatchObject({ role: 'fenced', writer: target.did, handoff: { state: 'done', space } })
    expect(await show(target)).toMatchObject({ role: 'writer', id: view.id, epoch: 1, retain: view.retain })
    expect(await hashOf(target)).toBe(hash)
    expect(await bodiesOf(target, GATE)).toEqual(await bodiesOf(source, GATE))
    expect(await target.api.state.get({ space, key: GATE })).toMatchObject({
      trust: 'peer',
      writer: source.did,
    })

    const { state, memory, reviews, spaces } = source.api
    const migrator = { prefix: 'profile/', rules: [{ default: 'age', value: 1 }] }
    const writes = [
      () => state.put({ space, key: GATE, body: 'x', ifRevision: 2 }),
      () => state.remove({ space, key: GATE }),
      () => state.restore({ space, head: '1' }),
      () => state.migrate({ space, to: 1, migrator }),
      () => memory.add({ space, body: 'Something new' }),
      () => memory.add({ space, body: 'Said before' }),
      () => memory.consent({ space, key: GATE, consent: 'withdrawn' }),
      () => memory.forget({ space, keys: [GATE] }),
      () => memory.share({ space, peer: target.did }),
      () => reviews.approve({ id: review as string }),
      () => spaces.retain({ space, history: '1d' }),
      () => state.handoff({ space, peer: 'did:web:third.test' }),
    ]
    for (const one of writes) expect.soft(await codeOf(one()), String(one)).toBe('fenced')
    expect((await show(source)).head).toBe(view.head)
    expect((await handOver(source, target)).head).toBe(view.head)

    expect(await tryWrite(target)).toBe('commit')
    const { signers } = await expectSound(target, source)
    expect(signers.map(({ did }) => did).sort()).toEqual([source.did, target.did].sort())
  })

  test('voids the grants, and keeps out what was forgotten, also after a second one', async () => {
    await using net = createTestNetwork({ seed: 2 })
    const { source, target } = await parties(net)
    const [holder, third] = [await net.join('holder'), await net.join('third')]
    for (const node of [source, target, third]) await befriend(node, holder)
    await befriend(target, third)
    await write(source, 'memory/gone', 'The code word is heron')
    await source.api.memory.forget({ space, keys: ['memory/gone'] })
    await follow(holder, source)
    await handOver(source, target)
    await net.clock.until(() => traces(holder, 'gate four').length === 0)
    expect(await codeOf(holder.api.state.get({ from: source.did, space, key: GATE }))).toBe('grant_revoked')
    const put = (to: TestNode, key: string, body: string) =>
      codeOf(holder.api.state.put({ to: to.did, space, key, body }))
    expect(await put(source, 'memory/new', 'news')).toBe('grant_revoked')
    expect(await put(target, 'memory/new', 'news')).toBe('forbidden')

    for (const writer of [target, third]) {
      if (writer === third) await handOver(target, third)
      await writer.api.memory.share({ space, peer: holder.did, actions: ['write'] })
      expect(await put(writer, 'memory/again', 'The code word is  heron')).toBe('forgotten')
      expect(await put(writer, 'memory/gone', 'other words')).toBe('forgotten')
      expect(await put(writer, `memory/new-${tries++}`, 'news')).toBe('commit')
      expect(traces(writer, 'heron')).toEqual([])
    }
    await expectSound(third, target, source)
  })

  test('carries more fingerprints than fit in a page', async () => {
    await using net = createTestNetwork({ seed: 3 })
    const { source, target } = await parties(net)
    const prefix = `record-forgotten/${source.keys('space-state/')[0]?.split('/')[1]}/`
    for (let at = 0; at < 1400; at++) source.disk.set(prefix + String(at).padStart(43, 'f'), '1')
    await handOver(source, target)
    expect(target.keys(prefix)).toEqual(source.keys(prefix))
  })

  test('goes to a node that follows, is followed by the old writer, and comes back', async () => {
    await using net = createTestNetwork({ seed: 4 })
    const { source, target } = await parties(net)
    await follow(target, source)
    expect(await bodiesOf(target, GATE)).toHaveLength(1)
    await handOver(source, target)
    expect((await target.api.spaces.list({})).items).toMatchObject([{ name: space, role: 'writer' }])
    expect(await bodiesOf(target, GATE)).toHaveLength(2)

    await write(target, GATE, 'Deliveries go to gate five')
    expect(await follow(source, target)).toMatchObject({ name: space, role: 'replica', writer: target.did })
    expect(await hashOf(source)).toBe(await hashOf(target))
    expect(await tryWrite(source)).toBe('fenced')

    await handOver(target, source)
    expect([await tryWrite(source), await tryWrite(target)]).toEqual(['commit', 'fenced'])
    expect(await bodiesOf(source, GATE)).toHaveLength(3)
    expect((await source.api.state.get({ space, key: 'memory/hours' })).trust).toBe('owner')
    expect((await show(source)).epoch).toBe(2)
    await expectSound(source, target)
  })

  test.each(['handed back', 'followed'])(
    'leaves the old writer fenced while its own commits are %s to it, a page at a time',
    async (how) => {
      await using net = createTestNetwork({ seed: 5 })
      const { source, target } = await parties(net, { limits: { envelope: '128KiB', record: '64KiB' } })
      for (const at of [1, 2, 3]) await write(source, `memory/long-${at}`, `${at} `.repeat(25_000))
      await handOver(source, target)
      await source.api.spaces.remove({ space, yes: true })

      const lift = net.intercept({ method: wire('sync') }, firstPageOnly)
      if (how === 'followed') await follow(source, target)
      else await handOver(target, source, '5s')
      expect(stateOn(source)?.writer).toBe(source.did)
      expect([await tryWrite(source), await tryWrite(target)]).toEqual(['fenced', 'commit'])
      expect(await codeOf(source.api.state.handoff({ space, peer: 'did:web:third.test' }))).toBe('fenced')
      lift()
      await net.clock.until(() => stateOn(source)?.head === stateOn(target)?.head)
      await untilRest(net, source, target)
      await (how === 'followed' ? expectSound(target, source) : expectSound(source, target))
    },
  )

  test('back waits until the old writer has heard how its own ended', async () => {
    await using net = createTestNetwork({ seed: 12 })
    const { source, target } = await parties(net)
    const lift = await heldAt(net, source, target, 'done')
    const { handoff } = await handOver(target, source, '5s')
    expect(net.trips({ from: target }).map(stepOf)).toContain('offer')
    expect(handoff?.state).toBe('offered')
    lift()
    await untilRest(net, source, target)
    expect([await tryWrite(source), await tryWrite(target)]).toEqual(['commit', 'fenced'])
  })

  test("waits for the target's own writes, which the fence would void", async () => {
    await using net = createTestNetwork({ seed: 6 })
    const { source, target } = await parties(net)
    await follow(target, source)
    net.intercept({ method: wire('propose') }, delay(3000))
    await target.api.state.put({ to: source.did, space, key: 'memory/mine', body: 'On its way', wait: '0s' })
    await handOver(source, target)
    expect((await target.api.state.get({ space, key: 'memory/mine' })).body).toBe('On its way')
  })

  test('is refused by a target that does not allow it, until that does', async () => {
    await using net = createTestNetwork({ seed: 7 })
    const { source, target } = await parties(net)
    await target.api.peers.remove({ name: 'source' })
    expect(await handOver(source, target)).toMatchObject({
      role: 'writer',
      handoff: { state: 'refused', error: { code: 'forbidden' } },
    })
    expect((await target.api.spaces.list({})).items).toEqual([])
    await target.api.allow.add({ what: 'grants', who: source.did })
    expect((await handOver(source, target)).handoff).toMatchObject({ state: 'done' })
  })

  test('is not begun to oneself, to a node without an address, or beside another', async () => {
    await using net = createTestNetwork({ seed: 8 })
    const { source, target } = await parties(net)
    const device = await net.join('device', { didMethod: 'key' })
    expect(await codeOf(handOver(source, source))).toBe('invalid_input')
    expect(await codeOf(handOver(source, device))).toBe('unsupported')
    expect(await codeOf(source.api.state.handoff({ space: 'nowhere', peer: target.did }))).toBe('not_found')
    await heldAt(net, source, target, 'offer')
    expect(await codeOf(source.api.state.handoff({ space, peer: 'did:web:third.test' }))).toBe('conflict')
    expect((await show(source, '1s')).handoff).toMatchObject({
      state: 'offered',
      error: { code: 'unreachable' },
    })
  })

  test('says what would stay behind, and leaves that only when told to', async () => {
    await using net = createTestNetwork({ seed: 9 })
    const { source, target } = await parties(net)
    await source.api.memory.consent({ space, key: GATE, consent: 'withdrawn' })
    await source.api.state.put({ space, key: 'role/main', body: 'Be brief' })
    await expect(handOver(source, target)).rejects.toThrow(/consent is withdrawn \(1\), proposals .* \(1\)/)
    expect((await show(source)).handoff).toBeUndefined()

    await source.api.state.handoff({ space, peer: target.did, leaveBehind: true, wait: '1m' })
    expect([...traces(target, 'Deliveries'), ...traces(target, 'Be brief')]).toEqual([])
    expect((await source.api.state.get({ space, key: GATE })).body).toContain('gate four')
    expect(await codeOf(source.api.spaces.remove({ space }))).toBe('conflict')
    await expectSound(target, source)
    await target.api.state.handoff({ space, peer: source.did, leaveBehind: true, wait: '1m' })
    expect((await source.api.memory.consent({ space, key: GATE, consent: 'granted' })).body).toContain('four')
    await expectSound(source, target)
  })

  test('takes no step from another than its target, nor an end before its fence', async () => {
    await using net = createTestNetwork({ seed: 10 })
    const { source, target } = await parties(net)
    const other = await net.join('other')
    await befriend(source, other)
    const lift = await heldAt(net, source, target, 'fence')
    const handoff = idOf(source)
    const commit = (await source.api.state.log({ space })).items[0]?.commit as any
    const call = async (from: TestNode, verb: string, body: object) =>
      (await (await callerOf(net, from)).call(source, wire(verb), { handoff, ...body }, PROFILE)).code
    const done = { step: 'done', commit, documents: [] }
    for (const body of [{ step: 'fence' }, { step: 'abort' }, done])
      expect(await call(other, 'handoff', body)).toBe('not_found')
    expect(await call(other, 'sync', { from: 0 })).toBe('not_found')
    expect(await call(target, 'handoff', done)).toBe('stale')
    expect(await tryWrite(source)).toBe('commit')
    lift()
    await untilRest(net, source, target)
    expect(await call(target, 'sync', { from: 0 })).toBe('not_found')
  })

  test("is not displaced by another's offer of the same space", async () => {
    await using net = createTestNetwork({ seed: 13 })
    const { source, target } = await parties(net)
    const other = await net.join('other')
    await befriend(target, other)
    await heldAt(net, source, target, 'fence', dropAnswer)
    const offer = { step: 'offer', handoff: 'mine', space: stateOn(source)?.id as string, name: space }
    const { code } = await (await callerOf(net, other)).call(target, wire('handoff'), offer, PROFILE)
    expect(code).toBe('unavailable')
  })

  test('stays fenced when a repeat of its offer is refused', async () => {
    await using net = createTestNetwork({ seed: 14 })
    const { source, target } = await parties(net)
    const lift = net.intercept({ method: wire('handoff') }, (pass, trip, clock) =>
      stepOf(trip) === 'done' ? dropRequest(pass, trip, clock) : pass(),
    )
    await handOver(source, target, '1s')
    await target.api.peers.remove({ name: 'source' })
    expect((await handOver(source, target, '1s')).handoff?.state).toBe('fenced')
    lift()
    await untilRest(net, source, target)
    expect((await show(source)).handoff?.state).toBe('done')
  })

  test('that is fenced is kept by its target, though the source no longer knows of it', async () => {
    await using net = createTestNetwork({ seed: 15 })
    const { source, target } = await parties(net)
    await handOver(source, target, '0s')
    await net.clock.until(() => stateOn(target)?.writer === null)
    source.disk.delete(source.keys('handoff-source/')[0] as string)
    await source.restart()
    await net.clock.advance(60_000)
    expect(await show(target)).toMatchObject({ role: 'incoming', copy: { error: { code: 'not_found' } } })
  })
})

describe('calling a handoff off', () => {
  test('works at the source before the fence, and the target erases what it had', async () => {
    await using net = createTestNetwork({ seed: 20 })
    const { source, target } = await parties(net)
    expect(await codeOf(source.api.state.cancelHandoff({ space }))).toBe('not_found')
    const lift = await heldAt(net, source, target, 'fence')
    expect((await show(target)).role).toBe('incoming')
    expect((await source.api.state.cancelHandoff({ space })).handoff?.state).toBe('canceled')
    lift()
    await untilRest(net, source, target)
    expect(traces(target, 'Deliveries')).toEqual([])
    expect(await tryWrite(source)).toBe('commit')
    expect((await handOver(source, target)).handoff?.state).toBe('done')
  })

  test('is refused at the source after the fence, where the target can still give it back', async () => {
    await using net = createTestNetwork({ seed: 21 })
    const { source, target } = await parties(net)
    const lift = await heldAt(net, source, target, 'fence', dropAnswer)
    expect(await codeOf(source.api.state.cancelHandoff({ space }))).toBe('fenced')
    expect(await codeOf(source.api.spaces.remove({ space, yes: true }))).toBe('conflict')
    expect([await tryWrite(source), await tryWrite(target)]).toEqual(['fenced', 'fenced'])
    await target.api.state.cancelHandoff({ space })
    await untilRest(net, source, target)
    expect(await show(source)).toMatchObject({ role: 'writer', epoch: 2, handoff: { state: 'declined' } })
    expect(traces(target, 'Deliveries')).toEqual([])
    await expectSound(source)
    lift()
    await handOver(source, target)
    await expectSound(target, source)
  })

  test('at the target before the fence leaves a follower following', async () => {
    await using net = createTestNetwork({ seed: 22 })
    const { source, target } = await parties(net)
    await follow(target, source)
    await heldAt(net, source, target, 'fence')
    await target.api.state.cancelHandoff({ space })
    await untilRest(net, source, target)
    expect(await show(source)).toMatchObject({ role: 'writer', epoch: 0, handoff: { state: 'declined' } })
    const { head } = await write(source, GATE, 'Deliveries go to gate five')
    await net.clock.until(() => stateOn(target)?.head === head)
    expect((await show(target)).role).toBe('replica')
  })

  test('comes too late at a target that has activated', async () => {
    await using net = createTestNetwork({ seed: 23 })
    const { source, target } = await parties(net)
    await heldAt(net, source, target, 'done')
    expect(await codeOf(target.api.state.cancelHandoff({ space }))).toBe('not_found')
    expect([await tryWrite(source), await tryWrite(target)]).toEqual(['fenced', 'commit'])
  })

  test('lets a target remove its copy once it has declined, though the source is gone', async () => {
    await using net = createTestNetwork({ seed: 25 })
    const { source, target } = await parties(net)
    const lift = await heldAt(net, source, target, 'fence', dropAnswer)
    source.crash()
    const remove = () => codeOf(target.api.spaces.remove({ space, yes: true }))
    expect(await remove()).toBe('conflict')
    await target.api.state.cancelHandoff({ space })
    expect(await remove()).toBe('ok')
    expect(traces(target, 'Deliveries')).toEqual([])

    lift()
    await source.start()
    const hold = atStep(net, 'done', dropRequest)
    await handOver(source, target, '0s')
    await net.clock.until(() => target.keys('handoff-target/').length > 0)
    await target.api.state.cancelHandoff({ space })
    await net.clock.until(() => target.keys('outbox/handoff').length > 0)
    expect(await remove()).toBe('conflict')
    hold()
    await untilRest(net, source, target)
    expect(await tryWrite(source)).toBe('commit')
  })

  test('does not take the fence of an earlier handoff for its own', async () => {
    await using net = createTestNetwork({ seed: 24 })
    const { source, target } = await parties(net)
    const lift = await heldAt(net, source, target, 'fence', dropAnswer)
    const fence = stateOn(source)?.seq as number
    await target.api.state.cancelHandoff({ space })
    await untilRest(net, source, target)
    lift()
    // A first page that happens to end at the old fence, after which the source falls silent.
    const commits = source.keys('commit/').slice(fence + 1)
    const kept = commits.map((key) => [key, source.disk.get(key) as string] as const)
    const silence = net.intercept({ method: wire('sync') }, async (pass, trip, clock) => {
      for (const key of commits) source.disk.delete(key)
      return firstPageOnly(pass, trip, clock).finally(() =>
        kept.forEach((entry) => source.disk.set(...entry)),
      )
    })
    await handOver(source, target, '5s')
    expect(stateOn(target)).toMatchObject({ seq: fence, handoff: { target: target.did } })
    await source.api.state.cancelHandoff({ space })
    silence()
    await untilRest(net, source, target)
    expect(traces(target, 'Deliveries')).toEqual([])
  })
})

describe.each(['done', 'declined'])('an end as %s that the source never took', (ending) => {
  test.each(['blocked', 'away'])('since it was %s is told again when it offers again', async (why) => {
    await using net = createTestNetwork({ seed: 30 })
    const { source, target } = await parties(net, { limits: { retention: '1h' } })
    const hold = atStep(net, 'done', dropRequest)
    await handOver(source, target, '0s')
    await net.clock.until(() => stateOn(source)?.writer === null)
    if (ending === 'declined') await target.api.state.cancelHandoff({ space })
    await net.clock.until(() => target.keys('outbox/handoff').length > 0)
    if (why === 'blocked') {
      await source.api.blocks.add({ who: target.did })
      hold()
    }
    await net.clock.until(() => target.keys('outbox/handoff').length === 0, DAY)
    if (why === 'blocked') await source.api.blocks.remove({ who: target.did })
    hold()
    expect((await show(source)).handoff?.state).toBe('fenced')
    expect((await handOver(source, target)).handoff?.state).toBe(ending)
    expect(await tryWrite(ending === 'done' ? target : source)).toBe('commit')
  })
})

describe.each([{ compromised: true }, { root: true }])('a rotation with %o', (rotation) => {
  const moments = [
    ['before the fence', 'fence', dropRequest],
    ['after the fence', 'fence', dropAnswer],
    ['after the activation', 'done', dropRequest],
  ] as const
  test.each(moments)('of both nodes %s does not stop a handoff', async (_when, step, fault) => {
    await using net = createTestNetwork({ seed: 40 })
    const { source, target } = await parties(net)
    const lift = await heldAt(net, source, target, step, fault)
    for (const node of [source, target]) await node.api.keys.rotate(rotation)
    lift()
    await untilRest(net, source, target)
    expect((await show(source)).handoff?.state).toBe('done')
    expect([await tryWrite(source), await tryWrite(target)]).toEqual(['fenced', 'commit'])
    await expectSound(target, source)
    await handOver(target, source)
    expect([await tryWrite(source), await tryWrite(target)]).toEqual(['commit', 'fenced'])
    await expectSound(source, target)
  })
})
