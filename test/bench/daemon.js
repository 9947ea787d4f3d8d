import { execFile } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { createClient } from 'anp-node/client'

export const MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url))

/** A node as a user runs it: by the command, with the default settings. */
export async function startDaemon(home) {
  // A process that is being profiled has its daemon profiled beside it.
  const flags = process.execArgv.map((flag) => flag.replace('--cpu-prof-name=', '$&daemon-'))
  // Node reads every certificate that the second names before it does anything, also for "node -e 0".
  const env = {
    ...process.env,
    XDG_CONFIG_HOME: `${home}-config`,
    NODE_EXTRA_CA_CERTS: undefined,
    ANP_NODE_HOME: home,
  }
  const run = async (...args) =>
    JSON.parse(
      (
        await promisify(execFile)(
          process.execPath,
          [...(args[0] === 'start' ? flags : []), MAIN, ...args, '--json'],
          { env },
        )
      ).stdout,
    )
  const { pid, did, url, apiUrl } = await run('start', '--detach', '--port', '0', '--api-port', '0')
  return {
    did,
    url,
    env,
    run,
    client: createClient({ url: apiUrl, token: readFileSync(join(home, 'admin.token'), 'utf8').trim() }),
    /** A line of its status in /proc, such as VmRSS. */
    megabytes: (name) =>
      Math.round(
        (new RegExp(`${name}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1] * 1024) / 1e6,
      ),
    stop: () => run('stop'),
  }
}
