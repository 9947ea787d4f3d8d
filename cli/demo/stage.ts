import { type ChildProcess, execFile, spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { type Client, createClient } from '../../client/client.ts'
import { locateHome } from '../../config/home.ts'
import type { Ready } from '../detach.ts'
import { CliError, type Problem } from '../errors.ts'

const MAIN = fileURLToPath(new URL('../main.js', import.meta.url))

export interface Daemon extends Ready {
  client: Client
  kill(): Promise<void>
}

/** A temporary folder and the daemons in it. Nothing of the user's own node or settings is touched. */
export class Stage {
  readonly folder = mkdtempSync(join(tmpdir(), 'anp-node-demo-'))
  readonly #children = new Set<ChildProcess>()
  readonly #env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('ANP_'))),
    ANP_NODE_PASSPHRASE: randomUUID(),
    // So that the audience need not wait the usual minute for a revocation.
    ANP_NODE_TRUST_STATUS_MAX_AGE: '2s',
  }

  /** Starts the node of this name, or starts it again. */
  async start(name: string, ...more: string[]): Promise<Daemon> {
    const home = locateHome(join(this.folder, name), {})
    const flags = ['--json', '--home', home.path, '--name', name, '--port', '0', '--api-port', '0']
    const child = spawn(process.execPath, [MAIN, 'start', ...flags, ...more], {
      env: this.#env,
      stdio: ['ignore', 'pipe', 'ignore'],
    })
    this.#children.add(child)
    let text = ''
    for await (const chunk of child.stdout.setEncoding('utf8').iterator({ destroyOnReturn: false })) {
      text += chunk as string
      if (text.endsWith('\n}\n')) break
    }
    const ready = JSON.parse(text || '{"error": {"code": "internal", "message": "a node ended at once"}}') as
      | Ready
      | { error: Problem }
    if ('error' in ready) throw new CliError(ready.error.code, ready.error.message, ready.error.hint)
    const client = createClient({ url: ready.apiUrl, token: readFileSync(home.adminToken, 'utf8').trim() })
    return { ...ready, client, kill: () => kill(child) }
  }

  /** Runs a command that needs no node, and gives its JSON. */
  run<Result>(...words: string[]): Promise<Result> {
    return new Promise((resolve) => {
      const options = { env: this.#env, cwd: this.folder }
      execFile(process.execPath, [MAIN, ...words, '--json'], options, (_failed, stdout) =>
        resolve(JSON.parse(stdout) as Result),
      )
    })
  }

  async clear(): Promise<void> {
    await Promise.all([...this.#children].map(kill))
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 3 })
  }
}

async function kill(child: ChildProcess): Promise<void> {
  if (child.exitCode !== null || child.signalCode !== null) return
  child.kill('SIGKILL')
  await once(child, 'exit')
}

export interface Scene {
  stage: Stage
  step: (title: string, ...details: string[]) => void
}

export function expectThat(holds: boolean, what: string): asserts holds {
  if (!holds)
    throw new CliError(
      'demo_failed',
      `the demo expected that ${what}`,
      'This is a bug in anp-node. Please report it.',
    )
}
