import { Argument, type Command } from 'commander'
import type { InputOf, OutputOf } from '../../client/calls.ts'
import { duration, type PageFlags, readPages, withPageFlags } from '../arguments.ts'
import { action } from '../context.ts'
import { actions, readTerms, type TermFlags } from '../grant-text.ts'
import { printable, table } from '../print.ts'

function effectOf({ what, space, actions: can, for: span }: OutputOf<'allow.add'>): string {
  if (what === 'grants') return 'may give this node grants, and hand it spaces'
  if (what === 'messages') return 'may send this node messages'
  return space === undefined
    ? 'may ask, and the operator answers'
    : `is granted ${can?.join(',')} on ${space} for up to ${span}, on asking`
}

const ruleText = (one: OutputOf<'allow.add'>): string => printable(`${one.rule} ${effectOf(one)}`)

export function addAllow(program: Command): void {
  const allow = program
    .command('allow')
    .description('say who, besides the saved peers, may bring grants, requests and messages')
  allow
    .command('grants <who>')
    .description('take grants and handoffs from a peer, a domain:, a credential: or anyone')
    .action(
      action(async ({ client, print }, who: string) =>
        print(await client.allow.add({ what: 'grants', who }), ruleText),
      ),
    )
  allow
    .command('requests <who>')
    .description('take requests for memory; with --space, grant them at once')
    .option('--space <name>', 'the space that is granted at once, or projects/* for all under it')
    .option('--can <actions>', 'the most that is granted so (default: read)', actions)
    .option('--for <duration>', 'the longest that it is granted for (default: 7d)', duration)
    .addHelpText(
      'after',
      '\nExample:\n  anp-node allow requests credential:Partner@ISSUER --space catalogue --for 1d',
    )
    .action(
      action(
        async (
          { client, print },
          who: string,
          flags: Pick<TermFlags, 'can' | 'for'> & { space?: string },
        ) => {
          print(await client.allow.add({ ...(await readTerms(flags)), what: 'requests', who }), ruleText)
        },
      ),
    )
  allow
    .command('messages <who>')
    .description('take messages, and the files in them, from a peer, a domain:, a credential: or anyone')
    .action(
      action(async ({ client, print }, who: string) =>
        print(await client.allow.add({ what: 'messages', who }), ruleText),
      ),
    )
  withPageFlags(allow.command('list').description('list these rules')).action(
    action(async ({ client, print }, flags: PageFlags) => {
      print(await readPages(flags, client.allow.list), (page) =>
        table(
          page,
          'Only saved peers may bring grants, requests and messages.',
          ['WHAT', 'WHO', 'EFFECT'],
          (one) => [one.what, one.rule, effectOf(one)],
        ),
      )
    }),
  )
  allow
    .command('remove')
    .addArgument(new Argument('<what>').choices(['grants', 'requests', 'messages']))
    .argument('<who>')
    .description('remove a rule; what it has granted stays until it is revoked')
    .option('--space <name>', 'only the rule for this')
    .action(
      action(
        async (
          { client, print },
          what: InputOf<'allow.add'>['what'],
          who: string,
          flags: { space?: string },
        ) => {
          print(await client.allow.remove({ ...flags, what, who }), ({ items }) =>
            items.map((one) => `removed: ${ruleText(one)}`).join('\n'),
          )
        },
      ),
    )
}
