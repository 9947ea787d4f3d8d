import { type Command, Option } from 'commander'
import type { InputOf, OutputOf } from '../../client/calls.ts'
import { type PageFlags, readPages, withPageFlags } from '../arguments.ts'
import { action } from '../context.ts'
import { printable, table } from '../print.ts'

type Budget = OutputOf<'budgets.set'>
type Flags = Omit<InputOf<'budgets.remove'>, 'peer'>

const per = (text: string): Option => new Option('--per <period>', text).choices(['day', 'week', 'month'])

function whose({ peer, name, each }: Budget): string {
  return peer === 'anyone' ? (each ? 'each peer' : 'all peers together') : (name ?? peer)
}

const describe = (budget: Budget): string =>
  printable(`${budget.amount} a ${budget.per} for ${whose(budget)}`)

export function addBudget(program: Command): void {
  const budget = program.command('budget').description('limit what delegated tasks may cost')
  budget
    .command('set <peer> <amount...>')
    .usage('[options] <peer> <amount>')
    .summary('set a budget for a peer, or for anyone')
    .description(
      'Sets a budget for a peer, or for "anyone", in place of one of the same period and currency. A task must fit every budget that covers its worker, and then needs no --max-price. What was spent earlier in the period counts.',
    )
    .addOption(per('by the calendar, in UTC (default: month)'))
    .option('--each', 'with anyone: the amount is for each peer, and not for all together')
    .addHelpText(
      'after',
      '\nExamples:\n  anp-node budget set studio "5 USD" --per day\n  anp-node budget set anyone "200 USD" --per month',
    )
    .action(
      action(async ({ client, print }, peer: string, amount: string[], { per, each }: Flags) =>
        print(await client.budgets.set({ peer, amount: amount.join(' '), per, each }), (set) =>
          set.left === undefined ? describe(set) : `${describe(set)}; ${set.left} is left`,
        ),
      ),
    )
  withPageFlags(
    budget
      .command('show [peer]')
      .alias('list')
      .description('show what is spent, reserved and left of each budget'),
  ).action(
    action(async ({ client, print }, peer: string | undefined, flags: PageFlags) => {
      const headings = ['FOR', 'BUDGET', 'PER', 'SPENT', 'RESERVED', 'LEFT', 'RENEWS']
      print(await readPages(flags, (paging) => client.budgets.list({ ...paging, peer })), (page) =>
        table(page, 'There is no budget, so a priced task needs --max-price.', headings, (one) => [
          whose(one),
          one.amount,
          one.per,
          one.spent ?? '-',
          one.reserved ?? '-',
          one.left ?? '-',
          one.renewsAt.slice(0, 'YYYY-MM-DD'.length),
        ]),
      )
    }),
  )
  budget
    .command('remove <peer>')
    .description('remove the budgets of a peer, or those for "anyone"')
    .addOption(per('only those of this period'))
    .option('--currency <code>', 'only those in this currency')
    .option('--each', 'only those that are for each peer')
    .action(
      action(async ({ client, print }, peer: string, { per, currency, each }: Flags) =>
        print(await client.budgets.remove({ peer, per, currency, each }), ({ items }) =>
          items.map((one) => `removed the budget of ${describe(one)}`).join('\n'),
        ),
      ),
    )
}
