import { readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { statfs } from 'node:fs/promises'
import { PassThrough } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import type { SettingsInput } from '../../config/settings.ts'
import type { JsonObject } from '../../did/json.ts'
import { type FileFailure, STRANGERS, type StoredFile } from '../../node/attachments/index.ts'
import { Places } from '../../node/attachments/places.ts'
import { costOf } from '../../node/attachments/quota.ts'
import type { Core } from '../../node/core/core.ts'
import type { Work } from '../../node/core/work.ts'
import { ATTACHMENT_PROFILE, type Manifest } from '../../protocol/attachment.ts'
import {
  answerWith,
  createTestNetwork,
  cutAfter,
  dropAnswer,
  type Tap,
  type TestNetwork,
  type TestNode,
} from '../support/network.ts'
import { bytesCarried, bytesOf, digestOf, filesOn, KIB, MIB, openUp } from './files-support.ts'
import { callerOf, keyCaller, MINUTE } from './support.ts'

vi.mock('node:fs/promises', async (original) => {
  const real = await original<typeof import('node:fs/promises')>()
  return { ...real, statfs: vi.fn(real.statfs) }
})

const WAYS = [
  { way: 'push', method: 'UPLOAD' },
  { way: 'fetch', method: 'DOWNLOAD' },
] as const
type Way = (typeof WAYS)[number]['way']

/** Two nodes, with the part of a feature played by the test. */
async function setUp(net: TestNetwork, settings: { sender?: SettingsInput; receiver?: SettingsInput } = {}) {
  const partsOf = openUp()
  const sender = await net.join('sender', settings.sender)
  const receiver = await net.join('receiver', settings.receiver)
  const run = <T>(promise: Promise<T>) => net.clock.run(promise)
  const of = (node: TestNode) => partsOf(node).attachments
  const transact = <T>(node: TestNode, fill: (work: Work) => Promise<T>) =>
    run(partsOf(node).core.transact(fill))
  const exchange = (node: TestNode) => ({ peer: node.did, messageId: 'm1' })
  const expecting = (manifests: Manifest[], account = sender.did) =>
    transact(receiver, (work) =>
      of(receiver).expect(work, manifests, { ...exchange(sender), account, holder: 'test/1' }),
    )
  async function share(bytes: Uint8Array) {
    const { id } = await run(of(sender).receive([bytes]))
    return transact(sender, async (work) => {
      const [ours] = (await of(sender).claim(work, [{ id, name: 'a.bin' }])) as [StoredFile]
      const [manifest] = (await of(sender).share(work, [ours], exchange(receiver))) as [Manifest]
      return { ours, manifest }
    })
  }
  async function send(bytes: Uint8Array) {
    const { ours, manifest } = await share(bytes)
    const [theirs] = (await expecting([manifest])) as [StoredFile]
    const to = exchange(receiver)
    return {
      ours,
      theirs,
      manifest,
      move: (way: Way, signal?: AbortSignal) =>
        way === 'push' ? of(sender).push([ours], to, signal) : of(receiver).fetch([theirs], signal),
      read: () =>
        run(
          of(receiver)
            .read(theirs)
            .then(async ({ chunks }) => digestOf(await buffer(chunks))),
        ),
      progress: () => run(of(receiver).progress(theirs)),
    }
  }
  const release = (node: TestNode, file: StoredFile) =>
    transact(node, (work) => of(node).release(work, [file]))
  return { sender, receiver, run, of, transact, share, expecting, send, release }
}

const usage = (node: TestNode) => node.keys('attachment-usage/')

describe.each(WAYS)('by $way', ({ way, method }) => {
  test('a file arrives once, is seen only when whole, and leaves nothing when released', async () => {
    await using net = createTestNetwork({ seed: 1 })
    const { sender, receiver, run, of, send, release } = await setUp(net)
    const settled: [string, FileFailure | undefined][] = []
    of(receiver).onSettled.push((work, ...told) => work.onEnd((done) => done && settled.push(told)))
    for (const size of [0, 1, 2 * MIB + 1]) {
      const bytes = bytesOf(size)
      const file = await send(bytes)
      await expect(file.read()).rejects.toMatchObject({ code: 'unavailable' })
      await run(file.move(way))
      await run(file.move(way))
      expect(await file.read()).toBe(digestOf(bytes))
      expect(await file.progress()).toEqual({ state: 'here', bytes: size })
      await release(receiver, file.theirs)
      // A sender that missed the answer is not told that its file was never wanted.
      if (way === 'push') await run(file.move(way))
      await release(sender, file.ours)
    }
    await net.clock.advance(100)
    expect(bytesCarried(net)).toBe(2 * MIB + 2)
    expect(settled).toEqual(Array.from({ length: 3 }, () => ['test/1', undefined]))
    for (const node of [sender, receiver])
      expect([
        ...filesOn(node),
        ...node.keys('attachment/'),
        ...usage(node),
        ...node.keys('attachment-trash/'),
      ]).toEqual([])
    const { items } = await receiver.api.audit.list({})
    expect(items.filter(({ type }) => type === 'attachment.received')).toHaveLength(3)
  })

  test('a transfer resumes after a break, a stall and a crash of either side', async () => {
    await using net = createTestNetwork({ seed: 2 })
    const { sender, receiver, run, send } = await setUp(net)
    const bytes = bytesOf(3 * MIB)
    const file = await send(bytes)
    net.tap({ method }, cutAfter(300 * KIB), 1)
    net.tap(
      { method },
      cutAfter(300 * KIB, () => new Promise(() => {})),
      1,
    )
    for (const node of [receiver, sender]) {
      net.tap(
        { method },
        cutAfter(100 * KIB, () => net.clock.after(0, () => node.crash())),
        1,
      )
      const moving = new AbortController()
      void file.move(way, moving.signal).catch(() => {})
      await net.clock.until(() => node.process === undefined)
      moving.abort()
      await node.start()
      expect(await file.progress()).toMatchObject({ state: 'waiting', bytes: bytesCarried(net) })
    }
    expect(bytesCarried(net)).toBe(800 * KIB)
    await run(file.move(way))
    expect(await file.read()).toBe(digestOf(bytes))
    expect(bytesCarried(net)).toBe(3 * MIB)
  })

  test('a beginning that a power cut damaged comes again', async () => {
    await using net = createTestNetwork({ seed: 3 })
    const { receiver, run, of, send } = await setUp(net)
    const bytes = bytesOf(64 * KIB)
    const file = await send(bytes)
    await run(of(receiver).receive([]))
    writeFileSync(of(receiver).pathOf(file.theirs), Buffer.alloc(KIB))
    await run(file.move(way))
    expect(await file.read()).toBe(digestOf(bytes))
  })

  test('a beginning that has gone from the disk comes again', async () => {
    await using net = createTestNetwork({ seed: 3 })
    const { receiver, run, of, send } = await setUp(net)
    const bytes = bytesOf(64 * KIB)
    const file = await send(bytes)
    net.tap({ method }, cutAfter(KIB), 1)
    const moved = file.move(way)
    await net.clock.advance(100)
    rmSync(of(receiver).pathOf(file.theirs))
    await run(moved)
    expect(await file.read()).toBe(digestOf(bytes))
  })

  const flip: Tap = async function* (chunks) {
    for await (const chunk of chunks) yield Buffer.from(chunk).fill(1, 0, 1)
  }
  const lengthen: Tap = async function* (chunks) {
    yield* chunks
    for (;;) yield bytesOf(KIB)
  }
  test.each([
    ['changed', flip],
    ['without end', lengthen],
  ])('bytes that are %s fail for good, and are erased unseen', async (_how, tap) => {
    await using net = createTestNetwork({ seed: 4 })
    const { receiver, run, send } = await setUp(net)
    const file = await send(bytesOf(8 * KIB))
    net.tap({ method }, tap, 1)
    await expect(run(file.move(way))).rejects.toMatchObject({ code: 'digest_mismatch' })
    expect(await file.progress()).toMatchObject({ state: 'failed', error: { code: 'digest_mismatch' } })
    await expect(file.read()).rejects.toMatchObject({ code: 'gone' })
    await net.clock.advance(100)
    expect([...filesOn(receiver), ...usage(receiver)]).toEqual([])
    expect(bytesCarried(net)).toBeLessThan(16 * KIB)
  })

  test('a file that the sender has lost fails on both sides', async () => {
    await using net = createTestNetwork({ seed: 5 })
    const { sender, run, of, send } = await setUp(net)
    const file = await send(bytesOf(KIB))
    rmSync(of(sender).pathOf(file.ours))
    await expect(run(file.move(way))).rejects.toMatchObject({ code: 'gone' })
    expect(await file.progress()).toMatchObject({ state: 'failed', error: { code: 'gone' } })
  })

  test('it outlasts a new root on either side', async () => {
    await using net = createTestNetwork({ seed: 6 })
    const { sender, receiver, run, send } = await setUp(net)
    await sender.api.peers.add({ name: 'receiver', peer: receiver.did })
    await receiver.api.peers.add({ name: 'sender', peer: sender.did })
    const file = await send(bytesOf(KIB))
    for (const node of [sender, receiver]) await node.api.keys.rotate({ root: true })
    await run(file.move(way))
    expect(await file.progress()).toMatchObject({ state: 'here' })
  })

  test('a block ends a transfer that has begun', async () => {
    await using net = createTestNetwork({ seed: 7 })
    const { sender, receiver, run, send } = await setUp(net)
    const file = await send(bytesOf(4 * MIB))
    const [server, client] = way === 'push' ? [receiver, sender] : [sender, receiver]
    net.tap({ method }, async function* (chunks) {
      for await (const chunk of chunks) {
        yield chunk
        await server.process?.api.blocks.add({ who: client.did })
      }
    })
    await expect(run(file.move(way))).rejects.toMatchObject({ code: 'forbidden' })
    expect(filesOn(receiver).reduce((sum, path) => sum + statSync(path).size, 0)).toBeLessThan(MIB)
    expect(bytesCarried(net)).toBeLessThan(2 * MIB)
  })
})

test('a push and a fetch at once move the file once, whichever answers are lost', async () => {
  await using net = createTestNetwork({ seed: 8 })
  const { run, send } = await setUp(net)
  const bytes = bytesOf(2 * MIB)
  const file = await send(bytes)
  net.intercept({ method: 'UPLOAD' }, dropAnswer, 1)
  net.intercept({ method: 'attachment.commit_object' }, dropAnswer, 1)
  await run(Promise.all([file.move('push'), file.move('fetch')]))
  expect(await file.read()).toBe(digestOf(bytes))
  expect(bytesCarried(net)).toBe(2 * MIB)
})

test('a push makes its pieces as small as a proxy wants, and says what holds it up', async () => {
  await using net = createTestNetwork({ seed: 9 })
  const { sender, run, of, send } = await setUp(net)
  const file = await send(bytesOf(MIB))
  const lift = net.intercept({ method: 'UPLOAD' }, answerWith(404))
  const pushed = file.move('push')
  await net.clock.advance(100)
  expect((await run(of(sender).progress(file.ours))).error?.message).toContain('HTTP 404')
  lift()
  net.intercept({ method: 'UPLOAD' }, (pass, trip, clock) =>
    Number(trip.headers?.['content-length']) > 200 * KIB ? answerWith(413)(pass, trip, clock) : pass(),
  )
  await run(pushed)
  expect(bytesCarried(net)).toBe(MIB)
  expect(net.trips({ method: 'UPLOAD' }).length).toBeLessThan(14)
})

test('a fetch resumes from a server that knows no ranges', async () => {
  await using net = createTestNetwork({ seed: 10 })
  const { run, send } = await setUp(net)
  const bytes = bytesOf(8 * KIB)
  const file = await send(bytes)
  net.tap({ method: 'DOWNLOAD' }, cutAfter(KIB), 1)
  net.intercept({ method: 'DOWNLOAD' }, async (pass, trip) =>
    trip.headers?.range ? { status: 200, headers: {}, body: bytes } : pass(),
  )
  await run(file.move('fetch'))
  expect(await file.read()).toBe(digestOf(bytes))
})

describe('who may', () => {
  const service = (node: TestNode) => ({
    profile: ATTACHMENT_PROFILE,
    target: { kind: 'service', did: node.did },
  })
  const ticketBody = ({ attachment_id, access_info }: Manifest, did: string, more: JsonObject = {}) => ({
    attachment_id,
    object_uri: access_info.object_uri,
    requester_did: did,
    message_security_profile: 'transport-protected',
    message_id: 'm1',
    message_target_did: did,
    ...more,
  })
  const request = (net: TestNetwork, node: TestNode, url: string, token: string, init: RequestInit = {}) =>
    net.clock.run(
      node.process?.fetch(
        new Request(url, {
          ...init,
          headers: { authorization: `Bearer ${token}`, ...(init.headers as object) },
        }),
      ) as Promise<Response>,
    )

  test('a ticket is for one peer, one file, five minutes and as long as the file is held', async () => {
    await using net = createTestNetwork({ seed: 11 })
    const { sender, receiver, share, release } = await setUp(net)
    const [{ manifest, ours }, other] = [await share(bytesOf(KIB)), await share(bytesOf(KIB, 1))]
    const [meant, stranger] = [await callerOf(net, receiver), keyCaller(net)]
    const ask = (by: typeof meant, more?: JsonObject) =>
      by.call(sender, 'attachment.get_download_ticket', ticketBody(manifest, by.did, more), service(sender))
    const ticket = async (more?: JsonObject) => (await ask(meant, more)).result.download_ticket_b64u as string
    const get = async (token: string, { access_info } = manifest, range?: string) => {
      const response = await request(
        net,
        sender,
        access_info.object_uri,
        token,
        range ? { headers: { range } } : {},
      )
      return [response.status, (await net.clock.run(response.arrayBuffer())).byteLength]
    }
    expect((await ask(stranger)).error.code).toBe(6005)
    expect((await ask(stranger, { requester_did: meant.did })).error.code).toBe(6006)
    expect((await ask(meant, { message_id: 'm2' })).error.code).toBe(6005)

    const token = await ticket()
    expect(await get(token)).toEqual([200, KIB])
    expect(await get(token, manifest, 'bytes=1000-')).toEqual([206, 24])
    expect(await get(token, manifest, 'bytes=1024-')).toEqual([416, 0])
    expect((await get(token, other.manifest))[0]).toBe(403)
    const forged = Buffer.from(token, 'base64url').toString('latin1').replace(ours.id, other.ours.id)
    expect((await get(Buffer.from(forged, 'latin1').toString('base64url'), other.manifest))[0]).toBe(401)
    expect((await get(''))[0]).toBe(401)
    expect(
      (await request(net, sender, manifest.access_info.object_uri, token, { method: 'PUT', body: 'x' }))
        .status,
    ).toBe(401)
    const once = await ticket({ one_time: true })
    expect([(await get(once))[0], (await get(once))[0]]).toEqual([200, 401])
    sender.skewMs = 5 * MINUTE
    expect((await get(token))[0]).toBe(401)
    sender.skewMs = 0
    await release(sender, ours)
    expect((await get(token))[0]).toBe(410)
    expect((await ask(meant)).error.code).toBe(6005)
  })

  test('a slot is only for a file that its caller announced', async () => {
    await using net = createTestNetwork({ seed: 12 })
    const { sender, receiver, send } = await setUp(net)
    const bytes = bytesOf(KIB)
    const { manifest, theirs, progress } = await send(bytes)
    const [meant, stranger] = [await callerOf(net, sender), keyCaller(net)]
    const named = { attachment_id: manifest.attachment_id, object_encryption_mode: 'none' }
    const call = (by: typeof meant, name: string, body: JsonObject) =>
      by.call(receiver, `attachment.${name}`, { ...named, ...body }, service(receiver))
    const wish = { intended_message_security_profile: 'transport-protected', x_message_id: 'm1' }
    expect((await call(stranger, 'create_slot', wish)).error.code).toBe(6000)
    expect((await call(meant, 'create_slot', { ...wish, attachment_id: 'other' })).error.code).toBe(6000)
    expect((await call(stranger, 'abort_object', { slot_id: theirs.id })).error.code).toBe(6000)

    const { slot_id, commit_token, upload_uri, upload_headers } = (await call(meant, 'create_slot', wish))
      .result
    const commit = { slot_id, commit_token, size: manifest.size, digest: manifest.digest }
    const put = async (headers: object, body: Uint8Array) =>
      (
        await request(net, receiver, upload_uri, '', {
          method: 'PUT',
          headers: { ...upload_headers, ...headers },
          body,
        })
      ).status
    expect((await call(meant, 'commit_object', commit)).error.code).toBe(6012)
    expect(await put({ 'content-range': 'bytes 1000-1023/1024' }, bytes.subarray(1000))).toBe(409)
    expect(await put({}, bytes)).toBe(204)
    expect(await put({}, bytesOf(KIB, 1))).toBe(204)
    expect((await call(stranger, 'commit_object', commit)).error.code).toBe(6002)
    expect((await call(meant, 'commit_object', { ...commit, size: '1' })).error.code).toBe(6010)
    expect((await call(meant, 'commit_object', commit)).result.committed).toBe(true)
    expect(await progress()).toEqual({ state: 'here', bytes: KIB })
  })

  test('a peer has a quarter of the open transfers, until they stand still', async () => {
    await using net = createTestNetwork({ seed: 13 })
    const { sender, receiver, share } = await setUp(net, { sender: { attachments: { transfers: 8 } } })
    const { manifest } = await share(bytesOf(4 * MIB))
    const { result } = await (await callerOf(net, receiver)).call(
      sender,
      'attachment.get_download_ticket',
      ticketBody(manifest, receiver.did),
      service(sender),
    )
    const open = async () =>
      (await request(net, sender, manifest.access_info.object_uri, result.download_ticket_b64u)).status
    expect([await open(), await open(), await open()]).toEqual([200, 200, 429])
    await net.clock.advance(MINUTE)
    expect(await open()).toBe(200)
  })

  test('a token claims only its own uploads', async () => {
    await using net = createTestNetwork({ seed: 14 })
    const { sender, run, of, transact } = await setUp(net)
    const { id } = await run(of(sender).receive([bytesOf(1)], { by: 'one' }))
    const claim = (name: string) =>
      transact(sender, (work) =>
        of(sender).claim(work, [{ id, name: '../a', mediaType: 'a\nb' }], {
          scope: 'agent',
          name,
          peers: [],
        }),
      )
    await expect(claim('other')).rejects.toMatchObject({ code: 'not_found' })
    const discard = async (upload: string) => (await sender.api.attachments.discard({ id: upload })).erased
    await expect(discard(id)).rejects.toMatchObject({ code: 'not_found' })
    expect(await claim('one')).toMatchObject([{ name: 'a', mediaType: 'application/octet-stream' }])
  })
})

test('a source may fill one buffer again and again', async () => {
  await using net = createTestNetwork({ seed: 18 })
  const { sender, run, of } = await setUp(net)
  const one = Buffer.alloc(1)
  function* source() {
    for (const letter of 'abc') yield one.fill(letter)
  }
  const file = await run(of(sender).receive(source()))
  expect(readFileSync(of(sender).pathOf(file), 'utf8')).toBe('abc')
})

describe('bounds', () => {
  test('declared sizes count against the quotas at once, also when they come together', async () => {
    await using net = createTestNetwork({ seed: 15 })
    const limits = { stored: '7MiB', peerStored: '5MiB', strangerStored: '3MiB' }
    const { receiver, run, of, share, expecting, release } = await setUp(net, {
      receiver: { attachments: { size: '4MiB' }, limits },
    })
    const { manifest } = await share(bytesOf(1))
    let count = 0
    const sized = (...sizes: number[]) =>
      sizes.map((size) => ({ ...manifest, attachment_id: `a${count++}`, size: String(size * MIB) }))
    const refusal = (code: string, limit: string) => ({
      code,
      message: expect.stringContaining(`(${limit})`),
    })
    await expect(expecting(sized(5))).rejects.toMatchObject(refusal('too_large', 'attachments.size'))
    await expect(expecting(sized(3, 3))).rejects.toMatchObject(refusal('too_large', 'limits.peerStored'))
    const both = await Promise.allSettled([expecting(sized(2), STRANGERS), expecting(sized(2), STRANGERS)])
    expect(both).toMatchObject([
      { status: 'fulfilled' },
      { reason: refusal('rate_limited', 'limits.strangerStored') },
    ])
    const [held] = (await expecting(sized(4))) as [StoredFile]
    await expect(expecting(sized(1))).rejects.toMatchObject(refusal('rate_limited', 'limits.peerStored'))
    await expect(expecting(sized(1), 'did:key:other')).rejects.toMatchObject(
      refusal('rate_limited', 'limits.stored'),
    )
    await expect(run(of(receiver).receive([bytesOf(MIB)]))).rejects.toMatchObject(
      refusal('rate_limited', 'limits.stored'),
    )
    await release(receiver, held)
    await expecting(sized(1))
    expect(filesOn(receiver)).toEqual([])
    await receiver.restart({ limits: { freeSpace: '100000GiB' } })
    await expect(expecting(sized(1))).rejects.toMatchObject(refusal('unavailable', 'limits.freeSpace'))
    await expect(run(of(receiver).receive([bytesOf(1)]))).rejects.toMatchObject(
      refusal('unavailable', 'limits.freeSpace'),
    )
  })

  test('a file may leave just limits.freeSpace, and work is taken with just that free', async () => {
    await using net = createTestNetwork({ seed: 15 })
    const { receiver, run, of, share, expecting } = await setUp(net, {
      receiver: { limits: { freeSpace: '10000' } },
    })
    const { manifest } = await share(bytesOf(5000))
    onTestFinished(() => void vi.mocked(statfs).mockReset())
    const withFree = (bavail: number) => {
      vi.mocked(statfs).mockResolvedValue({ bavail, bsize: 1 } as never)
      return receiver.restart()
    }
    const full = { code: 'unavailable', message: expect.stringContaining('limits.freeSpace') }
    const delegate = () => receiver.delegate('did:web:nobody.test', 'echo', 'hi')
    await withFree(9999)
    await expect(delegate()).rejects.toMatchObject(full)
    await withFree(10_000)
    expect(await delegate()).toMatchObject({ state: 'queued' })
    await withFree(15_000)
    await expect(run(of(receiver).receive([bytesOf(5001)]))).rejects.toMatchObject(full)
    expect(await run(of(receiver).receive([bytesOf(5000)]))).toMatchObject({ size: 5000 })
    // A file that is only announced is reckoned with its overhead.
    await withFree(10_000 + costOf([5000]) - 1)
    await expect(expecting([manifest])).rejects.toMatchObject(full)
    await withFree(10_000 + costOf([5000]))
    expect(await expecting([manifest])).toHaveLength(1)
  })

  test.for([
    ['one peer', 2, () => 'known'],
    ['strangers', 4, (at: number) => `stranger ${at}`],
    ['all peers', 8, (at: number) => `known ${at}`],
  ] as const)('of 8 attachments.transfers, %s may have %i open', ([, most, peerAt]) => {
    const places = new Places({
      settings: { attachments: { transfers: 8 } },
      standing: (peer: string) => (peer.startsWith('known') ? peer : undefined),
    } as Core)
    const ends = Array.from({ length: most }, () => new AbortController())
    for (const [at, { signal }] of ends.entries()) places.take(peerAt(at), signal)
    const oneMore = () => places.take(peerAt(most), new AbortController().signal)
    expect(oneMore).toThrow('attachments.transfers')
    ends[0]!.abort()
    expect(oneMore).not.toThrow()
  })

  test('a file of which nothing more comes is given up, by both sides', async () => {
    await using net = createTestNetwork({ seed: 16 })
    const settings = { attachments: { wait: '2m' } }
    const { receiver, run, send } = await setUp(net, { sender: settings, receiver: settings })
    const file = await send(bytesOf(8 * KIB))
    net.tap({ method: 'UPLOAD' }, cutAfter(KIB), 1)
    net.tap({ method: 'UPLOAD' }, cutAfter(0))
    await expect(run(file.move('push'))).rejects.toMatchObject({ code: 'expired' })
    await net.clock.advance(MINUTE)
    expect(await file.progress()).toMatchObject({ state: 'waiting', bytes: KIB })
    await net.clock.advance(3 * MINUTE)
    expect(await file.progress()).toMatchObject({ state: 'failed', error: { code: 'expired' } })
    expect([...filesOn(receiver), ...usage(receiver)]).toEqual([])
  })

  test('an upload is erased if a crash cuts it off, or nothing claims it for a day', async () => {
    await using net = createTestNetwork({ seed: 17 })
    const { sender, run, of, share } = await setUp(net)
    const { ours } = await share(bytesOf(1))
    await run(of(sender).receive([bytesOf(2)]))
    const endless = new PassThrough()
    onTestFinished(() => void endless.destroy())
    endless.write('abc')
    of(sender)
      .receive(endless)
      .catch(() => {})
    await net.clock.until(() => filesOn(sender).length === 3)
    sender.skewMs = 23 * 60 * MINUTE
    await sender.restart()
    await net.clock.advance(2 * MINUTE)
    expect(filesOn(sender)).toHaveLength(2)
    sender.skewMs += 60 * MINUTE
    await sender.restart()
    await net.clock.advance(2 * MINUTE)
    expect(filesOn(sender)).toEqual([of(sender).pathOf(ours)])
  })
})
