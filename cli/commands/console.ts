import { spawn } from 'node:child_process'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import type { Command } from 'commander'
import { type Home, writePrivateFile } from '../../config/home.ts'
import { action } from '../context.ts'
import { escaped, note } from '../print.ts'

function openerOf({ BROWSER, DISPLAY, WAYLAND_DISPLAY }: NodeJS.ProcessEnv): string | undefined {
  if (BROWSER) return BROWSER
  if (process.platform === 'darwin') return 'open'
  if (process.platform === 'win32') return 'explorer'
  return DISPLAY || WAYLAND_DISPLAY ? 'xdg-open' : undefined
}

/** By way of a private file, since every user of the machine can read a command's arguments. */
function open(home: Home, url: string): void {
  const opener = openerOf(process.env)
  if (opener === undefined || !existsSync(home.path)) return
  const path = join(home.path, 'console.html')
  writePrivateFile(
    path,
    `<!doctype html><title>anp-node</title><meta http-equiv="refresh" content="0; url=${escaped(url)}">\n`,
  )
  spawn(opener, [path], { detached: true, stdio: 'ignore' })
    .on('error', () => {})
    .unref()
}

export function addConsole(program: Command): void {
  program
    .command('console')
    .summary('see and govern the node in a browser')
    .description(
      'Opens the console in a browser, and prints its link, which signs in once. With --json it only prints that.',
    )
    .option('--no-open', 'only print the link')
    .action(
      action(async ({ client, home, json, print }, flags: { open: boolean }) => {
        const link = await client.console.link()
        print(link, ({ url }) => url)
        if (json) return
        const { port } = new URL(link.url)
        note(
          `The link works once, for five minutes. From another machine, first: ssh -L ${port}:127.0.0.1:${port} HOST`,
        )
        if (flags.open) open(home, link.url)
      }),
    )
}
