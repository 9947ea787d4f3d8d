import { connect } from 'node:net'
import { createServer as createTlsServer } from 'node:tls'
import { describe, expect, test, vi } from 'vitest'
import { locateHome } from '../../config/home.ts'
import { type Multiaddr, readMultiaddr, writeMultiaddr } from '../../config/multiaddr.ts'
import { SettingsSchema } from '../../config/settings.ts'
import type { DidDocument } from '../../did/document.ts'
import { peerIdOf } from '../../did/peer-id.ts'
import { toMultikey } from '../../did/public-key.ts'
import { EgressPolicy } from '../../node/core/egress/policy.ts'
import { AddressBook, MAX_STRANGERS } from '../../node/core/p2p/address-book.ts'
import { permittedAddresses, type Route } from '../../node/core/p2p/routes.ts'
import type { Transport } from '../../node/core/transport.ts'
import { settleP2p } from '../../node/p2p-addresses.ts'
import { listenOnLoopback, until } from '../support/processes.ts'
import { createCertificate } from '../support/tls.ts'
import { Cable, failureOf, folder, Live, start, startKey, TCP, WS } from './fixtures.ts'

const ID = peerIdOf(toMultikey(Buffer.alloc(32, 1)))
const toLoopback = { resolveHost: async () => [{ address: '127.0.0.1', family: 4 }] }

describe('a multiaddress', () => {
  test.each([
    '/ip4/203.0.113.5/tcp/7402',
    '/ip6/2001:db8::1/tcp/1/ws',
    `/dns/a.example/tcp/443/tls/ws/p2p/${ID}`,
    `/dns4/a.example/tcp/7402/p2p/${ID}/p2p-circuit/p2p/${ID}`,
  ])('%s is read and written as it is', (text) => {
    expect(writeMultiaddr(readMultiaddr(text) as Multiaddr)).toBe(text)
  })

  test.each([
    '/unix/%2Ftmp%2Fsocket',
    '/dnsaddr/a.example/tcp/1',
    '/ip4/a.example/tcp/1',
    '/ip4/::1/tcp/1',
    '/ip4/1.2.3.4/tcp/65536',
    '/ip4/1.2.3.4/udp/1/quic-v1',
    '/ip4/1.2.3.4/tcp/1/tls/sni/a.example/ws',
    `/ip4/1.2.3.4/tcp/1/p2p/${ID}/p2p-circuit`,
  ])('%s is not one of ours', (text) => expect(readMultiaddr(text)).toBeUndefined())

  test('that cannot be listened on is refused as a setting', () => {
    const { error } = SettingsSchema.safeParse({ p2p: { listen: ['0.0.0.0:7402'] } })
    expect(error?.message).toContain('such as /ip4/0.0.0.0/tcp/7402')
  })
})

describe('the addresses that a node publishes', () => {
  const settle = async (given: object) => {
    const settings = SettingsSchema.parse(given)
    return { listed: await settleP2p(settings, locateHome(folder, {})), listen: settings.p2p.listen }
  }
  const everywhere = { listen: ['/ip4/0.0.0.0/tcp/7402'] }

  test.each([
    [{ url: 'https://a.example', p2p: everywhere }, ['/dns4/a.example/tcp/7402']],
    [{ url: 'https://a.example', hub: { allow: ['anyone'] } }, ['/dns4/a.example/tcp/7402']],
    [{ p2p: everywhere }, ['/ip4/127.0.0.1/tcp/7402']],
    [{ via: 'https://hub.example', p2p: everywhere }, []],
    [{ p2p: { ...everywhere, announce: ['/dns/b.example/tcp/1'] } }, ['/dns/b.example/tcp/1']],
    [{ didMethod: 'key', p2p: everywhere }, expect.arrayContaining(['/ip4/127.0.0.1/tcp/7402'])],
  ])('%j', async (given, listed) => expect((await settle(given)).listed).toEqual(listed))

  test('a hub on localhost stays on loopback', async () => {
    expect((await settle({ hub: { allow: ['anyone'] } })).listen).toEqual([
      expect.stringMatching(/^\/ip4\/127/),
    ])
  })

  test('port 0 is the same port, and the same document, after a restart', async () => {
    const live = await start({ p2p: { listen: [TCP, WS] } })
    const before = [live.node.multiaddrs, live.core.self.document.digest]
    await live.restart()
    expect([live.node.multiaddrs, live.core.self.document.digest]).toEqual(before)
    expect((await live.node.api.node.status()).multiaddrs).toHaveLength(2)
  })

  test.each(['', '/ws'])(
    'a port that is taken stops the start, and says what to do (tcp%s)',
    async (layer) => {
      const { port } = await Cable.lay()
      const live = new Live({ didMethod: 'key' }, {})
      const failure = await failureOf(live.start({ p2p: { listen: [`/ip4/127.0.0.1/tcp/${port}${layer}`] } }))
      expect(failure).toMatchObject({ code: 'port_in_use', hint: expect.stringContaining('--p2p') })
      expect((await live.start()).node.multiaddrs).toEqual([])
    },
  )

  test('the doctor dials each, and names one that leads to another node', async () => {
    const other = await startKey()
    const live = await startKey([TCP], { p2p: { announce: [`/ip4/127.0.0.1/tcp/${other.p2pPort}`] } })
    const findings = async ({ node }: typeof live) =>
      (await node.api.node.doctor()).checks.filter(({ name }) => name === 'libp2p')
    expect(await findings(other)).toMatchObject([{ status: 'ok' }])
    expect(await findings(live)).toMatchObject([
      { status: 'fail', message: expect.stringContaining(other.peerId) },
    ])
  })
})

describe('the address policy', () => {
  const NAMES: Record<string, string[]> = {
    'mixed.test': ['10.0.0.1', '8.8.8.8'],
    'inner.test': ['10.0.0.1'],
  }
  // Nothing is dialled here: this only asks what would be.
  const permitted = (text: string, word: Route['word'], allow: string[] = [], isLocal = false) =>
    permittedAddresses(
      { address: readMultiaddr(text) as Multiaddr, word },
      new EgressPolicy(allow, isLocal),
      async (name) => (NAMES[name] ?? []).map((address) => ({ address, family: 4 })),
    )

  test.each([
    '/ip4/127.0.0.1/tcp/1',
    '/ip4/0.0.0.0/tcp/1',
    '/ip6/::ffff:10.0.0.1/tcp/1',
    '/dns/inner.test/tcp/1/ws',
    '/dns/10.0.0.1/tcp/1',
    '/dns/localhost/tcp/1',
  ])("refuses %s on a peer's word", async (text) => {
    expect((await failureOf(permitted(text, 'foreign', [], true))).code).toBe('forbidden')
    expect((await failureOf(permitted(text, 'local'))).code).toBe('forbidden')
  })

  test('passes only what is public, allowed, typed, or local to a local node', async () => {
    expect(await permitted('/dns/mixed.test/tcp/1', 'foreign')).toEqual(['8.8.8.8'])
    for (const allow of ['inner.test', '10.0.0.0/8'])
      expect(await permitted('/dns/inner.test/tcp/1', 'foreign', [allow])).toEqual(['10.0.0.1'])
    expect(await permitted('/dns/inner.test/tcp/1', 'typed')).toEqual(['10.0.0.1'])
    expect(await permitted('/dns4/localhost/tcp/1', 'local', [], true)).toEqual(['127.0.0.1'])
    expect((await failureOf(permitted('/ip4/10.0.0.1/tcp/1', 'local', [], true))).code).toBe('forbidden')
  })

  test("a public peer's document cannot aim the node at this machine, by address, name, relay or hub", async () => {
    const [live, trap] = await Promise.all([start({}, toLoopback), Cable.lay()])
    trap.state = 'cut'
    const places = [
      { multiaddrs: [`/ip4/127.0.0.1/tcp/${trap.port}`] },
      { multiaddrs: [`/dns4/inner.test/tcp/${trap.port}/ws`] },
      { multiaddrs: [`/ip4/127.0.0.1/tcp/${trap.port}/p2p/${ID}/p2p-circuit/p2p/${ID}`] },
      { hub: `http://localhost:${trap.port}` },
    ]
    for (const place of places) {
      const did = 'did:web:public.test'
      const service = [{ id: `${did}#p`, type: 'Libp2pService', serviceEndpoint: `libp2p://${ID}`, ...place }]
      const peer = { did, json: { service } } as unknown as DidDocument
      expect(
        (
          await failureOf(
            (live.core.p2p.transport as Transport).send(peer, '{}', { maxBytes: 1000, timeoutMs: 5000 }),
          )
        ).code,
      ).toBe('forbidden')
    }
    expect(trap.connections).toBe(0)
  })
})

describe('a did:key node', () => {
  test('is called by its multiaddress alone, calls back, and both last a restart', async () => {
    const [a, b] = await Promise.all([startKey([WS]), startKey()])
    expect(await a.meet(b.multiaddr.replace(/\/p2p.*/, ''))).toBe(b.did)
    await Promise.all([a.restart(), b.restart()])
    await a.node.offer('up', (text: string) => text.toUpperCase(), { allow: [b.did] })
    expect(await b.node.delegate(a.did, 'up', 'back')).toMatchObject({ output: 'BACK' })
    await Promise.all([a.restart(), b.node.close()])
    expect(await a.meet(b.multiaddr)).toBe(b.did)
    await b.start()
    await a.ask(b.did)
  })

  test('that does not listen is pushed to over the connection that it opened', async () => {
    const [caller, worker] = await Promise.all([startKey([]), startKey()])
    const received = vi.spyOn(caller.core.gate, 'receive')
    await worker.node.api.offers.add({ name: 'slow', handler: { type: 'pull' }, allow: [caller.did] })
    const { id } = await caller.node.delegate(await caller.meet(worker.multiaddr), 'slow', '', {
      detach: true,
    })
    await until(async () => (await caller.node.task(id)).state === 'accepted')
    await worker.node.api.work.claim({ capabilities: ['slow'] })
    await until(() => received.mock.calls.some(([bytes]) => String(bytes).includes('anpnode.task.update')))
    await caller.node.close()
    await until(async () =>
      /no address, and is not connected/.test((await failureOf(worker.ask(caller.did))).message),
    )
  })

  test('is not taken for another, whose key it lacks', async () => {
    const [a, b, other] = await Promise.all([startKey([]), startKey(), startKey()])
    const received = vi.spyOn(other.core.gate, 'receive')
    const wrong = other.multiaddr.replace(other.peerId, b.peerId)
    const message = expect.stringContaining(`the peer there is ${other.peerId}, not ${b.peerId}`)
    expect(await failureOf(a.meet(wrong))).toMatchObject({ message })
    await a.core.transact((work) => a.core.p2p.pin(work, b.did, [wrong], true))
    expect(await failureOf(a.ask(b.did))).toMatchObject({ message, mayHaveArrived: false })
    expect(received).not.toHaveBeenCalled()
  })

  test('cannot have a node dial this machine by speaking of itself through a proxy', async () => {
    const trap = await Cable.lay()
    const b = await startKey([WS])
    const a = await startKey([TCP], { p2p: { announce: [`/ip4/127.0.0.1/tcp/${trap.port}`] } })
    await a.meet(b.multiaddr)
    await b.restart()
    expect((await failureOf(b.ask(a.did))).code).toBe('forbidden')
    await b.node.api.peers.add({ name: 'a', peer: a.did })
    expect(await failureOf(b.ask(a.did))).toMatchObject({
      code: 'unreachable',
      hint: expect.stringContaining('network.allow'),
    })
    expect(trap.connections).toBe(0)
  })

  test('is reached by WebSocket over TLS, at the address that was checked', async () => {
    const [b, pair] = await Promise.all([startKey([WS]), createCertificate(folder, 'wss', 'wss.test')])
    const server = createTlsServer(pair, (near) => {
      const far = connect(b.p2pPort, '127.0.0.1').on('error', () => {})
      near
        .on('error', () => {})
        .pipe(far)
        .pipe(near)
    })
    const { port, close } = await listenOnLoopback(server)
    const a = await start({ network: { ca: pair.certFile } }, toLoopback)
    expect(await a.meet(`/dns4/wss.test/tcp/${port}/wss`)).toBe(b.did)
    expect((await failureOf(a.meet(`/dns4/other.test/tcp/${port}/wss`))).message).toMatch(/certificate/)
    await close()
  })
})

test('a multiaddress stands for a hosted DID only if its document lists that peer id', async () => {
  const [a, hosted, liar] = await Promise.all([start(), start({ p2p: { listen: [TCP] } }), startKey()])
  expect(await a.meet(hosted.multiaddr)).toBe(hosted.did)
  const { multiaddr } = liar
  Object.assign(liar.core.self, { did: hosted.did })
  expect(await failureOf(a.meet(multiaddr))).toMatchObject({ code: 'bad_signature' })
  expect(a.core.p2p.knownAt(multiaddr)).toBeUndefined()
})

test('the address book forgets the oldest strangers, and never what the operator typed', async () => {
  const { core, disk } = await startKey([])
  const book = new AddressBook(core)
  await book.load()
  await core.transact((work) => book.pin(work, 'typed', 'did:x:typed', ['/ip4/1.1.1.1/tcp/1'], true))
  const many = Array.from({ length: 40 }, (_, at) => `/ip4/1.1.1.1/tcp/${at + 1}`)
  for (let at = 0; at < MAX_STRANGERS + 5; at++)
    await book.hear(String(at), `did:x:${at}`, at === 999 ? many : [], false)
  expect([...disk.keys()].filter((key) => key.startsWith('p2p-address/'))).toHaveLength(MAX_STRANGERS + 1)
  expect([book.get('typed')?.typed.length, book.get('999')?.told.length]).toEqual([1, 16])
})

test('a multiaddress that is nearly right is answered with what to change', async () => {
  const [a, tcp, ws] = await Promise.all([start(), startKey(), startKey([WS])])
  expect((await failureOf(a.meet(ws.multiaddr.replace('/ws/', '/')))).hint).toContain(
    'put /ws after the port',
  )
  expect((await failureOf(a.meet(tcp.multiaddr.replace('/p2p/', '/ws/p2p/')))).hint).toContain(
    'leave out /ws',
  )
  expect((await failureOf(a.meet(tcp.multiaddr.slice(0, -3)))).message).toMatch(/the peer id .* is cut short/)
})
