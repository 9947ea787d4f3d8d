import { randomBytes } from 'node:crypto'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import { createServer as createTlsServer } from 'node:https'
import { json } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { ed25519 } from '../../did/ed25519.ts'
import * as built from '../../dist/node/identity/signers/index.js'
import { findExternalKey, openExternalKey } from '../../node/identity/signers/index.ts'
import type { Cryptoki } from '../../node/identity/signers/pkcs11-binding.ts'
import { Token } from '../../node/identity/signers/pkcs11-token.ts'
import { parseSignerUri } from '../../node/identity/signers/uri.ts'
import { createSandbox, listenOnLoopback, until } from '../support/processes.ts'
import { createCertificate } from '../support/tls.ts'

const MESSAGE = Buffer.from('a message')
const TOKEN = 'hvs.s3cret'
const base64 = (bytes: Uint8Array) => Buffer.from(bytes).toString('base64')

test('a PKCS#11 URI is read as RFC 7512 has it', () => {
  const uri =
    'pkcs11:token=My%20token%3B;serial=a1;slot-id=07;object=cl%C3%A9;id=%00%ff;type=private?module-path=/lib/a+b.so&pin-source=file:///run/100%25%20pin'
  expect(parseSignerUri(uri)).toEqual({
    kind: 'pkcs11',
    modulePath: '/lib/a+b.so',
    token: { label: 'My token;', serial: 'a1', slotId: '7' },
    key: { label: 'clé', id: Buffer.from([0, 255]) },
    pinFile: '/run/100% pin',
  })
})

test('a Vault URI has a mount of any depth', () => {
  expect(parseSignerUri('vault:https://vault.test:8200/team/transit/node?token-file=/run/a+b')).toEqual({
    kind: 'vault',
    origin: 'https://vault.test:8200',
    mount: 'team/transit',
    key: 'node',
    tokenFile: '/run/a+b',
  })
})

test.each([
  ['file:/s3cret', 'neither'],
  ['pkcs11:object=k?module-path=/m.so&pin-value=s3cret', 'holds a pin-value'],
  ['pkcs11:object=k;pin-value=s3cret?module-path=/m.so', 'holds a pin-value'],
  ['pkcs11:object=k?module-path=/m.so&pin-source=s3cret', 'absolute path'],
  ['pkcs11:object=k?module-path=/m.so&pin-source=file://host/pin', 'absolute path'],
  ['pkcs11:object=k?module-path=/m.so&s3cret', 'NAME=VALUE'],
  ['pkcs11:object=k', 'no module-path'],
  ['pkcs11:token=t?module-path=/m.so', 'names no key'],
  ['pkcs11:object=k;tokn=t?module-path=/m.so', '"tokn"'],
  ['pkcs11:object=k;object=l?module-path=/m.so', 'twice'],
  ['pkcs11:id=%1?module-path=/m.so', 'hex digits'],
  ['pkcs11:object=k;slot-id=0x1?module-path=/m.so', 'decimal'],
  ['vault:transit/k', 'no https address'],
  ['vault:http://vault.test/transit/k', 'unencrypted'],
  ['vault:http://127.0.0.1.vault.test/transit/k', 'unencrypted'],
  ['vault:https://me:s3cret@vault.test/transit/k', 'holds a secret'],
  ['vault:https://vault.test/transit/k?token=s3cret', 'holds a secret'],
  ['vault:https://vault.test/k', 'a mount and a key'],
])('%s is refused', (uri, problem) => {
  expect(() => parseSignerUri(uri)).toThrow(
    expect.objectContaining({ code: 'invalid_input', message: expect.stringContaining(problem) }),
  )
  expect(() => parseSignerUri(uri)).not.toThrow('s3cret')
})

test('without pkcs11js, the refusal says how to install it', async () => {
  await expect(built.findExternalKey('pkcs11:object=k?module-path=/m.so', {})).rejects.toMatchObject({
    code: 'unsupported',
    hint: expect.stringContaining('npm install --global pkcs11js'),
  })
})

// SoftHSM never locks, so a stand-in shows the flag.
test("a token's last try at a PIN is not spent", () => {
  const [INITIALIZED, FINAL_TRY] = [0x400, 0x20000]
  const cryptoki = {
    C_GetSlotList: () => [Buffer.alloc(8)],
    C_GetTokenInfo: () => ({ label: 'card', flags: INITIALIZED | FINAL_TRY }),
    C_OpenSession: () => Buffer.alloc(8),
    C_Login: () => {},
  }
  expect(() => new Token(cryptoki as unknown as Cryptoki, {}).logIn('1234')).toThrow('one wrong PIN away')
})

type Fault = (response: ServerResponse) => unknown

async function mockVault(tls?: { cert: string; key: string }) {
  const { publicKey, sign } = ed25519.keyPair(randomBytes(32))
  const state = { token: TOKEN, fault: undefined as Fault | undefined, requests: [] as IncomingMessage[] }
  async function serve(request: IncomingMessage, response: ServerResponse) {
    state.requests.push(request)
    if (state.fault) return state.fault(response)
    if (request.headers['x-vault-token'] !== state.token) return response.writeHead(403).end()
    const data =
      request.url === '/v1/transit/keys/node'
        ? { type: 'ed25519', latest_version: 1, keys: { 1: { public_key: base64(publicKey) } } }
        : {
            signature: `vault:v1:${base64(sign(Buffer.from(((await json(request)) as any).input, 'base64')))}`,
          }
    return response.end(JSON.stringify({ data }))
  }
  const server = tls ? createTlsServer(tls) : createServer()
  const { port, close } = await listenOnLoopback(server.on('request', (...both) => void serve(...both)))
  onTestFinished(close)
  const uri = `vault:${tls ? 'https://localhost' : 'http://127.0.0.1'}:${port}/transit/node`
  function open(query = '', env: NodeJS.ProcessEnv = { VAULT_TOKEN: TOKEN }) {
    const key = openExternalKey(uri + query, env, publicKey)
    onTestFinished(() => key.close())
    return key
  }
  return Object.assign(state, { uri, open, signature: base64(sign(MESSAGE)) })
}

const signed = (signature: string, padding = '') =>
  JSON.stringify({ data: { signature: `vault:v1:${signature}` }, padding })

test.each<[string, (response: ServerResponse, signature: string) => unknown, string]>([
  ['is sealed', (response) => response.writeHead(503).end('{"errors":["Vault is sealed"]}'), 'is sealed'],
  ['repeats the token', (response) => response.writeHead(403).end(`{"errors":["${TOKEN}"]}`), 'expired'],
  ['redirects', (response) => response.writeHead(307, { location: '/other' }).end(), 'redirects'],
  ['is a web page', (response) => response.end('<html>'), 'does not answer as'],
  ['signs wrongly', (response) => response.end(signed(base64(randomBytes(64)))), "not by the node's key"],
  ['says too much', (response, signature) => response.end(signed(signature, 'x'.repeat(2 ** 21))), 'size'],
  ['hangs up', (response) => response.destroy(), 'no usable answer'],
  ['never finishes', (response) => response.write('{'), '5 s passed'],
])('a Vault that %s is unavailable, is left alone, and is used again later', async (_name, fault, cause) => {
  const vault = await mockVault()
  const key = vault.open()
  await key.sign(MESSAGE)
  vault.fault = (response) => fault(response, vault.signature)
  vault.requests.length = 0

  for (let tries = 0; tries < 20; tries++) {
    await expect(key.sign(MESSAGE)).rejects.toMatchObject({
      code: 'unavailable',
      message: 'the node cannot sign just now',
      hint: expect.toSatisfy((hint: string) => hint.includes(cause) && !hint.includes(TOKEN)),
    })
  }
  expect(vault.requests).toHaveLength(1)
  vault.fault = undefined
  await until(() => key.sign(MESSAGE).catch(() => false))
})

test('a burst shares one look-up and a few connections, which opening does not make', async () => {
  const vault = await mockVault()
  const key = vault.open('', { VAULT_TOKEN: TOKEN, VAULT_NAMESPACE: 'team' })
  expect(vault.requests).toEqual([])
  await Promise.all(Array.from({ length: 200 }, () => key.sign(MESSAGE)))
  expect(vault.requests).toHaveLength(201)
  expect(new Set(vault.requests.map(({ socket }) => socket)).size).toBeLessThanOrEqual(32)
  expect(vault.requests[200]?.headers['x-vault-namespace']).toBe('team')
})

test('a token file is read as it was saved, and again when its token is refused', async () => {
  const [vault, sandbox] = [await mockVault(), createSandbox()]
  const key = vault.open(`?token-file=${sandbox.write('token', `\ufeff${TOKEN} \r\n`)}`)
  await key.sign(MESSAGE)
  vault.token = 'hvs.next'
  sandbox.write('token', Buffer.from('hvs.next\r\n', 'utf16le'))
  expect(base64(await key.sign(MESSAGE))).toBe(vault.signature)
})

test('the token goes only to a server that VAULT_CACERT vouches for', async () => {
  const certificate = await createCertificate(createSandbox().folder)
  const vault = await mockVault(certificate)
  await expect(findExternalKey(vault.uri, { VAULT_TOKEN: TOKEN })).rejects.toMatchObject({
    code: 'unavailable',
    hint: expect.stringContaining('VAULT_CACERT'),
  })
  expect(vault.requests).toEqual([])
  await vault.open('', { VAULT_TOKEN: TOKEN, VAULT_CACERT: certificate.certFile }).sign(MESSAGE)
})
