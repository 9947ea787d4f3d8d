import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, statSync } from 'node:fs'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { isAlive } from '../../cli/context.ts'
import { locateHome } from '../../config/home.ts'
import { keyPlaceOf } from '../../node/identity/index.ts'
import { KeyFile, openLock, parseKeyFile, unseal } from '../../node/identity/keys/key-file.ts'
import {
  createSandbox,
  finished,
  freePort,
  listenOnLoopback,
  ON_POSTGRES,
  type Sandbox,
  until,
} from '../support/processes.ts'
import { offerCommand, refusal } from './fixtures.ts'

const start = (sandbox: Sandbox, flags: string[] = [], env: NodeJS.ProcessEnv = {}) =>
  sandbox.run(['start', '--detach', '--json', '--home', 'a', '--port', '0', '--api-port', '0', ...flags], {
    env,
  })

const filesIn = (folder: string) =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .map((name) => join(folder, name))
    .filter((path) => statSync(path).isFile())

test('a second node on one home is refused, and the first goes on', async () => {
  const sandbox = createSandbox()
  const node = await sandbox.start('a')
  expect(refusal(await start(sandbox)).hint).toMatch(/--home/)
  expect(refusal(await node.run(['init', '--json']))).toMatchObject({ code: 'conflict' })
  expect((await node.run(['status', '--json'])).json).toMatchObject({ pid: node.pid, ready: true })
})

test('a taken port names its flag, and a retry with another works', async () => {
  const sandbox = createSandbox()
  const { port, close } = await listenOnLoopback(createServer())
  onTestFinished(close)
  for (const flag of ['--port', '--api-port']) {
    const error = refusal(await start(sandbox, [flag, String(port)]))
    expect(error).toMatchObject({ code: 'port_in_use', message: expect.stringContaining(String(port)) })
    expect(error.hint).toContain(`with ${flag}`)
  }
  expect((await sandbox.start('a')).did).not.toContain(`%3A${port}:`)
})

test('a passphrase is needed to start, and no file holds it or a key', async () => {
  const sandbox = createSandbox()
  const passphrase = 'correct horse é'
  const node = await sandbox.start('a', [], { ANP_NODE_PASSPHRASE: passphrase })
  await node.kill('SIGTERM')
  for (const env of [{}, { ANP_NODE_PASSPHRASE: 'wrong' }]) {
    expect(refusal(await start(sandbox, [], env))).toMatchObject({
      code: 'wrong_passphrase',
      hint: expect.stringContaining('ANP_NODE_PASSPHRASE'),
    })
  }
  const text = await sandbox.withStore(node.home, (store) =>
    keyPlaceOf(locateHome(node.home, {}), store).read(),
  )
  const { keys, ...lock } = parseKeyFile(KeyFile, text as string, 'the key file')
  const key = await openLock(lock, ['root', keys.root], passphrase, node.home)
  const secrets = (['root', 'signing', 'libp2p'] as const).flatMap((role) => {
    const seed = Buffer.from(unseal(key, role, keys[role]) as Uint8Array)
    return [seed, seed.toString('hex'), seed.toString('base64url'), seed.toString('base64').slice(0, 42)]
  })
  const leaks = filesIn(sandbox.folder).filter((path) =>
    [passphrase, ...secrets].some((secret) => readFileSync(path).includes(secret)),
  )
  expect(leaks).toEqual([])
  expect(secrets.filter((secret) => Buffer.from(text as string).includes(secret))).toEqual([])

  const file = sandbox.write('passphrase', `${passphrase}\r\n`)
  expect((await start(sandbox, [], { ANP_NODE_PASSPHRASE_FILE: file })).json.did).toBe(node.did)
})

test('without a passphrase, a private secret lies outside the home', async () => {
  const sandbox = createSandbox()
  const made = await sandbox.run(['init', '--json', '--home', 'a', '--port', '0'])
  const { secretPath, home } = made.json
  expect(made.stderr).toContain(secretPath)
  expect(secretPath.startsWith(`${home}/`)).toBe(false)
  expect(
    [secretPath, join(home, ON_POSTGRES ? 'anp-node.yaml' : 'keys.json'), home].map(
      (path) => statSync(path).mode & 0o777,
    ),
  ).toEqual([0o600, 0o600, 0o700])
  const secret = readFileSync(secretPath, 'utf8').trim()
  expect(filesIn(home).filter((path) => readFileSync(path).includes(secret))).toEqual([])

  renameSync(secretPath, `${secretPath}.moved`)
  expect(refusal(await start(sandbox)).message).toContain(secretPath)
})

test('a misspelt setting is named with the nearest right one', async () => {
  const sandbox = createSandbox()
  expect(refusal(await start(sandbox, [], { ANP_NODE_API_PROT: '1' }))).toMatchObject({
    message: expect.stringContaining('ANP_NODE_API_PROT'),
    hint: expect.stringContaining('ANP_NODE_API_PORT'),
  })
  sandbox.write('a/anp-node.yaml', 'limits:\n  envelop: 2MiB\n')
  expect(refusal(await start(sandbox))).toMatchObject({
    message: expect.stringMatching(/limits\.envelop".*anp-node\.yaml/),
    hint: expect.stringContaining('limits.envelope'),
  })
  expect(existsSync(join(sandbox.folder, 'a/keys.json'))).toBe(false)
})

test('a setting that the file spells in two ways is refused, not chosen between', async () => {
  const sandbox = createSandbox()
  mkdirSync(join(sandbox.folder, 'a'))
  sandbox.write('a/anp-node.yaml', 'log.level: debug\nlog:\n  level: silent\n')
  expect(refusal(await start(sandbox)).message).toMatch(/log\.level.*twice/)
})

test('a changed port cannot change a DID, and a newer store is left alone', async () => {
  const sandbox = createSandbox()
  const { did, url, home } = (await sandbox.run(['init', '--json', '--home', 'a', '--port', '0'])).json
  const moved = await start(sandbox, ['--port', String(await freePort())])
  if (ON_POSTGRES) {
    // Each replica has a port of its own, behind the one URL.
    expect(moved.json).toMatchObject({ did, url })
    await sandbox.run(['stop', '--home', 'a'])
  } else
    expect(refusal(moved)).toMatchObject({
      message: expect.stringContaining(did),
      hint: expect.stringContaining(`Keep ${url}`),
    })

  const everything = () => sandbox.withStore(home, (store) => store.scan({ prefix: '', limit: 1000 }))
  await sandbox.withStore(home, (store) => store.commit({ put: [['format', '999']] }))
  const before = await everything()
  expect(refusal(await start(sandbox))).toMatchObject({
    message: expect.stringContaining('format 999'),
    hint: expect.stringContaining('newer anp-node'),
  })
  expect(await everything()).toEqual(before)
})

test('a socket path that the system would cut short is refused', async () => {
  const sandbox = createSandbox()
  const error = refusal(await start(sandbox, [], { ANP_NODE_API_SOCKET: `${'s'.repeat(110)}.sock` }))
  expect(error).toMatchObject({ code: 'invalid_setting', hint: expect.stringContaining('api.socket') })
})

test('SIGTERM lets a running task finish, and stop ends the node', async () => {
  const sandbox = createSandbox()
  const [requester, worker] = await Promise.all([sandbox.start('requester'), sandbox.start('worker')])
  await offerCommand(
    worker,
    'slow',
    'echo >running; until [ -e go ]; do sleep 0.05; done; cat',
    {},
    sandbox.folder,
  )
  const { id } = await requester.client.delegate(worker.did, 'slow', 'drained', { detach: true })
  await until(() => sandbox.read('running'))
  const ended = worker.kill('SIGTERM')
  await until(async () => (await fetch(`${worker.apiUrl}/readyz`)).status === 503)
  sandbox.write('go', '')
  await ended
  expect(await requester.client.tasks.get({ id, wait: '30s' })).toMatchObject({
    state: 'completed',
    output: 'drained',
  })

  expect((await requester.run(['stop', '--json'])).json).toEqual({ stopped: true })
  expect(isAlive(requester.pid)).toBe(false)
  expect(await requester.run(['stop', '--json'])).toMatchObject({ status: 0, json: { stopped: false } })
})

test('in the foreground it prints one JSON value, and exits 0 on SIGTERM', async () => {
  const sandbox = createSandbox()
  const child = sandbox.spawn(['start', '--json', '--home', 'a', '--port', '0', '--api-port', '0'])
  const result = finished(child)
  child.stdout.once('data', () => child.kill('SIGTERM'))
  expect(await result).toMatchObject({
    status: 0,
    json: { did: expect.stringMatching(/^did:wba:localhost/), apiUrl: expect.any(String), multiaddrs: [] },
  })
})
