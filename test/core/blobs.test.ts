import { createHash, randomBytes } from 'node:crypto'
import { mkdtempSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { getRequestListener } from '@hono/node-server'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { createClient } from '../../client/index.ts'
import { locateHome } from '../../config/home.ts'
import { loadSettings } from '../../config/load.ts'
import { createApiApp } from '../../node/core/api/app.ts'
import { whileMoving } from '../../node/core/api/bytes.ts'
import { OPERATOR } from '../../node/core/api/tokens.ts'
import { FolderBucket } from '../../node/core/buckets/folder.ts'
import { createCore, type World } from '../../node/core/core.ts'
import { Replicas } from '../../node/core/replicas/replicas.ts'
import { systemClock, systemRandom } from '../../node/core/world.ts'
import { addArtifactRoutes } from '../../node/spaces/artifact-routes.ts'
import { Artifacts } from '../../node/spaces/artifacts.ts'
import { Copies } from '../../node/spaces/copies/copies.ts'
import { spaceNamed } from '../../node/spaces/space.ts'
import type { Spaces } from '../../node/spaces/spaces.ts'
import { MemoryStore } from '../support/memory-store.ts'
import { listenOnLoopback, until } from '../support/processes.ts'

const DAY_MS = 86_400_000
const [space, other] = [spaceNamed('default'), spaceNamed('other')]
const digestOf = (bytes: Uint8Array | string) =>
  `sha-256:${createHash('sha256').update(bytes).digest('base64url')}`

async function* chunksOf(...parts: (Uint8Array | string)[]) {
  for (const part of parts) yield Buffer.from(part)
}

function setUp(limits: object = {}) {
  const home = locateHome(mkdtempSync(join(tmpdir(), 'anp-test-')), {})
  onTestFinished(() => rmSync(home.path, { recursive: true, force: true }))
  const time = { aheadMs: 0 }
  const store = new MemoryStore()
  const world = {
    home,
    settings: loadSettings(home, { limits }, {}),
    clock: { ...systemClock, now: () => Date.now() + time.aheadMs },
    random: systemRandom,
    store,
    replicas: new Replicas(store, systemClock),
    bucket: new FolderBucket(home.blobs),
    self: {},
    log: { error: vi.fn() },
  } as unknown as World
  const start = () => {
    const core = createCore(world, [])
    return { core, artifacts: new Artifacts({ core } as Spaces) }
  }
  const { core, artifacts } = start()
  const paths = () =>
    readdirSync(home.blobs, { recursive: true, encoding: 'utf8' }).map((name) => join(home.blobs, name))
  return {
    core,
    artifacts,
    time,
    start,
    paths,
    files: () => paths().filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile()),
    upload: async (text: string, to = space) => (await artifacts.upload(to, chunksOf(text), 'test')).digest,
    sizeOf: (digest: string, within = space) =>
      core.transact((work) => artifacts.sizeOf(work, within, digest)),
    hold: (digest: string) => core.transact((work) => artifacts.hold(work, space, digest)),
    release: (digest: string) => core.transact((work) => artifacts.release(work, space, digest)),
  }
}

describe('blobs', () => {
  test('they are named by their digest, owner-only, and apart by namespace', async () => {
    const { core, paths } = setUp()
    const received = await core.blobs.receive(chunksOf('one ', 'two'))
    expect(received).toMatchObject({ digest: digestOf('one two'), size: 7 })
    await received.keep('a')
    expect(String(await buffer(core.blobs.read('a', received.digest)))).toBe('one two')
    await expect(buffer(core.blobs.read('A', received.digest))).rejects.toMatchObject({ code: 'not_found' })
    if (process.platform !== 'win32') for (const path of paths()) expect(statSync(path).mode & 0o077).toBe(0)
  })

  test.each([
    ['too_large', { artifact: '4KiB' }],
    ['unavailable', { freeSpace: '1000000GiB' }],
  ])('a refusal as %s leaves no file', async (code, limits) => {
    const { core, files } = setUp(limits)
    await expect(core.blobs.receive(chunksOf(randomBytes(4096), 'x'))).rejects.toMatchObject({ code })
    expect(files()).toEqual([])
  })

  test('a start clears partial files', async () => {
    const { core, files, start } = setUp()
    await core.blobs.receive(chunksOf('never kept'))
    expect(files()).toHaveLength(1)
    start()
    expect(files()).toEqual([])
  })
})

describe('artifacts', () => {
  test('a file goes when its last holder does, and not if it is held again', async () => {
    const { artifacts, upload, hold, release, sizeOf, files } = setUp()
    const digest = await upload('abc')
    expect([await sizeOf(digest), await sizeOf(digest, other)]).toEqual([3, undefined])
    expect(await artifacts.eraseReleased(space)).toBe(0)
    await Promise.all([hold(digest), hold(digest), upload('abc')])
    await release(digest)
    expect(await artifacts.eraseReleased(space)).toBe(0)
    await release(digest)
    await hold(digest)
    expect(await artifacts.eraseReleased(space)).toBe(0)
    await release(digest)
    expect(await artifacts.eraseReleased(space)).toBe(1)
    expect([await sizeOf(digest), files()]).toEqual([undefined, []])
  })

  test('an upload is an orphan after a day, unless it is held or sent again', async () => {
    const { artifacts, upload, hold, time, files } = setUp()
    await hold(await upload('held'))
    await Promise.all([upload('lone'), upload('again'), upload('elsewhere', other)])
    expect(await artifacts.orphans(undefined, true)).toEqual({ count: 0, bytes: 0 })
    time.aheadMs = DAY_MS
    await upload('again')
    expect(await artifacts.orphans(space, false)).toEqual({ count: 1, bytes: 4 })
    expect(await artifacts.orphans(undefined, true)).toEqual({ count: 2, bytes: 13 })
    expect(files()).toHaveLength(2)
  })

  test('an erasure that a crash cut short is finished, and no commit can name its file meanwhile', async () => {
    const { core, artifacts, upload, hold, release, files, start } = setUp()
    const digest = await upload('abc')
    await hold(digest)
    await release(digest)
    vi.spyOn(core.blobs, 'erase').mockRejectedValue(new Error('crash'))
    await expect(artifacts.eraseReleased(space)).rejects.toThrow('crash')
    await expect(hold(digest)).rejects.toMatchObject({ code: 'not_found' })
    expect(await start().artifacts.eraseReleased(space)).toBe(1)
    expect(files()).toEqual([])
  })

  test('an upload that meets an erasure of the same bytes keeps its file', async () => {
    const { core, artifacts, upload, hold, release, sizeOf, files } = setUp()
    const digest = await upload('abc')
    await hold(digest)
    await release(digest)
    const erase = core.blobs.erase.bind(core.blobs)
    let again: Promise<unknown> | undefined
    vi.spyOn(core.blobs, 'erase').mockImplementation(async (...what) => {
      await Promise.race([(again = upload('abc')), sleep(200)])
      await erase(...what)
    })
    await artifacts.eraseReleased(space)
    await again
    expect([await sizeOf(digest), files().length]).toEqual([3, 1])
  })
})

describe('the routes', () => {
  async function serve(limits?: object) {
    const parts = setUp(limits)
    const { core, artifacts } = parts
    const spaces = { core, artifacts } as Spaces
    addArtifactRoutes(Object.assign(spaces, { copies: new Copies(spaces) }))
    await core.api.tokens.load()
    const listener = getRequestListener(createApiApp(core, '0').fetch, { overrideGlobalObjects: false })
    const timeouts = { requestTimeout: 300, headersTimeout: 300, connectionsCheckingInterval: 20 }
    const server = createServer(timeouts, (request, response) => void listener(request, response))
    const { port, close } = await listenOnLoopback(server)
    onTestFinished(close)
    const url = `http://127.0.0.1:${port}`
    const { token } = await core.api.tokens.create({ name: 'agent', scope: 'agent', peers: [] }, OPERATOR)
    const headers = { authorization: `Bearer ${token}` }
    return { ...parts, server, url, headers, calls: createClient({ url, token }).artifacts }
  }

  test('bytes go up and come back, within the spaces of the token', async () => {
    const { calls, url, headers, upload } = await serve()
    for (const bytes of [randomBytes(300_000), Buffer.alloc(0)]) {
      expect(await calls.upload(bytes)).toEqual({ digest: digestOf(bytes), size: bytes.length })
      expect(digestOf(await buffer(calls.download(digestOf(bytes))))).toBe(digestOf(bytes))
    }
    const answer = await fetch(`${url}/v1/artifacts/${await upload('<html>')}`, { headers })
    expect(Object.fromEntries(answer.headers)).toMatchObject({
      'content-type': 'application/octet-stream',
      'x-content-type-options': 'nosniff',
    })
    const foreign = await upload('foreign', other)
    await expect(buffer(calls.download(foreign))).rejects.toMatchObject({ code: 'not_found' })
    await expect(buffer(calls.download(foreign, { space: 'other' }))).rejects.toMatchObject({
      code: 'forbidden',
    })
    await expect(calls.upload(chunksOf('x'), { space: 'other' })).rejects.toMatchObject({ code: 'forbidden' })
    await expect(buffer(calls.download('../keys.json'))).rejects.toMatchObject({ code: 'invalid_input' })
    expect((await fetch(`${url}/v1/artifacts`, { method: 'PUT', body: 'x' })).status).toBe(401)
  })

  test('a refusal reaches a client that is still sending, and leaves no file', async () => {
    const { calls, files, url, headers } = await serve({ artifact: '1MiB' })
    async function* endless(start: string) {
      yield Buffer.from(start)
      for (;;) yield Buffer.alloc(2 ** 16, 'word ')
    }
    await expect(calls.upload(endless(''))).rejects.toMatchObject({ code: 'too_large' })
    await expect(calls.upload(Buffer.alloc(2 ** 24))).rejects.toMatchObject({ code: 'too_large' })
    await expect(calls.upload(endless(`${headers.authorization} `))).rejects.toMatchObject({
      code: 'secret_detected',
    })
    const answer = await fetch(`${url}/v1/artifacts`, { method: 'PUT', headers, body: headers.authorization })
    expect(answer.status).toBe(422)
    expect(files()).toEqual([])
  })

  test('nothing is kept of an upload whose source fails, or whose token is revoked', async () => {
    const { core, calls, files } = await serve()
    async function* cutBy(cut: () => Promise<void>) {
      yield Buffer.from('half')
      await sleep(100)
      await cut()
    }
    await expect(calls.upload(cutBy(() => Promise.reject(new Error('unreadable'))))).rejects.toThrow(
      'unreadable',
    )
    await expect(calls.upload(cutBy(() => core.api.tokens.revoke('agent', OPERATOR)))).rejects.toMatchObject({
      code: 'unauthorized',
    })
    await until(() => files().length === 0, 'the partial files to go', 2000)
    expect(core.log.error).not.toHaveBeenCalled()
  })

  test('an upload that moves outlasts the request timeout, and one that stands still is ended', async () => {
    const { calls, server } = await serve()
    async function* slowly() {
      for (let sent = 0; sent < 7; sent++) yield await sleep(100, Buffer.from('x'))
    }
    expect(await calls.upload(slowly())).toMatchObject({ size: 7 })
    expect(server.requestTimeout).toBe(300)
    const hasty = { ...systemClock, after: (_ms: number, run: () => void) => systemClock.after(1, run) }
    await expect(buffer(whileMoving(slowly(), hasty, async () => {}))).rejects.toMatchObject({
      code: 'interrupted',
    })
  })

  test.each([10, 300_000])(
    'a damaged file of %i bytes is never given whole, and a new upload mends it',
    async (size) => {
      const { calls, files, url, headers } = await serve()
      const bytes = randomBytes(size)
      const { digest } = await calls.upload(bytes)
      writeFileSync(files()[0] as string, randomBytes(size))
      await expect(buffer(calls.download(digest))).rejects.toThrow(digest)
      const isWhole = await fetch(`${url}/v1/artifacts/${digest}`, { headers })
        .then((answer) => answer.arrayBuffer().then(() => answer.ok))
        .catch(() => false)
      expect(isWhole).toBe(false)
      await calls.upload(bytes)
      expect(digestOf(await buffer(calls.download(digest)))).toBe(digest)
    },
  )
})
