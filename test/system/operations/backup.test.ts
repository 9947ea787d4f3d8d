import { spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { gunzipSync } from 'node:zlib'
import { describe, expect, test } from 'vitest'
import { createClient } from '../../../client/index.ts'
import { offerCommand, refusal, tryTask, vouch } from '../../e2e/fixtures.ts'
import { createCaller, post } from '../../support/caller.js'
import { createSandbox, Daemon, finished, until } from '../../support/processes.ts'
import { IN_THE_CLEAR } from '../home-files.ts'
import { befriend, verdictOf } from '../sharing-support.ts'
import { allRecords, emptyStore, verifyBothWays } from '../support.ts'
import { programOf } from './servers.ts'

const PASSPHRASE = 'a backup é passphrase'
const OPEN = ['--passphrase-file', 'passphrase']

/** Has a task run, and gives a check that the node takes neither a replay of it nor a retry. */
async function runOnce({ did, url }: Daemon, input: string) {
  const [caller, port, createdAt] = [createCaller(), Number(new URL(url).port), new Date()]
  const body = { capability: 'note', input, task_id: crypto.randomUUID(), wait_ms: '20000' }
  const first = await caller.submit(did, body, createdAt)
  expect((await post(port, first)).result.state).toBe('completed')
  return async () => {
    expect((await post(port, first)).code).toMatch(/^(replayed|clock_skew)$/)
    expect((await post(port, await caller.submit(did, body, createdAt))).code).toBe('stale')
  }
}

describe.for(['level', 'postgres'])('on %s', (kind) => {
  test('after a restore, what was revoked or forgotten still is, and no handler runs twice', async (context) => {
    const sandbox = createSandbox()
    const flags = kind === 'level' ? [] : ['--store', emptyStore(context)]
    const [node, peer] = await Promise.all([
      sandbox.start('node', flags, IN_THE_CLEAR),
      sandbox.start('peer'),
    ])
    const { client, did } = node
    sandbox.write('passphrase', PASSPHRASE)
    await befriend(node, peer)
    const command = 'cat >> runs; while [ -e hold ]; do sleep 0.05; done'
    await offerCommand(node, 'note', command, { concurrency: 1, attempts: 3 }, sandbox.folder)
    await offerCommand(node, 'club', 'cat', { allow: [`credential:Member@${did}`] })
    const credential = await vouch(node, peer, 'Member')
    const { token } = await client.tokens.create({ name: 'leaked', scope: 'agent' })
    const secret = await client.memory.add({ space: 'lent', body: 'The marker-to-forget' })
    await client.memory.add({ space: 'lent', body: 'Gate four' })
    sandbox.write('scan.bin', 'marker-to-forget, as a file')
    const scan = await node.must('artifact', 'add', 'scan.bin', '--space', 'lent')
    const grant = await client.memory.share({ space: 'lent', peer: peer.did })
    sandbox.write('hold', '')
    const running = await peer.client.delegate(did, 'note', 'running ', { detach: true })
    await until(() => sandbox.read('runs') !== '')
    const waiting = await peer.client.delegate(did, 'note', 'waiting ', { detach: true })
    await until(async () => (await client.tasks.list()).items.length === 2)

    await node.must('backup', 'node.backup', ...OPEN)
    expect(await node.must('backup', 'verify', 'node.backup', ...OPEN)).toMatchObject({
      valid: true,
      did,
      blobs: 1,
    })

    rmSync(join(sandbox.folder, 'hold'))
    for (const { id } of [running, waiting]) await peer.client.tasks.get({ id, wait: '30s', until: 'final' })
    const expectNoRepeat = await runOnce(node, 'later')
    await client.grants.revoke({ id: grant.id })
    await client.credentials.revoke({ id: credential.id })
    await client.tokens.revoke({ name: 'leaked' })
    await client.memory.forget({ space: 'lent', keys: [secret.key, scan.key], yes: true })
    await client.memory.add({ space: 'lent', body: 'Written after the backup' })
    await node.must('key', 'rotate')
    const keys = await client.keys.list()
    const events = client.events({ after: '0' })
    const seen = (await events.next()).value?.id
    await events.return(undefined)

    expect(refusal(await node.run(['restore', 'node.backup', '--json', ...OPEN])).hint).toContain(
      'anp-node stop',
    )
    await node.kill('SIGTERM')
    const restored = await node.must('restore', 'node.backup', ...OPEN)
    expect(restored).toMatchObject({ did, interrupted: 2, revoked: 1, forgotten: 2, suspended: false })
    expect(await node.must('backup', 'verify', restored.replaced, ...OPEN)).toMatchObject({ valid: true })
    await node.start()

    expect(await verdictOf(peer, 'memory', 'search', 'gate', '--from', did)).toBe('grant_revoked')
    expect((await node.client.grants.show({ id: grant.id })).state).toBe('revoked')
    expect(await tryTask(peer, node, 'club')).toBe('credential_revoked')
    await expect(createClient({ url: node.apiUrl, token }).node.status()).rejects.toMatchObject({
      code: 'unauthorized',
    })
    expect((await node.client.memory.list({ space: 'lent' })).items).toMatchObject([{ body: 'Gate four' }])
    expect(await verdictOf(node, 'state', 'put', secret.key, '1', '--space', 'lent')).toBe('forgotten')
    const files = readdirSync(node.home, { recursive: true, encoding: 'utf8' }).map((name) =>
      join(node.home, name),
    )
    expect(
      files.filter((path) => statSync(path).isFile() && readFileSync(path).includes('marker-to-forget')),
    ).toEqual([])
    expect(await node.client.keys.list()).toEqual(keys)
    for (const { id } of [running, waiting])
      expect(await node.client.tasks.get({ id })).toMatchObject({
        state: 'failed',
        error: { code: 'interrupted' },
      })
    await expectNoRepeat()
    await expect(node.client.events({ after: seen }).next()).rejects.toMatchObject({ code: 'stale' })
    expect((await peer.client.delegate(did, 'note', ' new')).state).toBe('completed')
    expect(sandbox.read('runs')).toBe('running waiting later new')
    await verifyBothWays(node, 'lent')
    expect(await node.client.audit.verify()).toMatchObject({ valid: true })
  })

  test('on a machine that has nothing else, a backup opens with its passphrase, and grants wait to be confirmed', async (context) => {
    const [old, fresh] = [createSandbox(), createSandbox()]
    const store = () => (kind === 'level' ? [] : ['--store', emptyStore(context)])
    const [node, peer] = await Promise.all([old.start('node', store()), old.start('peer')])
    const { client, did } = node
    await befriend(node, peer)
    await offerCommand(node, 'club', 'cat', { allow: [`credential:Member@${did}`] })
    await offerCommand(node, 'note', 'cat >> runs', {}, old.folder)
    await vouch(node, peer, 'Member')
    await client.memory.add({ space: 'lent', body: 'Gate four' })
    await client.memory.share({ space: 'lent', peer: peer.did })
    const bytes = randomBytes(3 * 2 ** 20)
    const { key } = await node.must('artifact', 'add', old.write('photo.bin', bytes))

    // Writes go on, and the backup has one moment of them.
    const writing = { isOn: true, count: 0 }
    const writes = (async () => {
      while (writing.isOn) await client.state.put({ key: `task/n${writing.count++}`, body: 'x'.repeat(2000) })
    })()
    const file = join(fresh.folder, 'node.backup')
    old.write('passphrase', PASSPHRASE)
    await node.must('backup', file, ...OPEN)
    writing.isOn = false
    await writes
    const expectNoRepeat = await runOnce(node, 'once')
    await node.kill()
    for (const gone of [node.home, join(old.folder, 'user/config')]) rmSync(gone, { recursive: true })

    const again = new Daemon(fresh, 'node', [], {})
    fresh.write('passphrase', `\ufeff${PASSPHRASE.normalize('NFD')}\r\n`)
    expect(await again.must('restore', file, ...OPEN, ...store())).toMatchObject({ did, suspended: true })
    await again.start([])
    expect(again).toMatchObject({ did, url: node.url })
    await again.must('artifact', 'get', key, '--out', 'photo.bin')
    expect(readFileSync(join(fresh.folder, 'photo.bin')).equals(bytes)).toBe(true)
    const { commits } = await verifyBothWays(again)
    expect((await allRecords(again.client)).length).toBe(commits - 1)
    await expectNoRepeat()
    expect(old.read('runs')).toBe('once')

    const read = () => verdictOf(peer, 'memory', 'search', 'gate', '--from', did)
    expect(await read()).toBe('unavailable')
    const club = await peer.client.delegate(did, 'club', 'hello', { detach: true })
    expect((await peer.client.tasks.get({ id: club.id, wait: '1s', until: 'final' })).state).toBe('queued')
    expect((await again.must('status')).troubles).toEqual([expect.stringContaining('restore confirm')])
    expect(await again.must('restore', 'confirm')).toEqual({ confirmed: true })
    expect(await read()).toBe('ok')
    expect((await peer.client.tasks.get({ id: club.id, wait: '90s', until: 'final' })).state).toBe(
      'completed',
    )
  })
})

test('a backup that is damaged, locked or another node’s changes nothing, and age opens a sound one', async (context) => {
  const age = programOf(context, 'age')
  const sandbox = createSandbox()
  const env = { ANP_NODE_PASSPHRASE: 'plain words' }
  const [node, other] = await sandbox.startAll(['node', 'other'], env)
  await node.client.memory.add({ body: 'A marker-in-memory' })
  await Promise.all([node.kill('SIGTERM'), other.kill('SIGTERM')])
  await node.must('backup', 'sound')
  const sound = readFileSync(join(sandbox.folder, 'sound'))
  expect(statSync(join(sandbox.folder, 'sound')).mode & 0o777).toBe(0o600)
  const flipped = Buffer.from(sound)
  flipped[sound.length - 40] = (sound.at(-40) as number) ^ 1
  sandbox.write('wrong', 'other words')
  const everything = (one: Daemon) =>
    sandbox.withStore(one.home, (store) => store.scan({ prefix: '', limit: 1e6 }))
  const before = await Promise.all([node, other].map(everything))
  for (const [home, args, code, words] of [
    [node, [sandbox.write('flipped', flipped)], 'invalid_input', 'damaged'],
    [node, [sandbox.write('short', sound.subarray(0, -1))], 'invalid_input', 'damaged'],
    [node, [sandbox.write('text', 'hello')], 'invalid_input', 'no backup'],
    [node, ['absent'], 'not_found', 'no file'],
    [node, ['sound', '--passphrase-file', 'wrong'], 'wrong_passphrase', 'does not open'],
    [other, ['sound'], 'conflict', 'another node'],
  ] as const) {
    const error = refusal(await home.run(['restore', '--json', ...args]))
    expect(error).toMatchObject({ code, message: expect.stringContaining(words), hint: expect.any(String) })
  }
  expect(await verdictOf(node, 'backup', 'verify', 'flipped')).toBe('invalid_input')
  expect(await Promise.all([node, other].map(everything))).toEqual(before)
  expect(existsSync(join(node.home, 'restoring'))).toBe(false)

  expect(refusal(await node.run(['backup', '--json', 'text'])).message).toContain('no backup')

  // age reads a passphrase only from a terminal.
  const command = `${age} --decrypt --output plain.gz sound`
  const opened = await finished(
    spawn('script', ['-qec', command, '/dev/null'], { cwd: sandbox.folder }),
    'plain words\n',
  )
  expect(opened.status, opened.stdout).toBe(0)
  expect(gunzipSync(readFileSync(join(sandbox.folder, 'plain.gz'))).includes('marker-in-memory')).toBe(true)

  writeFileSync(join(node.home, 'store/CURRENT'), 'garbage')
  await expect(node.start()).rejects.toThrow('anp-node restore')
  expect(await node.must('restore', 'sound')).toMatchObject({ suspended: true })
  await node.start()
  expect((await node.client.memory.search({ query: 'marker' })).items).toHaveLength(1)

  const settings = sandbox.read('node/anp-node.yaml')
  sandbox.write('node/anp-node.yaml', `${settings}  bad: [`)
  await node.must('backup', 'sound')
  expect((await sandbox.run(['restore', 'sound', '--home', 'drill'], { env })).stderr).toContain('suspended')
  expect(sandbox.read('drill/anp-node.yaml')).toContain(`port: ${new URL(node.url).port}`)
})
