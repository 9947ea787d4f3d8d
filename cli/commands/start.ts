import type { Command } from 'commander'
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

function announce({ print }: Context, ready: Ready): void {
  if (ready.secretPath !== undefined) note(secretNotice(ready.secretPath))
  print(ready, ({ did, url, multiaddrs, apiUrl, pid }) =>
    fields({ did, url, multiaddr: multiaddrs, apiUrl, pid }),
  )
  for (const trouble of ready.troubles) note(`Degraded: ${trouble}`)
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
  const opened = await openHome({ home: home.path, settings: settingsOf(flags) })
  const node = await startNode(opened, { log })
  for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP'] as const) process.on(signal, () => void node.close())
  // A second Ctrl-C ends it at once, which loses nothing that was acknowledged.
  process.once('SIGINT', () => process.once('SIGINT', () => process.exit(130)))
  process.stderr.on('error', () => {})
  const secretPath = opened.isNew ? opened.self.keyring.secretPath : undefined
  onReady({
    did: node.did,
    url: node.url ?? null,
    apiUrl: node.apiUrl ?? '',
    multiaddrs: node.multiaddrs,
    troubles: (await node.api.node.status()).troubles,
    pid: process.pid,
    secretPath,
  })
  await node.closed
  // A look-up that the system has not answered would otherwise hold the process.
  process.exit(0)
}
