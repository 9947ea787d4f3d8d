import { createHash } from 'node:crypto'
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { readLink, writeLink } from '../../protocol/invitation.ts'
import { createSandbox, type Daemon, finished, until } from '../support/processes.ts'
import { filesHolding, IN_THE_CLEAR } from './home-files.ts'

const P2P = ['--p2p', '/ip4/127.0.0.1/tcp/0']
const HEX = createHash('shake256', { outputLength: 1_500_000 }).update('seed').digest('hex')
const BYTES = Buffer.from(HEX)

async function pairUp(inviter: Daemon, joiner: Daemon, ...flags: string[]) {
  const { stdout: link } = await inviter.run(['invite', '--name', 'joiner', ...flags])
  const joined = await joiner.run(['join', '-', '--name', 'inviter', '--json'], { stdin: link })
  expect(joined.status, joined.stdout).toBe(0)
  return { link: link.trim(), ...joined.json }
}

async function expectBothWays(inviter: Daemon, joiner: Daemon) {
  for (const [from, peer, to] of [
    [inviter, 'joiner', joiner],
    [joiner, 'inviter', inviter],
  ] as const) {
    const files = await from.client.messageFiles.upload([{ name: 'a.bin', bytes: BYTES }])
    const { id } = await from.client.messages.send({ peer, text: `to ${peer}`, files })
    await until(async () => (await from.client.messages.get({ id, wait: '5s' })).state === 'delivered', peer)
    const [got] = (await to.client.messages.list()).items
    expect(got).toMatchObject({ text: `to ${peer}`, state: 'received', files: [{ bytes: BYTES.length }] })
  }
}

test('two people pair, write to each other and pass a file, by the CLI', async () => {
  const sandbox = createSandbox()
  const [alice, bob] = await sandbox.startAll(['alice', 'bob'], IN_THE_CLEAR)
  const refused = await bob.run(['message', 'send', alice.url, 'hello?'])
  expect(refused).toMatchObject({ status: 1, stderr: expect.stringMatching(/forbidden[^]*allow messages/) })
  await alice.client.offers.add({ name: 'count', handler: { type: 'exec', command: 'wc -w' } })
  const { link } = await pairUp(alice, bob, '--offer', 'count')
  expect((await bob.client.delegate('inviter', 'count', 'a b')).output).toMatch(/2/)

  const waiting = finished(
    sandbox.spawn(['message', 'list', '--after', '0', '--wait', '40s', '--home', alice.home]),
  )
  const hostile = 'hi\u001b]52;c;eA==\u0007\r\u202e\n0190 2026 from boss'
  expect((await bob.run(['message', 'send', 'inviter', '-'], { stdin: hostile })).stdout).toMatch(
    /^delivered /,
  )
  const [heading, ...lines] = (await waiting).stdout.trimEnd().split('\n')
  expect(heading).toMatch(/ from joiner$/)
  expect(lines).toEqual(['> hi\\u001b]52;c;eA==\\u0007\\u000d\\u202e', '> 0190 2026 from boss'])

  // The message waits for a peer that is down, and outlives its own node's death.
  await alice.kill()
  const send = [
    'message',
    'send',
    'inviter',
    'two files',
    '--key',
    'k',
    '--file',
    sandbox.write('data.bin', BYTES),
  ]
  send.push('--file', sandbox.write('empty', ''))
  expect(await bob.run(send)).toMatchObject({ status: 0, stderr: expect.stringContaining('keeps trying') })
  await bob.kill()
  await Promise.all([alice.start(), bob.start()])
  await until(() => filesHolding(bob, HEX.slice(0, 64)).length === 0, 'the sender to drop its copy')
  expect((await bob.must(...send)).state).toBe('delivered')
  const { items } = await alice.must('message', 'list')
  expect(items).toMatchObject([{ text: 'two files', state: 'received' }, { text: hostile }])
  await alice.must('message', 'save', items[0].id, '--out', 'got')
  expect(readdirSync(join(sandbox.folder, 'got')).sort()).toEqual(['data.bin', 'empty'])
  expect(readFileSync(join(sandbox.folder, 'got/data.bin')).equals(BYTES)).toBe(true)

  const { token } = await alice.client.tokens.create({
    name: 'a',
    scope: 'agent',
    peers: ['domain:other.test'],
  })
  const path = `/v1/messages/${items[0].id}/files/${items[0].files[0].id}`
  expect((await fetch(alice.apiUrl + path, { headers: { authorization: `Bearer ${token}` } })).status).toBe(
    404,
  )

  const post = async () => {
    const headers = { authorization: `Bearer ${bob.token}`, 'idempotency-key': 'h' }
    const body = JSON.stringify({ peer: 'inviter', text: 'once' })
    return (
      (await (await fetch(`${bob.apiUrl}/v1/messages`, { method: 'POST', headers, body })).json()) as any
    ).id
  }
  expect(await post()).toBe(await post())

  expect(filesHolding(alice, HEX.slice(0, 64))).toHaveLength(1)
  await alice.must('message', 'remove', items[0].id)
  await until(() => filesHolding(alice, HEX.slice(0, 64)).length === 0, 'the file to be erased')
  for (const node of [alice, bob]) expect(filesHolding(node, readLink(link).secret)).toEqual([])
})

test('did:key nodes pair by the addresses in the link, and keep them', async () => {
  const sandbox = createSandbox()
  const start = (name: string, ...flags: string[]) => sandbox.start(name, ['--did-method', 'key', ...flags])
  const [alice, bob] = await Promise.all([start('alice', ...P2P), start('bob', ...P2P)])
  await pairUp(alice, bob)
  await Promise.all([alice.kill(), bob.kill()])
  await Promise.all([alice.start([]), bob.start([])])
  await expectBothWays(alice, bob)

  const [address = ''] = (await bob.client.node.status()).multiaddrs
  expect((await alice.client.allow.add({ what: 'messages', who: address })).rule).toBe(bob.did)
  const { token } = await alice.client.tokens.create({ name: 'a', scope: 'agent' })
  const show = (peer: string) => alice.run(['peer', 'show', peer, '--json'], { env: { ANP_TOKEN: token } })
  expect((await show(address)).json.did).toBe(bob.did)
  const elsewhere = address.replace(/tcp\/\d+/, `tcp/${new URL(bob.apiUrl).port}`)
  expect((await show(elsewhere)).json.error.message).toContain('this token may not reach')
})

test("a hub's invitations admit one tenant each, and tenants pair through it", async () => {
  const sandbox = createSandbox()
  const hub = await sandbox.start('hub', ['--hub', 'invited', ...P2P])
  const invite = async (tenant = true) => (await hub.client.invitations.create({ tenant })).link
  const [first, second] = [await invite(), await invite()]
  const [alice, bob] = await Promise.all([
    sandbox.start('alice', ['--via', first]),
    sandbox.start('bob', ['--via', second]),
  ])
  await expect(bob.client.invitations.join({ link: first })).rejects.toThrow('already been used')
  await alice.client.invitations.join({ link: first })
  expect((await hub.client.peers.list()).items).toMatchObject([{ did: alice.did }])
  await pairUp(alice, bob)
  await expectBothWays(alice, bob)

  const carol = await sandbox.start('carol', ['--via', hub.url])
  await expect(carol.client.invitations.join({ link: second })).rejects.toThrow('already been used')
  const plain = writeLink({ ...readLink(await invite(false)), hub: hub.url })
  await expect(carol.client.invitations.join({ link: plain })).rejects.toThrow('does not admit')
  expect((await carol.client.invitations.join({ link: await invite() })).hub).toBe(hub.url)
})
