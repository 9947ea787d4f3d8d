import type { Command } from 'commander'
import { action } from '../context.ts'
import { toJsonText } from '../print.ts'

export function addEvents(program: Command): void {
  program
    .command('events')
    .description("print the node's events as they come, one JSON object a line")
    .option('--after <id>', 'go on after this event; 0 is the oldest that is kept (default: from now)')
    .action(
      action(async ({ client }, { after }: { after?: string }) => {
        for await (const event of client.events({ after })) process.stdout.write(`${toJsonText(event)}\n`)
      }),
    )
}
