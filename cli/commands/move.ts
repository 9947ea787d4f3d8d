import type { Command } from 'commander'
import { action } from '../context.ts'
import { change, type RootFlags, withRootFlags } from '../root-flags.ts'

export function addMove(program: Command): void {
  withRootFlags(
    program
      .command('move')
      .summary('move the node to another URL, taking its peers along')
      .description(
        'Gives the node the DID of a new URL, which must lead to it already. The root signs the move, known peers are told, and their rules and tasks follow. It cannot be undone.',
      )
      .requiredOption('--url <url>', 'the new URL')
      .option('--no-check', 'do not first make sure that the URL leads here'),
  ).action(
    action((context, { url, check, ...root }: RootFlags & { url: string; check: boolean }) =>
      change(context, root, () => context.client.node.move({ url, check })),
    ),
  )
}
