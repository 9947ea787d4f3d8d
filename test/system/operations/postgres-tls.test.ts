// How a store's URL and the environment secure its connections, against a server that has a certificate for localhost.
import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest'
import { Database } from '../../../node/core/store/postgres/database.ts'
import { anyPort, POSTGRES_BIN, Postgres, query } from '../../support/postgres.js'
import { createCertificate } from '../../support/tls.ts'
import { emptyStore, requireThat } from '../support.ts'

const folder = mkdtempSync(join(tmpdir(), 'anp-postgres-tls-'))
const [own, other, client] = await Promise.all([
  createCertificate(folder),
  createCertificate(folder, 'other', 'other.test'),
  createCertificate(folder, 'client', 'carded'),
])
const port = await anyPort()
const server = POSTGRES_BIN && new Postgres(port, ['ssl=on', 'ssl_ca_file=clients.crt', 'fsync=off'])
if (server) {
  server.write('server.crt', own.cert)
  server.write('server.key', own.key)
  server.write('clients.crt', client.cert)
  const rules = ['host all anp', 'hostssl all secure'].map((who) => `${who} 127.0.0.1/32 trust`)
  rules.push('hostssl all carded 127.0.0.1/32 cert', 'host all "me@work" 127.0.0.1/32 scram-sha-256')
  server.write('pg_hba.conf', rules.join('\n'))
  await server.start()
  await query(
    server.url,
    `set password_encryption = 'scram-sha-256'; create user "me@work" superuser password 'right';
     create user secure superuser; create user carded superuser`,
  )
}
afterAll(async () => {
  if (server) await server.remove()
  rmSync(folder, { recursive: true })
})

const warned = vi.spyOn(process, 'emitWarning')
beforeEach((context) => {
  requireThat(context, Boolean(server), 'PostgreSQL')
  for (const name of ['PGSSLMODE', 'PGPASSWORD']) vi.stubEnv(name, undefined)
  vi.stubEnv('PGPASSFILE', join(folder, 'none'))
})
afterEach(() => {
  vi.unstubAllEnvs()
  expect(warned).not.toHaveBeenCalled()
})

/** What a word in capitals stands for among the parameters. */
const FILES: Record<string, string> = {
  CA: `sslrootcert=${own.certFile}`,
  OTHER: `sslrootcert=${other.certFile}`,
  CARD: `sslcert=${client.certFile}&sslkey=${client.keyFile}`,
  MISMATCHED: `sslcert=${client.certFile}&sslkey=${other.keyFile}`,
}
const LIBPQ = 'uselibpqcompat=true'
const BY_ADDRESS = 'anp@127.0.0.1'
const IS_ENCRYPTED = 'select ssl from pg_stat_ssl where pid = pg_backend_pid()'

const urlOf = (parameters: string, who = 'anp@localhost') =>
  `postgres://${who}:${port}/postgres?${parameters}`

async function open(url: string) {
  const database = new Database(url)
  onTestFinished(() => database.close())
  await database.prepare()
  return database
}
const outcomeOf = (url: string) =>
  open(url).then(
    async (database) => ((await database.query(IS_ENCRYPTED))[0]![0] ? 'encrypted' : 'in the clear'),
    ({ code, message, hint }) => `${code}: ${message}. ${hint}`,
  )

const [ENCRYPTED, CLEAR] = [/^encrypted$/, /^in the clear$/]
const UNTRUSTED = /^unavailable: .*self.signed certificate.*sslrootcert=FILE/
const MISNAMED = /127\.0\.0\.1 is not in the cert.*a name that its certificate has/

test.for<[parameters: string, outcome: RegExp, who?: string]>([
  ['', CLEAR],
  ['sslmode=disable', CLEAR],
  ['ssl=false', CLEAR],
  ['ssl=true', UNTRUSTED],
  ['ssl=require', UNTRUSTED],
  ['ssl=no-verify', ENCRYPTED],
  ['sslmode=no-verify', ENCRYPTED, BY_ADDRESS],
  ...['prefer', 'require', 'verify-ca', 'verify-full', 'mistyped'].flatMap<[string, RegExp, string?]>(
    (mode) => [
      [`sslmode=${mode}`, UNTRUSTED],
      [`sslmode=${mode}&CA`, ENCRYPTED],
      [`sslmode=${mode}&CA`, MISNAMED, BY_ADDRESS],
    ],
  ),
  ['CA', ENCRYPTED],
  ['OTHER', UNTRUSTED],
  ['sslrootcert=system', UNTRUSTED],
  ['sslrootcert=/nowhere.crt', /sslrootcert \/nowhere.crt cannot be read \(ENOENT\).*Correct that path/],
  [`${LIBPQ}&sslmode=prefer`, ENCRYPTED],
  [`${LIBPQ}&sslmode=require`, ENCRYPTED],
  [`${LIBPQ}&sslmode=require&OTHER`, UNTRUSTED],
  [`${LIBPQ}&sslmode=require&sslrootcert=system`, UNTRUSTED],
  [`${LIBPQ}&sslmode=verify-ca`, /needs sslrootcert.*sslrootcert=FILE/],
  [`${LIBPQ}&sslmode=verify-ca&CA`, ENCRYPTED, BY_ADDRESS],
  [`${LIBPQ}&sslmode=verify-full&CA`, MISNAMED, BY_ADDRESS],
  ['', /Add sslmode=verify-full/, 'secure@localhost'],
  ['CA', /Add sslcert=FILE/, 'carded@localhost'],
  ['CA&CARD', ENCRYPTED, 'carded@localhost'],
  ['CA&MISMATCHED', /as sslkey its key/, 'carded@localhost'],
  ['', /wants a password/, 'me@work@localhost'],
  ['', CLEAR, 'me@work:right@localhost'],
])('?%s gives %s', async ([parameters, outcome, who]) => {
  const filled = parameters.replace(/[A-Z]{2,}/g, (name) => FILES[name]!)
  expect(await outcomeOf(urlOf(filled, who))).toMatch(outcome)
})

test.for<[mode: string, parameters: string, outcome: RegExp]>([
  ['allow', '', CLEAR],
  ['no-verify', '', ENCRYPTED],
  ['require', '', UNTRUSTED],
  ['verify_full', '', UNTRUSTED],
  ['verify-full', 'sslmode=disable', CLEAR],
])('PGSSLMODE=%s with ?%s gives %s', async ([mode, parameters, outcome]) => {
  vi.stubEnv('PGSSLMODE', mode)
  expect(await outcomeOf(urlOf(parameters))).toMatch(outcome)
})

test('a server without TLS is not used in the clear, even by sslmode=prefer', async (context) => {
  expect(await outcomeOf(`${emptyStore(context)}&sslmode=prefer`)).toMatch(
    /does not support SSL.*sslmode=disable/,
  )
})

test('PGPASSWORD serves where the URL has no password, and a wrong one is never shown', async () => {
  vi.stubEnv('PGPASSWORD', 'right')
  expect(await outcomeOf(urlOf('', 'me@work@localhost'))).toMatch(CLEAR)
  for (const url of [
    urlOf('', 'me@work:hunter2@localhost'),
    urlOf('user=me@work&password=a@hunter2', 'localhost'),
  ]) {
    const outcome = await outcomeOf(url)
    expect(outcome).toContain('Correct the password')
    expect(outcome).not.toContain('hunter2')
  }
})

test('new connections take up a renewed file, and are made while it is missing', async () => {
  const path = join(folder, 'renewed.crt')
  copyFileSync(own.certFile, path)
  const database = await open(urlOf(`sslrootcert=${path}`))
  await database.query('select')
  rmSync(path)
  // The pool has one connection, and opens the others from a callback of its own.
  const answers = await Promise.all([1, 2, 3].map(() => database.query(IS_ENCRYPTED)))
  expect(answers.flat(2)).toEqual([true, true, true])
  writeFileSync(path, other.cert)
  await expect(database.connect()).rejects.toMatchObject({ hint: expect.stringMatching(/self.signed/) })
})
