import { existsSync, readFileSync } from 'node:fs'
import type { Command } from 'commander'
import { type Client, clientOf } from '../client/client.ts'
import type { Connection } from '../client/http.ts'
import { type Home, locateHome } from '../config/home.ts'
import { readTextFile } from '../config/text-file.ts'
import { adviseFor } from './advice.ts'
import { CliError, reportError } from './errors.ts'
import { printJson } from './print.ts'
import { watchNode } from './watchdog.ts'

/** What every command is given. */
export interface Context {
  home: Home
  json: boolean
  client: Client
  /** Prints the value with --json, and otherwise the text. */
  print: <Value>(value: Value, text: (value: Value) => string) => void
}

export function isAlive(pid: number): boolean {
  try {
    process.kill(pid, 0)
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM'
  }
  // In a container with no init, a process that has ended stays on as a zombie.
  try {
    return !/^\d+ \(.*\) Z/.test(readFileSync(`/proc/${pid}/stat`, 'utf8'))
  } catch {
    return true
  }
}

/** What the node that runs on this home wrote of itself, if one runs. */
export function readRun(home: Home): { pid: number; apiUrl: string } | undefined {
  try {
    const run = JSON.parse(readFileSync(home.run, 'utf8')) as { pid: number; apiUrl: string }
    // After a kill the file stays, and the admin token must not go to whatever has the port now.
    return isAlive(run.pid) ? run : undefined
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EACCES') return undefined
    throw new CliError(
      'forbidden',
      `cannot read ${home.run}`,
      "Run as the node's user, or set ANP_API_URL and ANP_TOKEN.",
    )
  }
}

let isHomeTyped = false

const isApiOf = (home: Home, url: string): boolean =>
  url.replace('//localhost:', '//127.0.0.1:').replace(/\/$/, '') === readRun(home)?.apiUrl

/** Whether the home is known to be another node's. One that runs in another container, or as another user, is not. */
function isOtherNode(home: Home, url: string): boolean {
  if (!existsSync(home.run)) return existsSync(home.adminToken)
  try {
    return readRun(home) !== undefined && !isApiOf(home, url)
  } catch {
    return false
  }
}

export function locateApi(home: Home): string {
  const { ANP_API_URL, ANP_TOKEN } = process.env
  // Otherwise "stop --home b" would stop the node whose variables are still set.
  if (isHomeTyped && ANP_API_URL && ANP_TOKEN && isOtherNode(home, ANP_API_URL)) {
    throw new CliError(
      readRun(home) === undefined ? 'node_unreachable' : 'invalid_input',
      `--home names ${home.path}, whose node is not running at ANP_API_URL`,
      'Unset ANP_API_URL and ANP_TOKEN to use that home, or leave out --home to use that URL.',
    )
  }
  const url = ANP_API_URL || readRun(home)?.apiUrl
  if (url !== undefined) return url
  const hint = 'Start it with "anp-node start --detach", or choose another with --home.'
  throw new CliError('node_unreachable', `no node is running on the home ${home.path}`, hint)
}

export function connect(home: Home): Connection {
  const { ANP_API_URL, ANP_TOKEN } = process.env
  const url = locateApi(home)
  const token = ANP_TOKEN?.trim()
  if (token) return { url, token }
  if (ANP_API_URL && !isApiOf(home, ANP_API_URL)) {
    throw new CliError(
      'unauthorized',
      `ANP_API_URL is not the API of the home ${home.path}, so that home's token is not sent there`,
      'Set ANP_TOKEN too, or unset ANP_API_URL.',
    )
  }
  return { url, token: readTextFile(home.adminToken).trim() }
}

/** Makes a commander action of a function that takes the context first, then arguments, then flags. */
export function action<Rest extends unknown[]>(
  run: (context: Context, ...rest: Rest) => Promise<void>,
): (...all: unknown[]) => Promise<void> {
  return (...all) => {
    const { home: given, json = false } = (all.pop() as Command).optsWithGlobals<{
      home?: string
      json?: boolean
    }>()
    const home = locateHome(given, process.env)
    adviseFor(given)
    isHomeTyped = given !== undefined
    let connection: Connection | undefined
    const context: Context = {
      home,
      json,
      client: clientOf(() => (connection = connect(home))),
      print: (value, text) => (json ? printJson(value) : void process.stdout.write(`${text(value)}\n`)),
    }
    // Commands pass their flags on to the node, which knows neither of these.
    const { home: _home, json: _json, ...flags } = all.pop() as Record<string, unknown>
    watchNode(() => connection).catch((error: unknown) => {
      reportError(error, json)
      // The request that it is stuck in would hold the process.
      process.stdout.write('', () => process.exit(1))
    })
    return run(context, ...([...all, flags] as Rest))
  }
}
