import { execFileSync, spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { delimiter, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import pg from 'pg'

const DEBIAN = '/usr/lib/postgresql'
const NOBODY = 65_534

/** The folder of the server's programs, where this machine has them. */
export const POSTGRES_BIN = [
  ...(process.env.PATH ?? '').split(delimiter),
  ...(existsSync(DEBIAN) ? readdirSync(DEBIAN).map((version) => join(DEBIAN, version, 'bin')) : []),
].find((folder) => existsSync(join(folder, 'initdb')))

// The server refuses to run as root.
const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : {}

export async function anyPort() {
  const probe = createServer()
  await once(probe.listen(0, '127.0.0.1'), 'listening')
  const { port } = probe.address()
  await once(probe.close(), 'close')
  return port
}

/** A server of a test's own, with PostgreSQL's default settings. */
export class Postgres {
  log = ''
  #flags
  #server

  /** It lies in a new folder under `parent`. */
  constructor(port, settings = [], parent = tmpdir()) {
    this.folder = mkdtempSync(join(parent, 'anp-postgres-'))
    this.url = `postgres://anp@127.0.0.1:${port}/postgres`
    this.#flags = [`port=${port}`, 'listen_addresses=127.0.0.1', 'unix_socket_directories=', ...settings]
    if (user.uid) chownSync(this.folder, NOBODY, NOBODY)
    const flags = ['--username=anp', '--auth=trust', '--encoding=UTF8', '--no-locale', '--no-sync']
    execFileSync(join(POSTGRES_BIN, 'initdb'), [...flags, this.folder], { ...user, cwd: this.folder })
  }

  /** Puts a file among the server's own, such as its key or its pg_hba.conf. */
  write(name, text) {
    writeFileSync(join(this.folder, name), text, { mode: 0o600 })
    if (user.uid) chownSync(join(this.folder, name), NOBODY, NOBODY)
  }

  get pid() {
    return this.#server?.pid
  }

  async start() {
    const flags = ['-D', this.folder, ...this.#flags.flatMap((one) => ['-c', one])]
    const server = spawn(join(POSTGRES_BIN, 'postgres'), flags, { ...user, cwd: this.folder })
    server.stderr.on('data', (chunk) => (this.log += chunk))
    this.#server = server
    while (!(await query(this.url, 'select 1').catch(() => undefined))) {
      if (server.exitCode !== null) throw new Error(`PostgreSQL did not start: ${this.log}`)
      await sleep(50)
    }
    return this
  }

  /** As in a crash: with no checkpoint, so that the next start replays its log. */
  async stop() {
    if (this.#server?.kill('SIGQUIT')) await once(this.#server, 'exit')
  }

  async remove() {
    await this.stop()
    rmSync(this.folder, { recursive: true, force: true })
  }
}

/** The URL of an empty store on a server. */
export const newStore = (server) => `${server}?schema=s${randomBytes(6).toString('hex')}`

/** Runs a statement, in the schema of a store if the URL names one. */
export async function query(url, text, values = []) {
  const schema = new URL(url).searchParams.get('schema') ?? 'anp_node'
  const client = new pg.Client({ connectionString: url, options: `-c search_path=${schema}` })
  client.on('error', () => {})
  await client.connect()
  try {
    return (await client.query(text, values.length > 0 ? values : undefined)).rows
  } finally {
    await client.end()
  }
}
