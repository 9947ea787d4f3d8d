import { type ChildProcess, spawn } from 'node:child_process'
import { hash, randomInt } from 'node:crypto'
import { once } from 'node:events'
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { onTestFinished } from 'vitest'
import { isAlive } from '../../cli/context.ts'
import { type Client, createClient } from '../../client/index.ts'
import type { Store } from '../../node/core/store/store.ts'

export const ROOT = fileURLToPath(new URL('../..', import.meta.url))
export const MAIN = join(ROOT, 'dist/cli/main.js')
export const ON_POSTGRES = process.env.TEST_STORE !== undefined

export interface Result {
  status: number | null
  stdout: string
  stderr: string
  /** Standard output, parsed. */
  readonly json: any
}

export interface RunOptions {
  env?: NodeJS.ProcessEnv
  stdin?: string | Uint8Array
}

export async function finished(child: ChildProcess, stdin?: string | Uint8Array): Promise<Result> {
  const text = { stdout: '', stderr: '' }
  for (const name of ['stdout', 'stderr'] as const) {
    child[name]?.setEncoding('utf8').on('data', (chunk) => (text[name] += chunk))
  }
  child.stdin?.on('error', () => {}).end(stdin)
  const [status] = await once(child, 'close')
  return {
    status,
    ...text,
    get json() {
      return JSON.parse(text.stdout)
    },
  }
}

/** Polls until `probe` gives something truthy. The limit only ends a test that would hang. */
export async function until<T>(probe: () => T | Promise<T>, what = 'a condition', limitMs = 45_000) {
  for (const end = performance.now() + limitMs; performance.now() < end; await sleep(25)) {
    const value = await probe()
    if (value) return value as NonNullable<T>
  }
  throw new Error(`gave up waiting for ${what}`)
}

/** A temporary folder in which the built CLI runs, apart from the user's own homes and settings. */
export class Sandbox {
  readonly folder = mkdtempSync(join(tmpdir(), 'anp-test-'))
  readonly env: NodeJS.ProcessEnv = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('ANP_'))),
    // Reading them takes Node longer than most commands do, and nothing here leaves the machine.
    NODE_EXTRA_CA_CERTS: undefined,
    HOME: join(this.folder, 'user'),
    XDG_CONFIG_HOME: join(this.folder, 'user/config'),
    XDG_DATA_HOME: join(this.folder, 'user/data'),
  }
  readonly #children = new Set<ChildProcess>()
  readonly #node: [string, ...string[]]

  /** `node` is the command that runs Node, where that is to be somewhere else than here. */
  constructor(node: [string, ...string[]] = [process.execPath]) {
    this.#node = node
  }

  /** In a run on PostgreSQL, the URL of a home's store. */
  storeOf(home = '') {
    return ON_POSTGRES
      ? `${process.env.TEST_STORE}?schema=s${hash('md5', resolve(this.folder, home))}`
      : undefined
  }

  /** Opens the store of a node that is not running. */
  async withStore<T>(home: string, use: (store: Store) => Promise<T>) {
    const url = this.storeOf(home)
    const store = await (url === undefined
      ? (await import('../../node/core/store/level.ts')).openLevelStore(join(home, 'store'))
      : (await import('../../node/core/store/postgres/store.ts')).openPostgresStore(url))
    return use(store).finally(() => store.close())
  }

  spawn(args: string[], { env }: RunOptions = {}) {
    const [command, ...first] = this.#node
    const home = args.includes('--home') ? args[args.indexOf('--home') + 1] : env?.ANP_NODE_HOME
    const child = spawn(command, [...first, MAIN, ...args], {
      cwd: this.folder,
      env: { ...this.env, ANP_NODE_STORE_URL: this.storeOf(home), ...env },
    })
    this.#children.add(child)
    return child
  }

  run(args: string[], options: RunOptions = {}) {
    return finished(this.spawn(args, options), options.stdin)
  }

  /** Writes a file in the folder, and gives its path. */
  write(name: string, content: string | Uint8Array) {
    const path = join(this.folder, name)
    writeFileSync(path, content)
    return path
  }

  /** The text of a file in the folder, or nothing while it is not there. */
  read(name: string) {
    const path = join(this.folder, name)
    return existsSync(path) ? readFileSync(path, 'utf8') : ''
  }

  /** Starts a detached node on free ports, in the home `name`. */
  async start(name: string, flags: string[] = [], env: NodeJS.ProcessEnv = {}) {
    const daemon = new Daemon(this, name, flags, env)
    await daemon.start()
    return daemon
  }

  /** Starts several at once. If one fails, the others have still come far enough for `clear` to end them. */
  async startAll<const Names extends string[]>(names: Names, env: NodeJS.ProcessEnv = {}) {
    const starts = names.map((name) => this.start(name, [], env))
    await Promise.allSettled(starts)
    return (await Promise.all(starts)) as { [At in keyof Names]: Daemon }
  }

  /** Kills the processes that were started here, and removes the folder. */
  async clear() {
    for (const child of this.#children) child.kill('SIGKILL')
    for (const name of readdirSync(this.folder)) {
      const run = join(this.folder, name, 'run.json')
      if (existsSync(run)) await kill(JSON.parse(readFileSync(run, 'utf8')).pid, this.folder)
    }
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 })
  }
}

// A killed node leaves its run.json behind, and its pid may since have passed to another process.
function isNodeOfOurs(pid: number, folder: string) {
  try {
    return existsSync('/proc/self') ? readFileSync(`/proc/${pid}/environ`, 'utf8').includes(folder) : true
  } catch {
    return false
  }
}

async function kill(pid: number, folder: string, signal: NodeJS.Signals = 'SIGKILL') {
  if (!isAlive(pid) || !isNodeOfOurs(pid, folder)) return
  process.kill(pid, signal)
  await until(() => !isAlive(pid), `process ${pid} to end`)
}

export class Daemon {
  did = ''
  url = ''
  apiUrl = ''
  pid = 0
  token = ''
  client!: Client
  readonly home: string
  readonly #sandbox: Sandbox
  readonly #flags: string[]
  readonly #env: NodeJS.ProcessEnv
  #port: number | undefined

  constructor(sandbox: Sandbox, name: string, flags: string[], env: NodeJS.ProcessEnv) {
    this.home = join(sandbox.folder, name)
    this.#sandbox = sandbox
    this.#flags = flags
    this.#env = env
  }

  /** Also starts it again, on the same public port. `flags` replace those that it was first given. */
  async start(flags?: string[]) {
    flags ??= ['--port', String((this.#port ??= await freePort())), ...this.#flags]
    const result = await this.run(['start', '--detach', '--json', '--api-port', '0', ...flags])
    if (result.status !== 0) throw new Error(`the node did not start: ${result.stdout}${result.stderr}`)
    const { did, url, apiUrl, pid } = result.json
    Object.assign(this, { did, url, apiUrl, pid })
    this.token = readFileSync(join(this.home, 'admin.token'), 'utf8').trim()
    this.client = createClient({ url: apiUrl, token: this.token })
  }

  /** Runs the CLI on this node's home. */
  run(args: string[], options: RunOptions = {}) {
    return this.#sandbox.run([...args, '--home', this.home], {
      ...options,
      env: { ...this.#env, ...options.env },
    })
  }

  /** The result of a command that must succeed. */
  async must(...args: string[]) {
    const result = await this.run([...args, '--json'])
    if (result.status !== 0) throw new Error(`${args.join(' ')} failed: ${result.stdout}${result.stderr}`)
    return result.json
  }

  /** Signals the node and waits for it to end. */
  async kill(signal: NodeJS.Signals = 'SIGKILL') {
    await kill(this.pid, this.#sandbox.folder, signal)
  }

  get store() {
    return this.#sandbox.storeOf(this.home)
  }

  get log() {
    return readFileSync(join(this.home, 'node.log'), 'utf8')
  }
}

/** A sandbox that is cleared when the current test ends. */
export function createSandbox(node?: [string, ...string[]]) {
  const sandbox = new Sandbox(node)
  onTestFinished(() => sandbox.clear())
  return sandbox
}

/** Binds a test's own server to a free port, or to one that it had before. */
export async function listenOnLoopback(server: Server, port = 0) {
  const sockets = new Set<Socket>()
  server.on('connection', (socket) => sockets.add(socket))
  await once(server.listen(port, '127.0.0.1'), 'listening')
  return {
    port: (server.address() as AddressInfo).port,
    close: async () => {
      for (const socket of sockets) socket.destroy()
      await new Promise((resolve) => server.close(resolve))
    },
  }
}

const PORTS_EACH = 1000
const FIRST_PORT = 12_000 + (Number(process.env.VITEST_POOL_ID ?? 0) % 20) * PORTS_EACH
// Two runs on one machine should not walk their ports in step.
let portsTaken = randomInt(PORTS_EACH)

/**
 * A port that stays free while its node is down or has yet to start. Each worker has its own range, below those
 * that the system hands out, so a test that runs beside this one cannot be given it meanwhile.
 */
export async function freePort(): Promise<number> {
  for (let left = PORTS_EACH; left > 0; left--) {
    const port = FIRST_PORT + (portsTaken++ % PORTS_EACH)
    const server = await listenOnLoopback(createServer(), port).catch(() => undefined)
    await server?.close()
    if (server !== undefined) return port
  }
  throw new Error(`no port is free from ${FIRST_PORT} on`)
}
