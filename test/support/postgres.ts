import { type ChildProcess, execFileSync, spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs'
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

/** A server of a test's own, with PostgreSQL's default settings. */
export class Postgres {
  readonly folder = mkdtempSync(join(tmpdir(), 'anp-postgres-'))
  readonly url: string
  log = ''
  readonly #flags: string[]
  #server: ChildProcess | undefined

  constructor(port: number, settings: string[] = []) {
    this.url = `postgres://anp@127.0.0.1:${port}/postgres`
    this.#flags = [`port=${port}`, 'listen_addresses=127.0.0.1', 'unix_socket_directories=', ...settings]
    if (user.uid) chownSync(this.folder, NOBODY, NOBODY)
    const flags = ['--username=anp', '--auth=trust', '--encoding=UTF8', '--no-locale', '--no-sync']
    execFileSync(join(POSTGRES_BIN as string, 'initdb'), [...flags, this.folder], { ...user, cwd: this.folder })
  }

  get pid() {
    return this.#server?.pid as number
  }

  async start() {
    const flags = ['-D', this.folder, ...this.#flags.flatMap((one) => ['-c', one])]
    const server = spawn(join(POSTGRES_BIN as string, 'postgres'), flags, { ...user, cwd: this.folder })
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
export const newStore = (server: string) => `${server}?schema=s${randomBytes(6).toString('hex')}`

/** Runs a statement, in the schema of a store if the URL names one. */
export async function query(url: string, text: string, values?: unknown[]) {
  const schema = new URL(url).searchParams.get('schema') ?? 'anp_node'
  const client = new pg.Client({ connectionString: url, options: `-c search_path=${schema}` })
  client.on('error', () => {})
  await client.connect()
  try {
    return (await client.query(text, values)).rows
  } finally {
    await client.end()
  }
}
