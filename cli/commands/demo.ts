import type { Command } from 'commander'
import { action } from '../context.ts'

export function addDemo(program: Command): void {
  program
    .command('demo [file]')
    .summary('watch real nodes find a worker, do a task and survive kill -9')
    .description(
      "Runs three real nodes in temporary homes. One finds another through the third, a directory, and hires it to count the words of a text file (by default this package's README). The demo kills the worker in mid-task, and verifies the receipt. It leaves nothing behind.",
    )
    .action(
      action(async (context, file: string | undefined) =>
        (await import('../demo/story.ts')).runDemo(context, file),
      ),
    )
}
