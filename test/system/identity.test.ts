import { createServer } from 'node:net'
import { expect, onTestFinished, test } from 'vitest'
import { offerCommand, refusal, tryTask, vouch } from '../e2e/fixtures.ts'
import { createSandbox, type Daemon, freePort, listenOnLoopback, type Sandbox } from '../support/processes.ts'
import { createCertificate, httpsFlags, startTlsProxy } from '../support/tls.ts'
import { expectEvidenceHolds, forgetLookUps, offerHeld, openTask } from './open-task.ts'

/** A node and a peer that admit only each other, and know each other by the DIDs that they had at first. */
async function acquaint(sandbox: Sandbox, flags: string[] = [], env: NodeJS.ProcessEnv = {}) {
  const [node, peer] = await Promise.all([sandbox.start('node', flags, env), sandbox.start('peer', [], env)])
  const firstDid = node.did
  await offerHeld(sandbox, node, peer)
  await offerHeld(sandbox, peer, node)
  const openBothWays = () =>
    Promise.all([openTask(sandbox, peer, firstDid), openTask(sandbox, node, peer.did)])

  async function expectWorking(did: string, warnings: string[] = []) {
    for (const task of await openBothWays()) await task.complete()
    expect((await node.client.node.status()).did).toBe(did)
    expect((await node.client.node.doctor()).checks.filter(isTrouble).map(({ name }) => name)).toEqual(
      warnings,
    )
  }
  return {
    node,
    peer,
    /** Runs `change` while each has a task of the other's open. Those must complete, and new ones too. */
    across: async <Changed extends { did: string }>(change: () => Promise<Changed>) => {
      const tasks = await openBothWays()
      const changed = await change()
      for (const task of tasks) await task.complete()
      await expectWorking(changed.did)
      for (const { id } of tasks) await expectEvidenceHolds(sandbox, peer, id)
      return changed
    },
    restart: async (given: string[], warnings?: string[]) => {
      const { did } = await node.client.node.status()
      await node.kill('SIGTERM')
      await node.start(given)
      await expectWorking(did, warnings)
    },
    expectAuditsHold: async () => {
      for (const one of [node, peer]) expect(await one.must('audit', 'verify')).toMatchObject({ valid: true })
    },
  }
}

// Whether the optional native library is installed has nothing to do with identity.
const isTrouble = ({ name, status }: { name: string; status: string }) =>
  status !== 'ok' && name !== 'signatures'

const statesOf = async (node: Daemon, role: string): Promise<string[]> =>
  (await node.must('key', 'list')).items
    .filter((key: any) => key.role === role)
    .map((key: any) => key.state)
    .sort((one: string, other: string) => one.localeCompare(other))

test('a peer keeps its rules and tasks across each kind of rotation', async () => {
  const { node, peer, across, restart, expectAuditsHold } = await acquaint(createSandbox())
  const { did } = node
  await offerCommand(node, 'gated', 'cat', { allow: [`credential:Audited@${did}`] })
  await vouch(node, peer, 'Audited')

  expect(await across(() => node.must('key', 'rotate'))).toMatchObject({
    did,
    graceUntil: expect.any(String),
  })
  expect(await statesOf(node, 'signing')).toEqual(['current', 'grace'])
  expect(await tryTask(peer, node, 'gated')).toBe('completed')

  await forgetLookUps(peer)
  expect(await across(() => node.must('key', 'rotate', '--compromised'))).toMatchObject({ did })
  expect(await statesOf(node, 'signing')).toEqual(['current', 'retired', 'retired'])

  await forgetLookUps(peer)
  expect(await across(() => node.must('key', 'rotate', '--root'))).toMatchObject({ previousDid: did })
  expect(await statesOf(node, 'root')).toEqual(['current', 'retired'])
  await restart([])
  expect(await tryTask(peer, node, 'gated')).toBe('completed')
  await expectAuditsHold()
})

test('an offline root signs from its file, or by request and answer', async () => {
  const sandbox = createSandbox()
  const { node, peer, across, restart, expectAuditsHold } = await acquaint(sandbox)
  const refused = async (...words: string[]) => refusal(await node.run([...words, '--json']))
  await node.must('key', 'offline', '--out', 'root.json')
  const sealed = sandbox.read('root.json')
  await restart([])
  expect((await refused('key', 'rotate')).hint).toContain('--root-file')
  await peer.must('key', 'offline', '--out', 'other.json')
  expect((await refused('key', 'rotate', '--root-file', 'other.json')).message).toContain('other.json')
  expect((await refused('key', 'rotate', '--request', 'root.json')).message).toContain('root.json')
  expect((await refused('key', 'rotate', '--root-file', 'node/keys.json')).hint).toContain('key offline')
  await across(() => node.must('key', 'rotate', '--root-file', 'root.json'))

  await node.must('key', 'rotate', '--root', '--request', 'request.json')
  await restart([], ['signer'])
  const sign = (out: string) =>
    sandbox.run(['key', 'sign', 'request.json', '--root-file', 'root.json', '--out', out])
  expect((await sign('other.json')).status).toBe(1)
  expect(await sign('answer.json')).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('hands over to'),
  })
  // As Windows PowerShell saves text.
  sandbox.write(
    'answer.json',
    Buffer.from(`\ufeff${sandbox.read('answer.json').replaceAll('\n', '\r\n')}`, 'utf16le'),
  )
  expect(await across(() => node.must('key', 'apply', 'answer.json'))).toMatchObject({
    previousDid: node.did,
  })
  expect((await refused('key', 'apply', 'answer.json')).code).toBe('conflict')
  expect(sandbox.read('root.json')).toBe(sealed)
  await expectAuditsHold()
})

test('a node moves to another port, and starts there with no flags or its old ones', async () => {
  const port = String(await freePort())
  const flags = ['--url', `http://localhost:${port}`, '--port', port]
  const { node, peer, across, restart, expectAuditsHold } = await acquaint(createSandbox(), flags)
  const refused = async (url: string) =>
    refusal(await node.run(['move', '--url', url, '--no-check', '--json']))
  expect(await refused(peer.url)).toMatchObject({
    code: 'port_in_use',
    hint: expect.stringContaining('give a URL'),
  })
  expect((await refused('http://localhost:0')).hint).toContain('other than 0')

  const url = `http://localhost:${await freePort()}`
  expect(await across(() => node.must('move', '--url', url))).toMatchObject({ url, previousDid: node.did })
  expect((await node.run(['status'])).stdout).toContain(url)
  for (const given of [[], flags]) {
    await restart(given)
    expect(node.url).toBe(url)
  }
  await expectAuditsHold()
})

test('behind TLS proxies, a node moves to another origin and then to another path', async () => {
  const sandbox = createSandbox()
  const certificate = await createCertificate(sandbox.folder)
  const [before, after] = await Promise.all([startTlsProxy(certificate), startTlsProxy(certificate)])
  for (const { close } of [before, after]) onTestFinished(close)
  const port = await freePort()
  before.route.port = port
  const flags = ['--url', `${before.url}/a`, '--port', String(port)]
  const env = { ANP_NODE_NETWORK_CA: certificate.certFile }
  const { node, across, restart, expectAuditsHold } = await acquaint(sandbox, flags, env)

  expect(refusal(await node.run(['move', '--url', `${after.url}/b`, '--json'])).hint).toContain(
    'Nothing has changed',
  )
  after.route.port = port
  for (const url of [`${after.url}/b`, `${after.url}/c`]) {
    expect(await across(() => node.must('move', '--url', url))).toMatchObject({ url })
  }
  await restart(flags)
  await expectAuditsHold()
})

test('a node that serves HTTPS itself moves to another port', async () => {
  const sandbox = createSandbox()
  const { certFile, flags } = await httpsFlags(sandbox.folder)
  const { node, across, restart } = await acquaint(sandbox, flags, { ANP_NODE_NETWORK_CA: certFile })
  const url = `https://localhost:${await freePort()}`
  expect(await across(() => node.must('move', '--url', url))).toMatchObject({ url })
  await restart([])
})

test('a move that is refused lets go of the port that it tried', async () => {
  const sandbox = createSandbox()
  const { certFile, keyFile } = await createCertificate(sandbox.folder)
  const flags = [
    '--url',
    `https://localhost:${await freePort()}`,
    '--tls-cert',
    certFile,
    '--tls-key',
    keyFile,
  ]
  // It does not trust its own certificate, so its check of the new URL fails.
  const node = await sandbox.start('node', flags)
  const port = await freePort()
  expect(refusal(await node.run(['move', '--url', `https://localhost:${port}`, '--json'])).code).toBe(
    'unreachable',
  )
  const listener = await listenOnLoopback(createServer(), port)
  await listener.close()
  expect((await node.client.node.status()).did).toBe(node.did)
})

test('a deactivated node stays so across a restart, and peers refuse it', async () => {
  const [node, peer] = await createSandbox().startAll(['node', 'peer'])
  await offerCommand(node, 'echo', 'cat')
  await offerCommand(peer, 'echo', 'cat')
  expect(await tryTask(peer, node, 'echo')).toBe('completed')
  expect(await node.run(['key', 'deactivate'])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('--yes'),
  })
  expect(await node.must('key', 'deactivate', '--yes')).toMatchObject({ deactivated: true })
  await node.kill('SIGTERM')
  await node.start()
  for (const [from, to] of [
    [peer, node],
    [node, peer],
  ] as const) {
    const result = await from.run(['delegate', to.did, 'echo', '--text', 'x', '--deadline', '20s', '--json'])
    expect(refusal(result).message).toContain('deactivated')
  }
  expect((await node.run(['status'])).stdout).toContain('deactivated')
  expect(await node.run(['doctor'])).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('deactivated'),
  })
  expect(refusal(await node.run(['key', 'rotate', '--json'])).code).toBe('gone')
  expect(await node.must('audit', 'verify')).toMatchObject({ valid: true })
})
