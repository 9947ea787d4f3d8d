import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { promisify } from 'node:util'
import type { TestContext } from 'vitest'
import { freePort, ROOT, until } from '../support/processes.ts'
import { onPath, requireThat } from './support.ts'

type Context = Pick<TestContext, 'skip' | 'onTestFinished'>

export interface Device {
  /** What a process needs besides its usual environment to use the keys. */
  env: Record<string, string>
  /** Generates a key that cannot leave the device, and gives its URI. */
  createKey: (name: string, curve?: 'ed25519' | 'p256') => Promise<string>
  /** Makes signing fail, also for those that are connected already. The keys are kept. */
  down: () => Promise<void>
  up: () => Promise<void>
}

const run = promisify(execFile)

const PKCS11JS = process.env.TEST_PKCS11JS ?? join(ROOT, '.ci/tools/pkcs11js/node_modules/pkcs11js')
const VAULT = process.env.TEST_VAULT ?? join(ROOT, '.ci/tools/vault/bin/vault')
const SOFTHSM = ['/usr', '/usr/local', '/opt/homebrew']
  .map((prefix) => `${prefix}/lib/softhsm/libsofthsm2.so`)
  .find((path) => existsSync(path))

// softhsm2-util can only import keys. The numbers are PKCS#11 3.0's, for which pkcs11js has no names.
const GENERATE = `
  const p = require('pkcs11js')
  const [module, label, curve] = process.argv.slice(1)
  const [mechanism, oid] = curve === 'p256' ? [p.CKM_EC_KEY_PAIR_GEN, '06082a8648ce3d030107'] : [0x1055, '06032b6570']
  const lib = new p.PKCS11()
  lib.load(module)
  lib.C_Initialize()
  const session = lib.C_OpenSession(lib.C_GetSlotList(true)[0], p.CKF_SERIAL_SESSION | p.CKF_RW_SESSION)
  lib.C_Login(session, p.CKU_USER, process.env.PKCS11_PIN)
  const template = (values) =>
    Object.entries({ TOKEN: true, LABEL: label, ID: Buffer.from(label), ...values })
      .map(([name, value]) => ({ type: p['CKA_' + name], value }))
  lib.C_GenerateKeyPair(
    session,
    { mechanism },
    template({ VERIFY: true, EC_PARAMS: Buffer.from(oid, 'hex') }),
    template({ SIGN: true, PRIVATE: true, SENSITIVE: true, EXTRACTABLE: false }),
  )
  lib.C_Finalize()
`

function makeFolder(context: Context, parent: string, prefix: string) {
  mkdirSync(parent, { recursive: true })
  const folder = mkdtempSync(join(parent, prefix))
  context.onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  return folder
}

export async function startSoftHsm(context: Context, folder: string): Promise<Device> {
  requireThat(context, SOFTHSM !== undefined && onPath('softhsm2-util') !== undefined, 'softhsm2')
  requireThat(context, existsSync(PKCS11JS), 'pkcs11js, which ".ci/run tools" installs')
  const own = makeFolder(context, folder, 'softhsm-')
  const [tokens, away] = [join(own, 'tokens'), join(own, 'away')]
  const env = {
    SOFTHSM2_CONF: join(own, 'softhsm2.conf'),
    PKCS11_PIN: 'pin-4711',
    NODE_PATH: dirname(PKCS11JS),
  }
  const options = { env: { ...process.env, ...env } }
  mkdirSync(tokens)
  writeFileSync(env.SOFTHSM2_CONF, `directories.tokendir = ${tokens}\nlog.level = ERROR\n`)
  await run(
    'softhsm2-util',
    ['--init-token', '--free', '--label', 'anp', '--so-pin', 'officer', '--pin', env.PKCS11_PIN],
    options,
  )
  return {
    env,
    async createKey(name, curve = 'ed25519') {
      await run(process.execPath, ['-e', GENERATE, SOFTHSM as string, name, curve], options)
      return `pkcs11:token=anp;object=${encodeURIComponent(name)}?module-path=${SOFTHSM}`
    },
    // SoftHSM looks at a key's file before each use, so this is like pulling the token out.
    down: async () => renameSync(tokens, away),
    up: async () => renameSync(away, tokens),
  }
}

const POLICY = `
  path "anp/transit/keys/*" { capabilities = ["read"] }
  path "anp/transit/sign/*" { capabilities = ["update"] }
`

/** Its `env` has a token with no more rights than a node needs. `admin` writes as root. */
export async function startVault(context: Context, folder: string) {
  const program = existsSync(VAULT) ? VAULT : onPath('vault')
  requireThat(context, program !== undefined, 'vault, which ".ci/run tools" installs')
  const address = `127.0.0.1:${await freePort()}`
  const server = spawn(
    program as string,
    ['server', '-dev', '-dev-no-store-token', '-dev-root-token-id=root', `-dev-listen-address=${address}`],
    { env: { HOME: makeFolder(context, folder, 'vault-') } },
  )
  const exited = once(server, 'exit')
  context.onTestFinished(async () => {
    server.kill('SIGKILL')
    await exited
  })
  let output = ''
  for (const stream of [server.stdout, server.stderr]) stream.on('data', (chunk) => (output += chunk))
  const unsealKey = await until(() => {
    if (server.exitCode !== null) throw new Error(`Vault did not start: ${output}`)
    return /Unseal Key: (\S+)\s/.exec(output)?.[1]
  }, 'Vault to start')

  async function admin(path: string, body: object = {}) {
    const request = { method: 'POST', headers: { 'x-vault-token': 'root' }, body: JSON.stringify(body) }
    const response = await fetch(`http://${address}/v1/${path}`, request)
    const text = await response.text()
    if (!response.ok) throw new Error(`Vault refused ${path}: ${text}`)
    return text === '' ? {} : JSON.parse(text)
  }
  await admin('sys/mounts/anp/transit', { type: 'transit' })
  await admin('sys/policies/acl/anp', { policy: POLICY })
  const { auth } = await admin('auth/token/create', { policies: ['anp'], no_default_policy: true })
  const device: Device = {
    env: { VAULT_TOKEN: auth.client_token },
    async createKey(name, curve = 'ed25519') {
      await admin(`anp/transit/keys/${name}`, {
        type: curve === 'p256' ? 'ecdsa-p256' : curve,
        exportable: false,
      })
      return `vault:http://${address}/anp/transit/${name}`
    },
    down: () => admin('sys/seal'),
    up: () => admin('sys/unseal', { key: unsealKey }),
  }
  return { ...device, admin }
}
