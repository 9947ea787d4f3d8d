import type { Command } from 'commander'
import type { InputOf, OutputOf } from '../../client/calls.ts'
import { codeOf } from '../../did/refusal.ts'
import { duration, type PageFlags, readPages, withPageFlags } from '../arguments.ts'
import { action, type Context } from '../context.ts'
import { CliError, UsageError } from '../errors.ts'
import { exportLedger, isPaperId } from '../ledger-export.ts'
import { balancesText, entriesText, entryText, papersText, paperText, tasksText } from '../ledger-text.ts'
import { fields, note, printable } from '../print.ts'

type Paper = OutputOf<'ledger.paper'>
type EntryFlags = PageFlags & Pick<InputOf<'ledger.entries'>, 'state' | 'since' | 'until'>

const withWait = (command: Command, what: string, wait: string): Command =>
  command.option('--wait <duration>', `how long to wait for ${what}`, duration, wait)

const withFilters = (command: Command): Command =>
  command
    .option('--state <state>', 'only owed, claimed, disputed, unknown, settled, waived or void entries')
    .option('--since <time>', 'only entries from this date (UTC) or time on')
    .option('--until <time>', 'only entries before this date (UTC) or time')

/** Prints a paper with all of its differences, of which it holds only the first. */
async function printPaper({ client, print }: Context, paper: Paper): Promise<void> {
  const { id, differing = 0, differences = [] } = paper
  if (differing <= differences.length) return print(paper, paperText)
  const { items } = await readPages({ limit: differing }, ({ cursor }) =>
    client.ledger.differences({ id, cursor }),
  )
  print({ ...paper, differences: items }, paperText)
}

async function show(context: Context, peer: string | undefined, flags: EntryFlags): Promise<void> {
  const { client, print } = context
  const { limit, cursor, ...filter } = flags
  if (peer !== undefined && isPaperId(peer))
    return printPaper(context, await client.ledger.paper({ id: peer }))
  if (peer === undefined) {
    if (Object.keys(filter).length > 0)
      throw new UsageError('balances cannot be filtered', 'Name a peer, or use "anp-node ledger export".')
    return print(await readPages(flags, client.ledger.balances), balancesText)
  }
  let balances: OutputOf<'ledger.balances'>
  try {
    balances = await client.ledger.balances({ peer })
  } catch (error) {
    // A task's id has the form of a peer's name.
    if (codeOf(error) !== 'not_found') throw error
    return print(await client.ledger.entry({ id: peer }).catch(() => Promise.reject(error)), entryText)
  }
  const entries = await readPages({ limit, cursor }, (page) =>
    client.ledger.entries({ peer, ...filter, ...page }),
  )
  print({ ...balances, entries }, () =>
    balances.items.length + entries.items.length === 0
      ? balancesText(balances)
      : `${balancesText(balances)}\n\n${entriesText(entries)}`,
  )
}

async function statement(context: Context, peer: string, { wait }: { wait: string }): Promise<void> {
  const paper = await context.client.ledger.statement({ peer, wait })
  if (paper.state === 'failed' && paper.error !== undefined) {
    const { code, message } = paper.error
    // A node that has no ledger cannot verify a statement's file either.
    const hint =
      code === 'unsupported'
        ? 'Ask its operator to upgrade anp-node, which then enters the earlier tasks. Until then, "anp-node ledger export --peer PEER" lists them.'
        : `You can still send it the file that "anp-node ledger export ${paper.id} --out FILE" writes.`
    throw new CliError(code, `the statement was not taken: ${message}`, hint)
  }
  if (paper.state === 'differs') process.exitCode = 1
  await printPaper(context, paper)
}

async function settle(
  { client, print }: Context,
  id: string,
  { reference, dryRun, wait }: { reference?: string; dryRun?: boolean; wait: string },
): Promise<void> {
  const noteSkipped = ({ skipped }: { skipped: number }): void => {
    if (skipped > 0) note(`Left out, as paid already: ${tasksText(skipped)}. Do not pay more than is shown.`)
  }
  if (dryRun) {
    const payable = await client.ledger.payable({ id })
    noteSkipped(payable)
    return print(payable, ({ peer, amounts }) =>
      fields({
        to: peer,
        pay: amounts.map((one) => `${one.amount} ${one.currency} for ${tasksText(one.tasks)}`),
      }),
    )
  }
  if (reference === undefined)
    throw new UsageError(
      '--reference is needed',
      'Give what the payee can find the money by, or see the amount with --dry-run.',
    )
  const payment = await client.ledger.settle({ id, reference, wait })
  if (payment.state === 'rejected') {
    process.exitCode = 1
    note('The payee rejected this payment. To claim it again, give another reference.')
  } else if (payment.repeated) note('This was recorded before, with this reference. Do not pay it again.')
  noteSkipped(payment)
  print(payment, paperText)
}

function addPayments(ledger: Command): void {
  withWait(ledger.command('settle <id>'), 'the peer to take it', '10s')
    .description('as the payer, say that you paid a statement or a task; the node moves no money')
    .option('--reference <text>', 'what the payee can find the money by')
    .option('--dry-run', 'only show what is to be paid')
    .action(action(settle))
  withWait(ledger.command('confirm <id>'), 'the peer to take it', '10s')
    .description('as the payee, say that a payment has arrived')
    .option('--anyway', 'even if it lists tasks that are not owed here at that price')
    .action(
      action(async ({ client, print }, id: string, flags: { anyway?: boolean; wait: string }) =>
        print(await client.ledger.confirm({ id, ...flags }), paperText),
      ),
    )
  withWait(ledger.command('reject <id>'), 'the peer to take it', '10s')
    .description('as the payee, say that a payment has not arrived; its tasks are owed again')
    .requiredOption('--reason <text>', 'why, for the payer')
    .action(
      action(async ({ client, print }, id: string, flags: { reason: string; wait: string }) =>
        print(await client.ledger.reject({ id, ...flags }), paperText),
      ),
    )
}

function addEntries(ledger: Command): void {
  const add = (verb: 'entry' | 'dispute' | 'accept' | 'waive', description: string): Command =>
    ledger
      .command(`${verb} <task>`)
      .description(description)
      .action(
        action(async ({ client, print }, id: string, flags: object) =>
          print(await client.ledger[verb]({ id, ...flags }), entryText),
        ),
      )
  add('entry', "show one task's entry; --json adds its receipt")
  add('dispute', 'as the payer, hold a task back from payments').option(
    '--reason <text>',
    'why, for your own books',
  )
  add('accept', 'as the payer, end a dispute by owing the price')
  add('waive', "as the payee, give up a task's price for good").option(
    '--reason <text>',
    'why, for the payer',
  )
}

function addWebhook(ledger: Command): void {
  const webhook = ledger
    .command('webhook')
    .description('tell a payment system what is due, claimed and confirmed')
  const text = ({ url, secret, waiting, trouble }: OutputOf<'ledger.webhook'>): string =>
    url === null ? 'No webhook is set.' : fields({ url, secret, waiting, trouble })
  webhook
    .command('set <url>')
    .description('post notices there, signed as Standard Webhooks with the secret that this prints')
    .option('--new-secret', 'replace the secret')
    .action(
      action(async ({ client, print }, url: string, flags: { newSecret?: boolean }) =>
        print(await client.ledger.setWebhook({ url, ...flags }), text),
      ),
    )
  webhook
    .command('show')
    .description('show the webhook, its secret and what waits for it')
    .action(action(async ({ client, print }) => print(await client.ledger.webhook(), text)))
  webhook
    .command('remove')
    .description('post no more notices')
    .action(action(async ({ client, print }) => print(await client.ledger.removeWebhook(), text)))
}

export function addLedger(program: Command): void {
  const ledger = program
    .command('ledger')
    .description('see what priced tasks come to, agree on it, and settle')
  withPageFlags(withFilters(ledger.command('show [peer]')))
    .description("show all balances, one peer's with its entries, or by its id a task, statement or payment")
    .action(action(show))
  withWait(ledger.command('statement <peer>'), 'the verdict', '2m')
    .description('send a signed statement of all that is open, and show what differs; exits 1 if any does')
    .action(action(statement))
  addPayments(ledger)
  withPageFlags(ledger.command('list [peer]'))
    .description('list statements, payments and waivers, newest first')
    .option('--kind <kind>', 'only statement, payment or waiver')
    .option('--state <state>', 'only those that are, for example, pending')
    .action(
      action(
        async ({ client, print }, peer: string | undefined, flags: InputOf<'ledger.papers'> & PageFlags) =>
          print(
            await readPages(flags, (page) => client.ledger.papers({ ...flags, peer, ...page })),
            papersText,
          ),
      ),
    )
  addEntries(ledger)
  ledger
    .command('sync <peer>')
    .description('fetch what waits at a peer now, and send again what it has not taken')
    .action(
      action(async ({ client, print }, peer: string) =>
        print(await client.ledger.sync({ peer }), (one) =>
          printable(
            one.dialled
              ? `fetched all that waited at ${one.peer}; see "anp-node ledger list"`
              : `${one.peer} cannot be dialled; it fetches its papers by itself`,
          ),
        ),
      ),
    )
  withFilters(ledger.command('export [id]'))
    .description('write the entries as CSV, oldest first; or a statement or payment, for "verify"')
    .option('--peer <peer>', "only this peer's entries")
    .option('--out <file>', 'write to this file (default: standard output)')
    .option('--bom', 'begin with a byte order mark, which Excel needs for text that is not ASCII')
    .action(action(exportLedger))
  addWebhook(ledger)
}
