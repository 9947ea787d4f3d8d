import { spawn } from 'node:child_process'
import { hash, randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, onTestFinished, type TestContext, test } from 'vitest'
import { refusal } from '../e2e/fixtures.ts'
import { createSandbox, type Daemon, until } from '../support/processes.ts'
import { createCertificate } from '../support/tls.ts'
import { createNetwork, HUB, PRIVATE_ADDRESS, WAN } from './nat-network.ts'

const MB = 1_000_000
const SIZE = 100 * MB
const SECRET = 'the-merger-closes-on-friday'
const PATIENCE_MS = 240_000
const TAP = new URL('nat-tap.js', import.meta.url)
const HANDLER = `echo "$ANP_TASK_ID" >> runs; cp "$ANP_TASK_DIR/in/plan.bin" "$ANP_TASK_DIR/out/copy.bin"; cat`

const digestOf = (path: string) => hash('sha256', readFileSync(path))
const isReachable = async (node: Daemon) => (await node.must('status')).troubles.length === 0

async function createScene(context: TestContext) {
  const common = createSandbox()
  const network = await createNetwork(
    context,
    common.write('hosts', `127.0.0.1 localhost\n${HUB.address} ${HUB.host}\n`),
  )
  const { certFile, keyFile } = await createCertificate(common.folder, 'hub', HUB.host)
  // The range is one that is kept for documentation, which nodes do not take for public.
  const env = { ANP_NODE_NETWORK_CA: certFile, ANP_NODE_NETWORK_ALLOW: WAN }
  const [hubBox, annBox, bobBox] = [
    createSandbox(network.hub.enter(process.execPath)),
    createSandbox(network.ann.enter(process.execPath)),
    createSandbox(network.bob.enter(process.execPath)),
  ]
  const url = `https://${HUB.host}`
  const tap = join(common.folder, 'tap')
  const hubFlags = ['--url', url, '--port', '443', '--tls-cert', certFile, '--tls-key', keyFile]
  const hub = await hubBox.start('hub', [...hubFlags, '--hub', 'anyone'], {
    ...env,
    NODE_OPTIONS: `--import=${TAP}`,
    TEST_TAP: tap,
  })
  const ann = await annBox.start('ann', ['--via', url], env)
  const bob = await bobBox.start('bob', ['--via', url], env)
  for (const node of [ann, bob]) await until(() => isReachable(node), 'a place at the hub')
  await bob.must('offer', 'add', 'copy', '--exec', HANDLER, '--allow', ann.url)
  await bob.must('allow', 'grants', ann.url)
  await ann.must('memory', 'add', `Orders: ${SECRET}`, '--space', 'orders')
  // Random bytes, since a link may compress, with the secret in every kilobyte.
  const bytes = randomBytes(SIZE)
  for (let at = 0; at < SIZE; at += 1000) bytes.write(SECRET, at)
  const file = annBox.write('plan.bin', bytes)

  /** Delegates the file, and checks that its copy came back from a single run. */
  const delegate = async () => {
    const task = await ann.must(
      'delegate',
      bob.url,
      'copy',
      '--text',
      SECRET,
      '--file',
      file,
      '--out',
      'back',
    )
    expect(task).toMatchObject({ state: 'completed', output: SECRET, attempt: 1 })
    expect(digestOf(join(annBox.folder, 'back/copy.bin'))).toBe(digestOf(file))
    expect(bobBox.read('runs')).toBe(`${task.id}\n`)
    await ann.must('task', 'export', task.id, '--out', 'evidence.json')
    expect(await ann.must('verify', 'evidence.json', '--signer', bob.did)).toMatchObject({ valid: true })
  }
  const shareAndRevoke = async () => {
    const search = ['memory', 'search', 'orders', '--from', ann.url]
    const grant = await ann.must('memory', 'share', 'orders', bob.url)
    await until(async () => (await bob.must('grant', 'list')).items.length > 0, 'the grant', PATIENCE_MS)
    expect((await bob.must(...search)).items).toMatchObject([{ body: `Orders: ${SECRET}` }])
    await ann.must('grant', 'revoke', grant.id)
    expect(refusal(await bob.run([...search, '--json'])).code).toBe('grant_revoked')
  }
  return { common, network, hub, ann, bob, tap, delegate, shareAndRevoke }
}

function background([command, ...args]: [string, ...string[]]) {
  const child = spawn(command, args)
  onTestFinished(() => void child.kill())
  return child
}

test('two nodes behind NAT delegate a file, share and revoke through a hub that sees none of it', async (context) => {
  const { common, network, hub, ann, bob, tap, delegate, shareAndRevoke } = await createScene(context)

  const listen = 'net.createServer((socket) => socket.end()).listen(9000, () => console.log())'
  await once(background(network.bob.enter(process.execPath, '-e', listen)).stdout, 'data')
  const dial = (address: string) =>
    `timeout 2 bash -c '</dev/tcp/${address}/9000' 2>/dev/null && echo open || echo shut`
  expect(network.bob.sh(dial(PRIVATE_ADDRESS))).toBe('open\n')
  for (const from of [network.hub, network.ann])
    for (const address of [network.bob.outside, PRIVATE_ADDRESS])
      expect(from.sh(dial(address))).toBe('shut\n')

  const packets = join(common.folder, 'hub.pcap')
  const capture = background(
    network.hub.enter('tcpdump', '-i', 'out', '-Z', 'root', '-B', '65536', '-w', packets),
  )
  await once(capture.stderr, 'data')
  await delegate()
  await shareAndRevoke()
  capture.kill('SIGINT')
  await once(capture, 'close')

  await bob.must('offer', 'add', 'neighbours', '--exec', 'cat', '--allow', `domain:${HUB.host}`)
  const asked = await ann.run(['delegate', bob.url, 'neighbours', '--text', 'hello', '--json'])
  expect(refusal(asked).code).toBe('forbidden')

  // The capture saw the file go by, and the tap reads through the hub's encryption: the relay's protocol lies inside it.
  expect(statSync(packets).size).toBeGreaterThan(SIZE)
  expect(readFileSync(tap).includes('/libp2p/circuit/relay/0.2.0/hop')).toBe(true)
  await hub.kill('SIGTERM')
  const kept = readdirSync(hub.home, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
  for (const path of [packets, tap, ...kept])
    for (const text of [SECRET, 'plan.bin', 'anpnode.task.submit'])
      expect(readFileSync(path).includes(text), `${text} in ${path}`).toBe(false)
})

test('it all completes, once, through a restart of the hub, a partition and 5% loss', async (context) => {
  const { network, hub, delegate, shareAndRevoke } = await createScene(context)
  const delegated = delegate()
  /** Waits until this much has reached a home. A task that ends first has escaped its fault. */
  const arrived = (home: 'ann' | 'bob', bytes: number) =>
    Promise.race([
      until(() => network.bytes(network[home], 'rx') > bytes, `${bytes} bytes at ${home}`, PATIENCE_MS),
      delegated.then(() => expect.fail('the task ended before its faults')),
    ])

  await arrived('bob', 20 * MB)
  await hub.kill()
  expect(network.bytes(network.bob, 'rx')).toBeLessThan(SIZE)
  await hub.start([])

  await arrived('bob', 55 * MB)
  network.partition('bob')
  expect(network.bytes(network.bob, 'rx')).toBeLessThan(SIZE)
  // Long enough for every party to give its connection up.
  await sleep(45_000)
  expect(network.lost()).toBeGreaterThan(0)
  network.heal()

  await arrived('ann', 75 * MB)
  network.lose(5)
  await delegated
  await shareAndRevoke()
  expect(network.lost()).toBeGreaterThan(500)
  // Headers add about 5%. Had either fault made the upload begin again, that would add 20% at least.
  expect(network.bytes(network.bob, 'rx')).toBeLessThan(1.2 * SIZE)
})
