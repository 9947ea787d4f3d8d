import { once } from 'node:events'
import { mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { connect } from 'node:tls'
import { expect, test } from 'vitest'
import { offerCommand, refusal, tryTask } from '../../e2e/fixtures.ts'
import { createSandbox, type Daemon, freePort, ROOT, until } from '../../support/processes.ts'
import { createCertificate } from '../../support/tls.ts'
import { emptyStore } from '../support.ts'
import { startCluster } from './cluster.ts'

const declare = ({ home }: Pick<Daemon, 'home'>, text: string | Uint8Array) =>
  writeFileSync(join(home, 'anp-node.yaml'), text)
const offersOf = async ({ client }: Daemon) => (await client.offers.list()).items.map(({ name }) => name)

test("the settings page's example is in force from the start, and each change without a restart", async () => {
  const sandbox = createSandbox()
  const peer = await sandbox.start('peer')
  const example = /```yaml\n(peers:.*?)```/s.exec(
    readFileSync(join(ROOT, 'docs/reference/settings.md'), 'utf8'),
  )?.[1] as string
  const first = example.replace('https://agent.partner.example', peer.url)
  const home = join(sandbox.folder, 'node')
  mkdirSync(home)
  writeFileSync(join(home, 'count.schema.json'), '\ufeff{"type": "string"}\r\n')
  declare({ home }, Buffer.from(`\ufeff${first.replaceAll('\n', '\r\n')}`, 'utf16le'))
  const node = await sandbox.start('node')
  expect(await tryTask(peer, node, 'count')).toBe('completed')
  expect((await node.client.peers.list()).items).toMatchObject([{ name: 'partner', did: peer.did }])
  expect((await node.client.allow.list()).items).toHaveLength(3)
  await offerCommand(node, 'by-hand', 'cat')
  const { handler } = await node.client.offers.show({ name: 'summarise' })

  declare(node, first.replace(/^block: \[/m, 'block: [partner, '))
  await until(async () => (await tryTask(peer, node, 'count')) === 'forbidden', 'the block')
  declare(node, `${first.replace('wc -w', 'echo changed')}name: Renamed\napi:\n  socket: api.sock\n`)
  expect(await node.must('reload')).toMatchObject({ needRestart: ['api.socket'], pending: [] })
  expect((await peer.client.delegate(node.did, 'count', '')).output).toBe('changed\n')
  expect(await (await fetch(`${node.url}/ad.json`)).json()).toMatchObject({ name: 'Renamed' })
  expect((await node.client.offers.show({ name: 'summarise' })).handler).toEqual(handler)

  for (const [text, words] of [
    ['offers:\n  count: [', 'anp-node.yaml'],
    ['offers:\n  count:\n    exec: cat\n    alow: [anyone]\n', 'alow'],
    ['offers:\n  count:\n    allow: [anyone]\n', 'exactly one of exec'],
    ['offers:\n  count: cat\n', 'offers.count'],
    ['block: partner\n', 'must be a list'],
    ['', 'is empty'],
  ] as const) {
    declare(node, text)
    expect(refusal(await node.run(['reload', '--json'])).message).toContain(words)
    expect(await offersOf(node)).toEqual(['by-hand', 'count', 'summarise'])
  }
  expect((await node.client.node.status()).troubles).toEqual([expect.stringContaining('not reloaded')])

  declare(node, first.replace('  messages: [partner]\n', ''))
  await node.must('reload')
  expect((await node.client.allow.list()).items).toHaveLength(2)

  // What left the file while the node was down goes at its start.
  await node.kill()
  declare(node, '')
  await node.start()
  expect(await offersOf(node)).toEqual(['by-hand'])
  for (const noun of ['peers', 'allow', 'blocks'] as const)
    expect((await node.client[noun].list()).items).toEqual([])
})

test('a declared peer that is down is saved once it is up', async () => {
  const [sandbox, port] = [createSandbox(), await freePort()]
  const node = await sandbox.start('node')
  declare(node, `peers:\n  late: http://localhost:${port}\noffers:\n  echo: { exec: cat, allow: [late] }\n`)
  expect((await node.must('reload')).pending).toHaveLength(2)
  const peer = await sandbox.start('peer', ['--port', String(port)])
  await until(async () => (await offersOf(node)).length === 1, 'the offer', 90_000)
  expect(await tryTask(peer, node, 'echo')).toBe('completed')
})

test('a renewed certificate is served without a restart, and one that does not fit its key is not', async () => {
  const [sandbox, port] = [createSandbox(), await freePort()]
  const [old, renewed] = await Promise.all([
    createCertificate(sandbox.folder, 'old'),
    createCertificate(sandbox.folder, 'new'),
  ])
  /** As certbot does. */
  const link = (name: string, target: string) => {
    symlinkSync(target, join(sandbox.folder, 'next'))
    renameSync(join(sandbox.folder, 'next'), join(sandbox.folder, name))
  }
  link('cert.pem', old.certFile)
  link('key.pem', old.keyFile)
  const flags = [
    '--url',
    `https://localhost:${port}`,
    '--port',
    String(port),
    '--tls-cert',
    'cert.pem',
    '--tls-key',
    'key.pem',
  ]
  const node = await sandbox.start('node', flags)
  const serves = async (ca: string) => {
    const socket = connect({ host: '127.0.0.1', port, servername: 'localhost', ca })
    return once(socket, 'secureConnect').then(
      () => !!socket.destroy(),
      () => false,
    )
  }
  link('cert.pem', renewed.certFile)
  await until(() => node.log.includes('settings.refused'), 'the refusal')
  expect([await serves(old.cert), await serves(renewed.cert)]).toEqual([true, false])
  link('key.pem', renewed.keyFile)
  await until(() => serves(renewed.cert), 'the new certificate')
  expect((await node.client.node.status()).troubles).toEqual([])
})

test('a replica whose file says nothing of offers leaves those that another declared', async (context) => {
  const { inOrder } = await startCluster(context, emptyStore(context), { count: 2 })
  const [a, b] = await inOrder()
  declare(b, 'offers:\n  echo: { exec: cat, allow: [anyone] }\n')
  await until(() => b.log.includes('settings.reloaded'))
  await a.must('reload')
  expect(await offersOf(a)).toEqual(['echo'])
  declare(a, 'offers: {}\n')
  await a.must('reload')
  expect(await offersOf(b)).toEqual([])
  expect((await b.client.node.status()).troubles).toEqual([
    expect.stringContaining('has changed offers.echo'),
  ])
})
