import { rmSync, writeFileSync } from 'node:fs'
import { Readable } from 'node:stream'
import { describe, expect, test } from 'vitest'
import type { InputOf } from '../../client/calls.ts'
import type { SettingsInput } from '../../config/settings.ts'
import type { Principal } from '../../node/core/api/operation.ts'
import { outgoingTo } from '../../node/spaces/bytes/shipper.ts'
import { createTestNetwork, cutAfter, type Tap, type TestNetwork, type TestNode } from '../support/network.ts'
import { byteRoutes, bytesCarried, bytesOf, digestOf, filesOn, KIB, MIB, openUp } from './files-support.ts'
import { handOver, stateOn, untilRest } from './handoff-support.ts'
import { lenders, SPACE as space, traces, write } from './sharing-support.ts'
import { callerOf, DAY, MINUTE } from './support.ts'

const key = 'artifact/plan'

async function setUp(
  net: TestNetwork,
  actions: InputOf<'memory.share'>['actions'],
  settings?: { owner?: SettingsInput; holder?: SettingsInput },
) {
  const partsOf = openUp()
  const { owner, holder, share } = await lenders(net, settings)
  const grant = await share({ actions })
  const at = (node: TestNode) => byteRoutes(net, partsOf(node))
  async function add(bytes: Uint8Array, under = key) {
    const body = await at(owner).upload(bytes, { space })
    await write(owner, under, body)
    return body
  }
  async function send(bytes: Uint8Array, more: Partial<InputOf<'state.put'>> = {}) {
    const body = await at(holder).upload(bytes, { space, to: owner.did })
    return holder.api.state.put({ to: owner.did, key, body, ...more })
  }
  const get = ({ digest }: { digest: string }) => at(holder).download({ digest, from: owner.did, key })
  const follow = () => holder.api.memory.follow({ peer: owner.did, wait: '5m' })
  return { owner, holder, grant, at, add, send, get, follow }
}

/** Does something once the first chunk has crossed. */
const meanwhile = (act: () => unknown): Tap =>
  async function* (chunks) {
    let acting: unknown
    for await (const chunk of chunks) {
      yield chunk
      await (acting ??= act())
    }
  }

test('limits.artifact lets a node keep or fetch what just fits, and names itself for one byte more', async () => {
  await using net = createTestNetwork({ seed: 1 })
  const { add, get } = await setUp(net, ['read'], {
    owner: { limits: { artifact: '5001' } },
    holder: { limits: { artifact: '5000' } },
  })
  const refusal = { code: 'too_large', message: expect.stringContaining('limits.artifact') }
  const fitting = await add(bytesOf(5000))
  expect(await get(fitting)).toBe(fitting.digest)
  await expect(get(await add(bytesOf(5001)))).rejects.toMatchObject(refusal)
  await expect(add(bytesOf(5002))).rejects.toMatchObject(refusal)
})

describe('reading', () => {
  test('the bytes come under a grant, resume after a restart, and are not kept', async () => {
    await using net = createTestNetwork({ seed: 1 })
    const { owner, holder, add, get, grant } = await setUp(net, ['read'])
    const body = await add(bytesOf(MIB))
    net.tap(
      { method: 'DOWNLOAD' },
      cutAfter(300 * KIB, () => new Promise(() => {})),
      1,
    )
    const fetch = () => holder.api.artifacts.fetch({ from: owner.did, key, wait: '1s' })
    expect(await fetch()).toMatchObject({ state: 'fetching', bytes: 300 * KIB, ...body })
    await holder.restart()
    expect(await fetch()).toMatchObject({ state: 'here', space })
    expect(await get(body)).toBe(body.digest)
    expect([bytesCarried(net), filesOn(holder)]).toEqual([MIB, []])

    await fetch()
    await owner.api.grants.revoke({ id: grant.id })
    await expect(get(body)).rejects.toMatchObject({ code: 'grant_revoked' })
    await net.clock.advance(1000)
    expect(filesOn(holder)).toEqual([])
    const { items } = await owner.api.audit.list({})
    expect(items.find(({ type }) => type === 'artifact.read')).toMatchObject({
      peer: holder.did,
      key,
      grant: grant.id,
    })
  })

  test.each([
    ['grant_revoked', (owner: TestNode, id: string) => owner.process?.api.grants.revoke({ id })],
    ['gone', (owner: TestNode) => owner.process?.api.memory.consent({ space, key, consent: 'withdrawn' })],
  ])('a download that has begun ends as %s', async (code, act) => {
    await using net = createTestNetwork({ seed: 2 })
    const { owner, holder, add, get, grant } = await setUp(net, ['read'])
    const body = await add(bytesOf(4 * MIB))
    // The holder is not told, so only the owner's check can end it.
    net.intercept({ from: owner }, () => new Promise(() => {}))
    net.tap(
      { method: 'DOWNLOAD' },
      meanwhile(() => act(owner, grant.id)),
    )
    await expect(get(body)).rejects.toMatchObject({ code })
    expect(bytesCarried(net)).toBeLessThan(2 * MIB)
    expect(filesOn(holder)).toEqual([])
  })

  test("a handler reads under its task's grant, and no token reads what another has fetched", async () => {
    await using net = createTestNetwork({ seed: 11 })
    const { owner, holder, at, add } = await setUp(net, ['read'])
    const { digest } = await add(bytesOf(KIB))
    await holder.api.offers.add({ name: 'work', handler: { type: 'pull' }, allow: [owner.did] })
    await owner.delegate(holder.did, 'work', '', { share: [space] })
    const [task] = (await holder.api.work.claim({ wait: '10s' })).items
    await holder.api.artifacts.fetch({ from: owner.did, key, wait: '1s' })
    const get = (by: Principal) => at(holder).download({ digest, from: owner.did, key }, by)
    const attempt = { scope: 'attempt', name: 'handler', lease: '' } as const
    for (const by of [
      { ...attempt, taskId: 'another' },
      { scope: 'agent', name: 'agent', peers: ['domain:other.test'] },
    ] as Principal[])
      await expect(get(by)).rejects.toMatchObject({ code: 'forbidden' })
    expect(await get({ ...attempt, taskId: task?.id })).toBe(digest)
  })

  test('no ticket is given for an earlier revision, nor without the action', async () => {
    await using net = createTestNetwork({ seed: 3 })
    const { owner, holder, add, grant } = await setUp(net, ['read'])
    const writing = await owner.api.memory.share({ space, peer: holder.did, actions: ['write'] })
    for (const seed of [1, 2]) await add(bytesOf(KIB, seed))
    const caller = await callerOf(net, holder)
    const ask = async (body: object) =>
      (
        await caller.call(
          owner,
          'anpnode.space.artifact',
          { grant: grant.id, key, revision: 2, ...body },
          { profile: 'anpnode.space.v1' },
        )
      ).code
    expect([
      await ask({}),
      await ask({ revision: 1 }),
      await ask({ grant: writing.id }),
      await ask({ handoff: 'h1' }),
    ]).toEqual([undefined, 'gone', 'forbidden', 'not_found'])
  })
})

describe('a copy', () => {
  test('has the bytes of each present record, and erases them with the record or the grant', async () => {
    await using net = createTestNetwork({ seed: 4 })
    const { owner, holder, grant, at, add, get, follow } = await setUp(net, ['read', 'export'])
    await add(bytesOf(KIB, 1))
    const body = await add(bytesOf(MIB))
    for (const seed of [2, 3, 4, 5]) await add(bytesOf(KIB, seed), `artifact/${seed}`)
    net.tap({ method: 'DOWNLOAD' }, cutAfter(1), 2)
    expect((await follow()).copy).toMatchObject({ state: 'current', artifacts: undefined })
    expect([filesOn(holder).length, bytesCarried(net)]).toEqual([5, MIB + 4 * KIB])
    expect(await at(holder).download({ space, digest: body.digest })).toBe(body.digest)

    await owner.api.memory.forget({ space, keys: ['artifact/2'] })
    await net.clock.until(() => filesOn(holder).length === 4, 5000)
    owner.crash()
    expect(await get(body)).toBe(body.digest)
    await owner.start()
    net.tap(
      { method: 'DOWNLOAD' },
      cutAfter(KIB, () => new Promise(() => {})),
    )
    await add(bytesOf(8 * KIB, 6), 'artifact/6')
    await net.clock.until(() => filesOn(holder).length === 5)
    await owner.api.grants.revoke({ id: grant.id })
    await net.clock.until(() => holder.keys('space-copy/').length === 0)
    expect([...filesOn(holder), ...holder.keys('artifact'), ...holder.keys('attachment/')]).toEqual([])
  })

  test('goes on with its records when bytes cannot come, and says why', async () => {
    await using net = createTestNetwork({ seed: 5 })
    const { holder, at, add, follow } = await setUp(net, ['export'], {
      holder: { limits: { replica: '1MiB' } },
    })
    const { digest } = await add(bytesOf(MIB))
    const { copy } = await follow()
    expect(copy).toMatchObject({ state: 'current', artifacts: { refused: 1, error: { code: 'too_large' } } })
    await expect(at(holder).download({ space, digest })).rejects.toMatchObject({ code: 'not_found' })
    // As an earlier version left it.
    for (const one of [...holder.keys('artifact-want/'), ...holder.keys('artifact-listed/')])
      holder.disk.delete(one)
    await holder.restart({ limits: { replica: '2MiB' } })
    await net.clock.advance(1000)
    expect(await at(holder).download({ space, digest })).toBe(digest)
    // Its grant has expired, and it has not been erased yet.
    holder.skewMs = 8 * DAY
    await expect(at(holder).download({ space, digest })).rejects.toMatchObject({ code: 'grant_expired' })
  })
})

describe('a handoff', () => {
  test('takes the bytes of every revision along, through a crash', async () => {
    await using net = createTestNetwork({ seed: 6 })
    const { owner, holder, at, add } = await setUp(net, ['read'])
    const bodies = [await add(bytesOf(KIB, 1)), await add(bytesOf(MIB))]
    const kept = filesOn(owner)
    await add(bytesOf(KIB, 2), 'artifact/lost')
    rmSync(filesOn(owner).find((path) => !kept.includes(path)) as string)
    net.tap(
      { method: 'DOWNLOAD' },
      cutAfter(300 * KIB, () => new Promise(() => {})),
      2,
    )
    await handOver(owner, holder, '5s')
    expect(stateOn(owner)?.writer).toBe(owner.did)
    await holder.restart()
    await untilRest(net, owner, holder)
    owner.crash()
    expect(stateOn(holder)?.writer).toBe(holder.did)
    for (const { digest } of bodies) expect(await at(holder).download({ space, digest })).toBe(digest)
    expect(bytesCarried(net)).toBe(MIB + KIB)
    await holder.api.memory.forget({ space, keys: [key] })
    expect(filesOn(holder)).toEqual([])
  })

  test('does not fence while bytes are wrong', async () => {
    await using net = createTestNetwork({ seed: 7 })
    const { owner, holder, add } = await setUp(net, ['read'])
    await add(bytesOf(KIB))
    writeFileSync(filesOn(owner)[0] as string, bytesOf(KIB, 1))
    expect((await handOver(owner, holder, '2m')).handoff?.state).toBe('copying')
    expect((await holder.api.spaces.show({ space })).copy?.error?.code).toBe('digest_mismatch')
    expect(bytesCarried(net)).toBe(KIB)
  })
})

describe('writing', () => {
  test('the bytes go before their record, from a node with no address, through crashes of both', async () => {
    await using net = createTestNetwork({ seed: 8 })
    const { owner, holder, at, send } = await setUp(net, ['write'], { holder: { didMethod: 'key' } })
    const bytes = bytesOf(MIB)
    net.tap(
      { method: 'UPLOAD' },
      cutAfter(300 * KIB, () => new Promise(() => {})),
      1,
    )
    expect(await send(bytes)).toMatchObject({
      disposition: 'queued',
      message: expect.stringMatching(/^the artifact is on its way/),
    })
    for (const node of [holder, owner]) node.crash()
    for (const node of [holder, owner]) await node.start()
    await net.settle()
    const { body, trust } = await owner.api.state.get({ space, key })
    expect([body, trust]).toEqual([{ digest: digestOf(bytes), size: MIB }, 'peer'])
    expect(await at(owner).download({ space, digest: digestOf(bytes) })).toBe(digestOf(bytes))
    await net.clock.advance(100)
    expect([bytesCarried(net), filesOn(holder).length, filesOn(owner).length]).toEqual([MIB, 0, 1])
    await owner.api.memory.forget({ space, keys: [key] })
    expect([...filesOn(owner), ...traces(owner, digestOf(bytes))]).toEqual([])
    expect(await send(bytes, { key: 'artifact/again' })).toMatchObject({ code: 'forgotten' })
    expect([bytesCarried(net), filesOn(owner), filesOn(holder)]).toEqual([MIB, [], []])
  })

  test('a peer cannot name bytes that it did not send, other than those that the record has', async () => {
    await using net = createTestNetwork({ seed: 9 })
    const { owner, holder, add } = await setUp(net, ['read', 'write'])
    const [earlier, present] = [await add(bytesOf(KIB, 1)), await add(bytesOf(KIB))]
    const put = (more: object) => holder.api.state.put({ to: owner.did, key, body: earlier, ...more })
    expect(await put({ key: 'artifact/mine' })).toMatchObject({ disposition: 'defer' })
    expect(await put({ ifRevision: 2 })).toMatchObject({ disposition: 'defer' })
    expect(await put({ ifRevision: 2, body: present, title: 'Plan' })).toMatchObject({
      disposition: 'commit',
    })
  })

  test('bytes that can never fit are rejected, and go with their proposal when that is dropped', async () => {
    await using net = createTestNetwork({ seed: 14 })
    const { owner, holder, grant, send } = await setUp(net, ['write'], {
      owner: { limits: { artifact: '64KiB' } },
    })
    const { sent: number = 0, ...outcome } = await send(bytesOf(100 * KIB))
    expect(outcome).toMatchObject({
      disposition: 'reject',
      code: 'too_large',
      hint: expect.stringContaining(`state drop ${number}`),
    })
    await owner.api.grants.revoke({ id: grant.id })
    expect(filesOn(holder)).toHaveLength(1)

    await holder.api.state.drop({ number })

    expect([filesOn(holder), holder.keys('sent/'), holder.keys('sent-content/')]).toEqual([[], [], []])
  })

  test('a proposal that may yet commit is not dropped', async () => {
    await using net = createTestNetwork({ seed: 15 })
    const { owner, holder, send } = await setUp(net, ['write'])
    owner.crash()
    const { sent: number = 0 } = await send(bytesOf(KIB))

    await expect(holder.api.state.drop({ number })).rejects.toThrow('still being sent')
  })

  test('the owner screens the bytes, and holds them to the grant', async () => {
    await using net = createTestNetwork({ seed: 10 })
    const partsOf = openUp()
    const { owner, holder, grant, send } = await setUp(net, ['write'], {
      owner: { limits: { grantStored: '3MiB' } },
    })
    expect(await send(bytesOf(3 * MIB))).toMatchObject({
      disposition: 'reject',
      code: 'too_large',
      message: expect.stringContaining('limits.grantStored'),
    })

    // Past this node's own screen, as another implementation would send it.
    const secret = Buffer.from(`-----BEGIN ${'PRIVATE'} KEY-----\n${'QUJD'.repeat(16)}\n`)
    const body = await net.clock.run(
      partsOf(holder).artifacts.upload(
        outgoingTo(stateOn(owner)?.id as string),
        Readable.from([secret]),
        'admin',
      ),
    )
    expect(await holder.api.state.put({ to: owner.did, key, body })).toMatchObject({
      disposition: 'defer',
      message: expect.stringContaining('looks like'),
    })

    net.tap(
      { method: 'UPLOAD' },
      meanwhile(() => owner.process?.api.grants.revoke({ id: grant.id })),
    )
    expect(await send(bytesOf(2 * MIB), { wait: '1m' })).toMatchObject({
      disposition: 'reject',
      code: 'grant_revoked',
    })
    await net.clock.advance(MINUTE)
    expect([filesOn(owner), owner.keys('attachment-usage/')]).toEqual([[], []])
  })
})
