import type { Command } from 'commander'
import { duration, type PageFlags, readPages, wholeNumber, withPageFlags } from '../arguments.ts'
import { action } from '../context.ts'
import { CliError, UsageError } from '../errors.ts'
import { printable, table } from '../print.ts'
import { type SpaceFlag, withSpace } from '../record-flags.ts'
import { printDecision } from '../record-text.ts'
import { handoffText, PROGRESS_WAIT, showProgress } from '../space-text.ts'

const OPEN = ['offered', 'copying', 'fenced']

export function addStatePeers(state: Command): void {
  withPageFlags(state.command('sent'))
    .argument('[number]', 'show the outcome of this one, and exit 1 unless it has committed', wholeNumber)
    .description("list what this node has proposed to others' spaces, and what became of it")
    .option('--wait <duration>', 'with a number: wait this long for its outcome', duration)
    .action(
      action(
        async (context, number: number | undefined, { wait, ...flags }: PageFlags & { wait?: string }) => {
          const { client, print } = context
          if (number !== undefined)
            return printDecision(context, await client.state.outcome({ number, wait }))
          if (wait !== undefined)
            throw new UsageError('--wait needs a number', 'Write: anp-node state sent NUMBER --wait 30s')
          print(await readPages(flags, client.state.sent), (page) =>
            table(
              page,
              'Nothing has been sent.',
              ['NUMBER', 'AT', 'OUTCOME', 'CHANGE', 'SPACE', 'TO'],
              (one) => [
                one.sent,
                one.at,
                one.code === undefined ? one.disposition : `${one.disposition} (${one.code})`,
                one.changes[0] + (one.changes.length > 1 ? `, and ${one.changes.length - 1} more` : ''),
                one.space,
                one.to,
              ],
            ),
          )
        },
      ),
    )
  state
    .command('resend')
    .argument('<number>', 'as "state sent" lists it', wholeNumber)
    .description('propose anew what a peer deferred or rejected')
    .option('--to <peer>', "the space's new writer, after a handoff")
    .action(
      action(async (context, number: number, flags: { to?: string }) =>
        printDecision(context, await context.client.state.resend({ ...flags, number })),
      ),
    )
  state
    .command('drop')
    .argument('<number>', 'as "state sent" lists it', wholeNumber)
    .description("erase this node's copy of a proposal that a peer has decided, with its file")
    .action(
      action(async ({ client, print }, number: number) =>
        print(await client.state.drop({ number }), () => `dropped proposal ${number}`),
      ),
    )
  withSpace(state.command('handoff [peer]'))
    .summary("make a peer a space's writer, in place of this node")
    .description(
      "Makes a peer a space's writer. This node writes on until the peer has a verified copy, and is then fenced for good; every grant on the space ends. It survives a restart of either node, and running it again waits for the same handoff.",
    )
    .option('--leave-behind', 'go on though withheld records or reviews stay here')
    .option('--cancel', 'call it off: here until the fence, and on the peer until that has taken over')
    .option('--detach', 'return once it is stored; "anp-node space show" says how far it is')
    .action(
      action(
        async (
          context,
          peer: string | undefined,
          {
            cancel,
            detach,
            ...flags
          }: SpaceFlag & { leaveBehind?: boolean; cancel?: boolean; detach?: boolean },
        ) => {
          const { client, print } = context
          if (cancel)
            return print(await client.state.cancelHandoff({ space: flags.space }), ({ name, role }) =>
              printable(
                role === 'incoming'
                  ? `this node declines the space ${name}, which goes back once its source has heard that`
                  : `the handoff of the space ${name} is called off`,
              ),
            )
          if (peer === undefined)
            throw new UsageError('a peer is needed', 'Write: anp-node state handoff PEER --space SPACE')
          const first = await client.state.handoff({
            ...flags,
            peer,
            wait: detach ? undefined : PROGRESS_WAIT,
          })
          const view = detach
            ? first
            : await showProgress(context, first, ({ handoff }) => !OPEN.includes(handoff?.state ?? ''))
          const { name, handoff } = view
          const text =
            handoff === undefined
              ? `the space ${name} is written by ${view.writer}`
              : `the space ${name} is ${handoffText(handoff)}`
          if (detach || view.role !== 'writer')
            return print(view, () =>
              printable(
                text +
                  (handoff?.space && handoff.space !== name ? `, where its name is ${handoff.space}` : ''),
              ),
            )
          const { did } = await client.node.status()
          const cure =
            handoff?.error?.code === 'forbidden'
              ? ` The peer's operator can run: anp-node allow grants ${did}`
              : ''
          throw new CliError(handoff?.error?.code ?? 'canceled', text, `This node still writes it.${cure}`)
        },
      ),
    )
}
