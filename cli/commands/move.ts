import { type Command, Option } from 'commander'
import { action } from '../context.ts'
import { change, type RootFlags, withRootFlags } from '../root-flags.ts'

type MoveFlags = RootFlags & { url?: string; via?: string; check: boolean }

export function addMove(program: Command): void {
  withRootFlags(
    program
      .command('move')
      .summary('move the node to another URL or to a hub, taking its peers along')
      .description(
        'Gives the node the DID of a new URL, which must lead to it already, or of a place at a hub, which must admit it. The root signs the move, known peers are told, and their rules and tasks follow. It cannot be undone.',
      )
      .option('--url <url>', 'the new URL')
      .addOption(
        new Option('--via <hub>', 'the URL of a hub, or the link of its invitation').conflicts('url'),
      )
      .option('--no-check', 'do not first make sure that the URL leads here, or that the hub admits the node')
      .hook('preAction', (command) => {
        const { url, via } = command.opts<MoveFlags>()
        if ((url ?? via) === undefined) command.error("error: give '--url <url>' or '--via <hub>'")
      }),
  ).action(
    action((context, { url, via, check, ...root }: MoveFlags) =>
      change(context, root, () => context.client.node.move({ url, via, check })),
    ),
  )
}
