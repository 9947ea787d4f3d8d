import { execFileSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, onTestFinished, test } from 'vitest'
import { ed25519 } from '../../did/ed25519.ts'
// The built code, since the child process that holds a PKCS#11 module cannot run TypeScript.
import { type ExternalKey, findExternalKey, openExternalKey } from '../../dist/node/identity/signers/index.js'
import { createSandbox, until } from '../support/processes.ts'
import { startSoftHsm, startVault } from './hsm.ts'

const MESSAGE = Buffer.from('a message')

function closing(key: ExternalKey) {
  onTestFinished(() => key.close())
  return key
}
const find = async (uri: string, env: NodeJS.ProcessEnv) => closing(await findExternalKey(uri, env))
const signs = async (key: ExternalKey, message = MESSAGE) =>
  ed25519.verify(await key.sign(message), message, key.publicKey)
const recovers = (key: ExternalKey) => until(() => signs(key).catch(() => false), 'the key to sign', 10_000)
const unavailable = (cause: string) => ({
  code: 'unavailable',
  message: 'the node cannot sign just now',
  hint: expect.stringContaining(cause),
})

describe.for([
  ['SoftHSM', startSoftHsm],
  ['Vault', startVault],
] as const)('%s', ([, start]) => {
  test('signs concurrently with two keys, and closing one leaves the other', async (context) => {
    const { env, createKey } = await start(context, createSandbox().folder)
    const root = await find(await createKey('root'), env)
    const signing = await find(await createKey('signing'), env)
    expect(root.publicKey).not.toEqual(signing.publicKey)

    const all = Array.from({ length: 400 }, (_, at) =>
      signs(at % 2 ? root : signing, randomBytes(1 + at * 9)),
    )
    expect(await Promise.all(all)).not.toContain(false)
    await root.close()
    await expect(root.sign(MESSAGE)).rejects.toMatchObject(unavailable('closed'))
    expect(await signs(signing)).toBe(true)
  })

  test('is unavailable while down, and then signs again, also if it was opened meanwhile', async (context) => {
    const { env, createKey, down, up } = await start(context, createSandbox().folder)
    const uri = await createKey('signing')
    const before = await find(uri, env)
    expect(await signs(before)).toBe(true)

    await down()
    const during = closing(openExternalKey(uri, env, before.publicKey))
    for (const key of [before, during])
      await expect(key.sign(MESSAGE)).rejects.toMatchObject(unavailable('failed'))
    await up()
    for (const key of [before, during]) await recovers(key)
  })

  test('names what is wrong with a key or a secret', async (context) => {
    const { env, createKey } = await start(context, createSandbox().folder)
    const uri = await createKey('signing')
    await expect(find(uri.replace('signing', 'other'), env)).rejects.toMatchObject({ code: 'not_found' })
    await expect(find(await createKey('nist', 'p256'), env)).rejects.toMatchObject({ code: 'unsupported' })
    for (const secret of ['wrong', '']) {
      const wrong = { ...env, PKCS11_PIN: secret, VAULT_TOKEN: secret }
      await expect(find(uri, wrong)).rejects.toMatchObject({ code: 'unauthorized' })
    }
    const stranger = closing(openExternalKey(uri, env, ed25519.keyPair(randomBytes(32)).publicKey))
    await expect(stranger.sign(MESSAGE)).rejects.toMatchObject(unavailable("the node's key"))
  })
})

test('SoftHSM: a key is found by id, serial or slot, and a wrong token or module is named', async (context) => {
  const { env, createKey } = await startSoftHsm(context, createSandbox().folder)
  const uri = await createKey('clé 1')
  const { publicKey } = await find(uri, env)
  const slots = execFileSync('softhsm2-util', ['--show-slots'], {
    env: { ...process.env, ...env },
  }).toString()
  const [slot, serial] = [/^Slot (\d+)/m, /Serial number: +(\w+)/].map((pattern) => pattern.exec(slots)?.[1])
  for (const token of [`slot-id=${slot}`, `serial=${serial}`]) {
    expect((await find(uri.replace('token=anp;object', `${token};id`), env)).publicKey).toEqual(publicKey)
  }
  await expect(find(uri.replace('=anp', '=other'), env)).rejects.toMatchObject({
    code: 'not_found',
    hint: expect.stringContaining('sees "anp"'),
  })
  await expect(find(`${uri}.absent`, env)).rejects.toMatchObject({ code: 'not_found' })
  await createKey('clé 1')
  await expect(find(uri, env)).rejects.toMatchObject({ code: 'invalid_input' })
})

test('SoftHSM: a wrong PIN is tried once among all keys, until its file changes', async (context) => {
  const sandbox = createSandbox()
  const { env, createKey } = await startSoftHsm(context, sandbox.folder)
  const uri = await createKey('signing')
  const { publicKey } = await find(uri, env)
  const withFile = `${uri}&pin-source=file:${sandbox.write('pin', 'mistyped\n')}`
  const open = () => closing(openExternalKey(withFile, env, publicKey))
  // SoftHSM rewrites the token's flags at each login.
  const file = readdirSync(sandbox.folder, { recursive: true, encoding: 'utf8' }).find((name) =>
    name.endsWith('token.object'),
  )
  const lastLogin = () => statSync(join(sandbox.folder, file as string)).mtimeMs

  const [key, before] = [open(), lastLogin()]
  await expect(key.sign(MESSAGE)).rejects.toMatchObject(unavailable('refused the PIN'))
  const tried = lastLogin()
  expect(tried).not.toBe(before)
  await sleep(1100)
  for (const one of [key, open()])
    await expect(one.sign(MESSAGE)).rejects.toMatchObject(unavailable('refused the PIN'))
  expect(lastLogin()).toBe(tried)

  sandbox.write('pin', Buffer.from(`\ufeff${env.PKCS11_PIN} \r\n`, 'utf16le'))
  await recovers(key)
})

test.runIf(process.platform === 'linux').for([
  ['hangs', 'SIGSTOP', 'did not answer'],
  ['crashes', 'SIGKILL', 'ended with SIGKILL'],
] as const)('SoftHSM: a module that %s is replaced', async ([, signal, cause], context) => {
  const { env, createKey } = await startSoftHsm(context, createSandbox().folder)
  const key = await find(await createKey('signing'), env)
  const children = readFileSync(`/proc/${process.pid}/task/${process.pid}/children`, 'utf8').trim().split(' ')
  const environment = (pid: string | undefined) => readFileSync(`/proc/${pid}/environ`, 'utf8')
  const pid = children.find((child) => environment(child).includes(env.SOFTHSM2_CONF as string))
  expect(environment(pid)).not.toContain(env.PKCS11_PIN)

  process.kill(Number(pid), 'SIGINT')
  expect(await signs(key)).toBe(true)
  process.kill(Number(pid), signal)
  await expect(key.sign(MESSAGE)).rejects.toMatchObject(unavailable(cause))
  await recovers(key)
})

test('Vault: a key keeps its version when Vault rotates it', async (context) => {
  const { env, createKey, admin } = await startVault(context, createSandbox().folder)
  const uri = await createKey('signing')
  const first = await find(uri, env)
  await admin('anp/transit/keys/signing/rotate')

  expect((await find(uri, env)).publicKey).not.toEqual(first.publicKey)
  expect(await signs(first)).toBe(true)
  expect(await signs(closing(openExternalKey(uri, env, first.publicKey)))).toBe(true)
})
