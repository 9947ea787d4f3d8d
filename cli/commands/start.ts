import type { Command } from 'commander'
import type { Home } from '../../config/home.ts'
import type { Settings } from '../../config/settings.ts'
import { action, type Context } from '../context.ts'
import { DETACHED, type Ready, type Report, rotatingLog, startDetached } from '../detach.ts'
import { toProblem } from '../errors.ts'
import { type NodeFlags, secretNotice, settingsOf, withNodeFlags } from '../node-flags.ts'
import { fields, note } from '../print.ts'

export function addStart(program: Command): void {
  withNodeFlags(program.command('start'))
    .summary('run the node, making it first if need be')
    .description(
      'Runs the node, making it first if need be. The flags of a first start are saved; later ones hold for that run. SIGTERM drains.',
    )
    .option('--detach', 'run in the background, logging to node.log in the home')
    .action(
      action(async (context, flags: NodeFlags & { detach?: boolean }) => {
        if (process.env[DETACHED] !== undefined && process.send !== undefined)
          return serveDetached(context, flags)
        if (flags.detach) return announce(context, await startDetached(context.home))
        await serve(context, flags, undefined, (ready) => announce(context, ready))
      }),
    )
}

function announce({ print, home }: Context, { unsaved = [], ...ready }: Ready): void {
  if (ready.secretPath !== undefined) note(secretNotice(ready.secretPath))
  print(ready, ({ did, url, handle, multiaddrs, apiUrl, pid }) =>
    fields({ did, url, handle, multiaddr: multiaddrs, apiUrl, pid }),
  )
  for (const trouble of ready.troubles) note(`Degraded: ${trouble}`)
  if (unsaved.length > 0)
    note(
      `Peers lose this way in at the next start, unless you set ${unsaved.join(' and ')} in ${home.settings}.`,
    )
}

/** Of the flags that peers come to rely on, those that a plain start would lack. */
async function findUnsaved(home: Home, flags: NodeFlags): Promise<string[]> {
  if ((flags.hub ?? flags.directory ?? flags.p2p ?? flags.handle ?? flags.a2a) === undefined) return []
  const { loadSettings } = await import('../../config/load.ts')
  let saved: Settings
  try {
    saved = loadSettings(home, {}, process.env)
  } catch {
    // A flag stood in for a value that is not valid, and a plain start will say that itself.
    return []
  }
  const ways = {
    'hub.allow': flags.hub !== undefined && saved.hub.allow.length === 0,
    'directory.allow': flags.directory !== undefined && saved.directory.allow.length === 0,
    'p2p.listen': flags.p2p !== undefined && saved.p2p.listen.length === 0,
    'bridges.a2a': flags.a2a === true && !saved.bridges.a2a,
    handle: flags.handle !== undefined && saved.handle === undefined,
  }
  return Object.entries(ways).flatMap(([name, isUnsaved]) => (isUnsaved ? [name] : []))
}

async function serveDetached(context: Context, flags: NodeFlags): Promise<void> {
  // The starter may have been interrupted, and the node does not depend on it.
  const report = (message: Report): Promise<unknown> =>
    new Promise((resolve) => process.send?.(message, resolve))
  try {
    await serve(context, flags, rotatingLog(context.home), (ready) => void report({ ready }))
  } catch (error) {
    await report({ error: toProblem(error) })
    process.exit(1)
  }
}

async function serve(
  { home }: Context,
  flags: NodeFlags,
  log: ((line: string) => void) | undefined,
  onReady: (ready: Ready) => void,
): Promise<void> {
  const [{ openHome }, { startNode }] = await Promise.all([
    import('../../node/open-home.ts'),
    import('../../node/create-node.ts'),
  ])
  const options = { home: home.path, settings: settingsOf(flags), log }
  const opened = await openHome(options)
  const node = await startNode(opened, options)
  for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP'] as const) process.on(signal, () => void node.close())
  // A second Ctrl-C ends it at once, which loses nothing that was acknowledged.
  process.once('SIGINT', () => process.once('SIGINT', () => process.exit(130)))
  process.stderr.on('error', () => {})
  const secretPath = opened.isNew ? opened.self.keyring.secretPath : undefined
  const { handle, troubles } = await node.api.node.status()
  onReady({
    did: node.did,
    url: node.url ?? null,
    apiUrl: node.apiUrl ?? '',
    handle,
    multiaddrs: node.multiaddrs,
    troubles,
    unsaved: await findUnsaved(home, flags),
    pid: process.pid,
    secretPath,
  })
  await node.closed
  // A look-up that the system has not answered would otherwise hold the process.
  process.exit(0)
}
