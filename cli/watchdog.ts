import { setTimeout as sleep } from 'node:timers/promises'
import { type Connection, open } from '../client/http.ts'
import { CliError } from './errors.ts'

const PROBE_EVERY_MS = 2000
const PATIENCE_MS = 10_000

/**
 * Rejects once the node stops answering while its process lives on. Requests may rightly wait for hours,
 * so no timeout on them could tell a frozen node from a long task.
 */
export async function watchNode(current: () => Connection | undefined): Promise<never> {
  for (;;) {
    await sleep(PROBE_EVERY_MS, undefined, { ref: false })
    const connection = current()
    if (connection === undefined) continue
    const signal = AbortSignal.timeout(PATIENCE_MS)
    // A node that is plainly down is for the command itself to report, or to wait for.
    await open(connection, { method: 'GET', path: '/healthz', signal }).then(
      (response) => response.resume(),
      () => {},
    )
    if (!signal.aborted) continue
    throw new CliError(
      'node_unresponsive',
      `the node at ${connection.url} is running, but has not answered for ${PATIENCE_MS / 1000} s`,
      'Its process may be suspended or starved: its pid is in run.json. Killing it loses nothing that it acknowledged.',
    )
  }
}
