// Against js-libp2p's own WebSocket transport and relay, and against streams that break the rules.
import '../../node/core/p2p/polyfill.ts'
import { connect } from 'node:net'
import { noise } from '@chainsafe/libp2p-noise'
import { yamux } from '@chainsafe/libp2p-yamux'
import { circuitRelayServer, circuitRelayTransport } from '@libp2p/circuit-relay-v2'
import { identify } from '@libp2p/identify'
import type { Connection, Libp2p } from '@libp2p/interface'
import { tcp } from '@libp2p/tcp'
import { webSockets } from '@libp2p/websockets'
import { multiaddr } from '@multiformats/multiaddr'
import { createLibp2p } from 'libp2p'
import { WebSocket } from 'undici'
import { afterAll, describe, expect, test, vi } from 'vitest'
import { didOfPeerId } from '../../did/peer-id.ts'
import { MAX_IN_FLIGHT } from '../../node/core/p2p/envelopes.ts'
import { ENVELOPES, headerOf, Kind, readHeader, writeHead } from '../../node/core/p2p/frames.ts'
import { Pipe } from '../../node/core/p2p/pipe.ts'
import { HOP, HopType, parley, STOP, Status, StopType } from '../../node/core/p2p/relay/messages.ts'
import { Cable, failureOf, start, startKey, TCP, WS } from '../p2p/fixtures.ts'
import { until } from '../support/processes.ts'

vi.stubGlobal('WebSocket', WebSocket)
const running: Libp2p[] = []
afterAll(() => Promise.all(running.map(async (node) => node.stop())))

async function startStock(listen: string[] = [], isRelay = false) {
  const node = await createLibp2p({
    addresses: { listen },
    transports: [tcp(), webSockets(), circuitRelayTransport()],
    connectionEncrypters: [noise()],
    streamMuxers: [yamux()],
    services: { identify: identify(), ...(isRelay && { relay: circuitRelayServer() }) },
  })
  running.push(node)
  return node
}

async function greet(connection: Connection) {
  const pipe = new Pipe(await connection.newStream(ENVELOPES), 30_000)
  await writeHead(pipe, { did: 'did:web:stock.test', multiaddrs: [] })
  const hello = await pipe.read((await readHeader(pipe))?.length ?? 0)
  return { pipe, did: JSON.parse(String(hello)).did as string }
}

/** Has a stock node greet as the did:key of its own peer id. */
async function answerAs(node: Libp2p) {
  const did = didOfPeerId(node.peerId.toString()) as string
  const handler = (stream: any) => writeHead(new Pipe(stream, 30_000), { did, multiaddrs: [] })
  await node.handle(ENVELOPES, handler, { runOnLimitedConnection: true })
  return did
}

const dial = async (to: string) => (await startStock()).dial(multiaddr(to))
const signal = () => AbortSignal.timeout(30_000)

describe("js-libp2p's own", () => {
  test('WebSocket transport dials ours, and ours dials it', async () => {
    const [ours, theirs] = await Promise.all([startKey([WS]), startStock([WS])])
    expect((await greet(await dial(ours.multiaddr))).did).toBe(ours.did)
    const address = String(theirs.getMultiaddrs()[0])
    expect((await failureOf(ours.meet(address))).message).toContain('it speaks libp2p, but is no anp-node')
    const did = await answerAs(theirs)
    expect(await ours.meet(address)).toBe(did)
  })

  test('relay client reaches a tenant through a hub, and is a tenant only where admitted', async () => {
    const hub = await start({ hub: { allow: ['anyone'] } })
    const tenant = await start({ via: hub.node.url })
    await until(() => tenant.core.p2p.relayTrouble === undefined)
    const connection = await dial(tenant.multiaddr)
    expect([connection.limits, (await greet(connection)).did]).toEqual([undefined, tenant.did])
    await expect(startStock([`${hub.multiaddr}/p2p-circuit`])).rejects.toThrow('PERMISSION_DENIED')
    hub.core.p2p.isTenant = () => true
    const theirs = await startStock([`${hub.multiaddr}/p2p-circuit`])
    const did = await answerAs(theirs)
    expect(await tenant.meet(`${hub.multiaddr}/p2p-circuit/p2p/${theirs.peerId.toString()}`)).toBe(did)
  })

  test('relay carries our circuit', async () => {
    const relay = String((await startStock([TCP], true)).getMultiaddrs()[0])
    const theirs = await startStock([`${relay}/p2p-circuit`])
    const did = await answerAs(theirs)
    expect(await (await start()).meet(`${relay}/p2p-circuit/p2p/${theirs.peerId.toString()}`)).toBe(did)
  })
})

test("a relay that puts another node in a tenant's place is refused", async () => {
  const [relay, a, wanted, impostor] = await Promise.all([startStock([TCP]), start(), startKey(), startKey()])
  await relay.handle(HOP, async (stream) => {
    const hop = parley(stream, HOP, signal())
    await hop.hear()
    await hop.say({ type: HopType.status, status: Status.ok })
    const far = connect(impostor.p2pPort, '127.0.0.1').on('error', () => {})
    far.on('data', (bytes) => stream.status === 'open' && stream.send(bytes))
    hop.release().addEventListener('message', ({ data }) => far.write(data.subarray()))
  })
  const failure = await failureOf(
    a.meet(`${String(relay.getMultiaddrs()[0])}/p2p-circuit/p2p/${wanted.peerId}`),
  )
  expect(failure.message).toContain(`another peer than ${wanted.peerId} answered through the hub`)
})

describe('a node', () => {
  test('ends a connection on which a byte was changed, and its gate sees nothing', async () => {
    const [a, b, cable] = await Promise.all([startKey([]), startKey(), Cable.lay()])
    cable.to = b.p2pPort
    await a.meet(`/ip4/127.0.0.1/tcp/${cable.port}`)
    const received = vi.spyOn(b.core.gate, 'receive')
    cable.state = 'garbling'
    expect((await failureOf(a.ask(b.did))).message).toContain('broke')
    expect(received).not.toHaveBeenCalled()
  })

  test('takes circuits from no one but its hub', async () => {
    const live = await startKey()
    const stop = parley(await (await dial(live.multiaddr)).newStream(STOP), STOP, signal())
    const asked = async () => {
      await stop.say({ type: StopType.connect, peerId: live.peerId })
      return stop.hear()
    }
    await expect(asked()).rejects.toThrow()
  })

  test('ends a stream that announces a huge frame, and a connection whose multiplexer does', async () => {
    const connection = await dial((await startKey()).multiaddr)
    const { pipe } = await greet(connection)
    await pipe.write(headerOf(Kind.request, 2 ** 31))
    await expect(readHeader(pipe, 5000)).rejects.toThrow('reset')
    const { muxer } = connection as any
    muxer.send(Buffer.from([0, 0, 0, 0, 0, 0, 0, 1, 0x7f, 0, 0, 0]))
    muxer.send(Buffer.alloc(10 * 2 ** 20))
    await until(() => connection.status !== 'open', 'the end of the connection', 8000)
  })

  test('reads no more requests while too many are open', async () => {
    const live = await startKey()
    const waiting: (() => void)[] = []
    vi.spyOn(live.core.gate, 'receive').mockImplementation(
      () => new Promise((resolve) => waiting.push(() => resolve({ text: '{}' }))),
    )
    const { pipe } = await greet(await dial(live.multiaddr))
    await pipe.write(
      Buffer.concat(Array.from({ length: 2 * MAX_IN_FLIGHT }, () => headerOf(Kind.request, 0))),
    )
    await until(() => waiting.length >= MAX_IN_FLIGHT)
    expect(waiting).toHaveLength(MAX_IN_FLIGHT)
    waiting[0]?.()
    await until(() => waiting.length === MAX_IN_FLIGHT + 1)
  })

  test("makes room among its connections by closing a stranger's, not one that it uses", async () => {
    const [live, friend] = await Promise.all([startKey([TCP], { p2p: { connections: 2 } }), startKey()])
    await live.meet(friend.multiaddr)
    const first = await dial(live.multiaddr)
    await greet(first)
    const second = await dial(live.multiaddr)
    await until(() => first.status !== 'open', 'room', 8000)
    expect((await greet(second)).did).toBe(live.did)
  })
})
