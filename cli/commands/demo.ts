import type { Command } from 'commander'
import { action } from '../context.ts'

export function addDemo(program: Command): void {
  program
    .command('demo [file]')
    .summary('watch two real nodes do a task and survive kill -9')
    .description(
      "Runs two real nodes in temporary homes, has one count the words of a text file (by default this package's README) for the other, kills it in mid-task, and verifies the receipt. It leaves nothing behind.",
    )
    .action(
      action(async (context, file: string | undefined) =>
        (await import('../demo/story.ts')).runDemo(context, file),
      ),
    )
}
