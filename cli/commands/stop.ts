import { setTimeout as sleep } from 'node:timers/promises'
import type { Command } from 'commander'
import { action, isAlive, readRun } from '../context.ts'
import { note } from '../print.ts'

const POLL_MS = 25
const NOTE_AFTER_POLLS = 80

export function addStop(program: Command): void {
  program
    .command('stop')
    .summary('drain and stop the node')
    .description(
      'Stops the node once its running handlers have finished, or shutdown.drain has passed. Stored tasks go on at the next start.',
    )
    .action(
      action(async ({ client, home, print }) => {
        const local = readRun(home)
        if (local === undefined && !process.env.ANP_API_URL) {
          return print({ stopped: false }, () => `no node was running on the home ${home.path}`)
        }
        const { pid } = await client.node.stop()
        // A program that embeds the node lives on after it, and a node elsewhere has no pid here.
        const isRunning = async (): Promise<boolean> =>
          local?.pid === pid
            ? readRun(home) !== undefined
            : client.node.status().then(
                () => true,
                () => false,
              )
        for (let polls = 1; await isRunning(); polls++) {
          if (polls === NOTE_AFTER_POLLS) note('waiting for running handlers to finish')
          await sleep(POLL_MS)
        }
        for (let polls = 0; polls < NOTE_AFTER_POLLS && local?.pid === pid && isAlive(pid); polls++)
          await sleep(POLL_MS)
        print({ stopped: true }, () => 'stopped')
      }),
    )
}
