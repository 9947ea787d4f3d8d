import { connect } from 'node:net'
import type { Stream } from '@libp2p/interface'
import { expect, onTestFinished, test, vi } from 'vitest'
import { locateHome } from '../../config/home.ts'
import { type Multiaddr, readMultiaddr } from '../../config/multiaddr.ts'
import type { Signer } from '../../did/signer.ts'
import { HOP, HopType, parley, Status } from '../../node/core/p2p/relay/messages.ts'
import { createStack } from '../../node/core/p2p/stack.ts'
import { systemRandom } from '../../node/core/world.ts'
import { Keyring } from '../../node/identity/index.ts'
import { createSandbox, type Daemon, freePort, until } from '../support/processes.ts'

const troublesOf = async (node: Daemon) => (await node.client.node.status()).troubles
const untilWell = (node: Daemon) => until(async () => (await troublesOf(node)).length === 0, 'a recovery')

const offerEcho = (node: Daemon) => node.must('offer', 'add', 'echo', '--exec', 'cat', '--allow', 'anyone')
const echoed = async (from: Daemon, to: string) =>
  (await from.must('delegate', to, 'echo', '--text', 'hello')).output

test('a tenant boots without its hub, is admitted by the command that it shows, and is removed', async () => {
  const sandbox = createSandbox()
  const hub = await sandbox.start('hub', ['--hub', 'invited'])
  const { link } = await hub.must('invite', '--tenant')
  await hub.kill()
  const tenant = await sandbox.start('tenant', ['--via', hub.url])
  expect((await troublesOf(tenant))[0]).toContain(hub.url)
  await offerEcho(tenant)

  await hub.start([])
  const command = await until(
    async () => /anp-node (hub admit \S+)/.exec((await troublesOf(tenant)).join('\n'))?.[1],
  )
  await hub.must(...command.split(' '))
  const [guest] = await Promise.all([sandbox.start('guest', ['--via', link]), untilWell(tenant)])
  expect(await echoed(guest, tenant.url)).toBe('hello')
  expect((await hub.must('hub', 'list')).items).toContainEqual(
    expect.objectContaining({ did: tenant.did, state: 'connected', circuits: 1 }),
  )

  await hub.must('hub', 'remove', tenant.url)
  await until(async () => (await troublesOf(tenant)).join().includes('hub admit'), 'the tenant to learn')
  await expect(guest.client.peers.show({ peer: tenant.did })).rejects.toMatchObject({ code: 'unreachable' })
})

test('a node that is a hub for one run says so, and says that its tenants are stranded in the next', async () => {
  const sandbox = createSandbox()
  const hub = await sandbox.start('hub')
  await hub.kill()
  const start = ['start', '--detach', '--api-port', '0']
  expect((await hub.run([...start, '--hub', 'anyone'])).stderr).toContain('unless you set hub.allow')
  await untilWell(await sandbox.start('tenant', ['--via', hub.url]))
  await hub.must('stop')
  const { stderr } = await hub.run(start)
  expect(stderr).toContain('Degraded: hub.allow is empty')
  expect(stderr).not.toContain('unless you set')
})

test('a running node moves to a hub and away again, and is reached after each', async () => {
  const sandbox = createSandbox()
  const hub = await sandbox.start('hub', ['--hub', 'anyone'])
  const [mover, peer] = await sandbox.startAll(['mover', 'peer'])
  await Promise.all([offerEcho(mover), peer.must('peer', 'add', 'mover', mover.url)])
  await mover.must('move', '--via', hub.url)
  expect(await echoed(peer, 'mover')).toBe('hello')

  await mover.kill()
  await mover.start([])
  expect(mover.url).toContain(`${hub.url}/tenants/`)
  const url = `http://localhost:${await freePort()}`
  await mover.must('move', '--url', url)
  await hub.kill()
  expect(await echoed(peer, url)).toBe('hello')
  await mover.kill()
  await mover.start([])
  expect([mover.url, await echoed(peer, 'mover')]).toEqual([url, 'hello'])
})

/** A relay with the hub's key, which leads every caller to the hub's own libp2p port. */
async function crookedRelay(hub: Daemon, address: string, hubPort: number) {
  const home = locateHome(hub.home, {})
  const keyring = await Keyring.open({ home, passphrase: undefined, env: {}, random: systemRandom })
  const { publicKey } = keyring.current.libp2p
  const key = keyring.signer('libp2p', publicKey, publicKey) as Signer
  const stack = await createStack({ key, timeoutMs: 10_000, maxConnections: 8, maxStreams: 8, ca: undefined })
  onTestFinished(() => stack.close())
  await stack.node.handle(HOP, async (stream: Stream) => {
    const hop = parley(stream, HOP, AbortSignal.timeout(10_000))
    const { type } = await hop.hear()
    await hop.say({ type: HopType.status, status: Status.ok })
    if (type !== HopType.connect) return
    const socket = connect(hubPort, '127.0.0.1').on('error', () => {})
    socket.on('data', (bytes) => stream.status === 'open' && stream.send(bytes as Uint8Array))
    stream.addEventListener('close', () => socket.destroy())
    hop.release().addEventListener('message', ({ data }) => socket.write(data.subarray()))
  })
  await stack.listen(readMultiaddr(address) as Multiaddr)
}

test("a hub that answers in a tenant's place with its own peer id is refused", async () => {
  const sandbox = createSandbox()
  vi.stubEnv('XDG_CONFIG_HOME', sandbox.env.XDG_CONFIG_HOME)
  onTestFinished(() => void vi.unstubAllEnvs())
  const [own, relay] = [await freePort(), `/ip4/127.0.0.1/tcp/${await freePort()}`]
  const flags = ['--hub', 'anyone', '--p2p', `/ip4/127.0.0.1/tcp/${own}`]
  const hub = await sandbox.start('hub', flags, { ANP_NODE_P2P_ANNOUNCE: relay })
  await crookedRelay(hub, relay, own)
  const [tenant, peer] = [await sandbox.start('tenant', ['--via', hub.url]), await sandbox.start('peer')]
  await untilWell(tenant)
  await expect(peer.client.peers.show({ peer: tenant.url })).rejects.toThrow('answered through the hub')
})
