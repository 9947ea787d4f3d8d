import type { Command } from 'commander'
import type { InputOf, OutputOf } from '../../client/calls.ts'
import {
  type PageFlags,
  readJsonFile,
  readJsonText,
  readPages,
  wholeNumber,
  withPageFlags,
} from '../arguments.ts'
import { action, type Context } from '../context.ts'
import { printValue } from '../follow.ts'
import { columns, printJson, table } from '../print.ts'
import {
  type MetadataFlags,
  readMetadata,
  type SpaceFlag,
  time,
  withMetadata,
  withSpace,
} from '../record-flags.ts'
import { noteUnknownTargets, printDecision } from '../record-text.ts'
import { addStateLineage } from './state-lineage.ts'

type ProposalFlags = Pick<InputOf<'state.propose'>, 'space' | 'id' | 'base' | 'schema' | 'follows'>
type TargetFlags = ProposalFlags & Pick<InputOf<'state.remove'>, 'ifRevision' | 'effect'>

function withExpectations(command: Command): Command {
  return withSpace(command)
    .option('--base <head>', 'only if this is still the head of the space')
    .option('--schema <version>', 'only if the space has this schema version', wholeNumber)
    .option('--id <proposal>', 'makes it safe to repeat: the same id gets the same outcome, for good')
    .option('--follows <proposal>', 'the deferred proposal that this takes up')
}

function withTarget(command: Command): Command {
  return withExpectations(
    command.option('--if-revision <n>', 'only if the record still has this revision', wholeNumber),
  ).option('--effect <name>', 'a name under which this can happen only once, whatever the proposal')
}

export function addState(program: Command): void {
  const state = program
    .command('state')
    .description("change a space's records through the kernel, and read and check its lineage")
  withMetadata(withTarget(state.command('put <key> <json>')))
    .summary('propose a record')
    .description(
      'Proposes a record at <kind>/<id>, and exits 1 unless that commits. Without --if-revision or --base it may only create. The JSON may be @FILE or -.',
    )
    .addHelpText(
      'after',
      `\nExample:\n  anp-node state put profile/city '"Oslo"'\n  anp-node state put profile/city '"Bergen"' --if-revision 1`,
    )
    .action(
      action(async (context, key: string, json: string, flags: TargetFlags & MetadataFlags) => {
        const { space, id, base, schema, follows, ifRevision, effect, ...metadata } = flags
        const said = await readMetadata(metadata)
        const hint = json.startsWith('@')
          ? 'The file must hold JSON. For plain text, use "anp-node memory add".'
          : `Text needs its quotes, as in '"Oslo"'.`
        const body = await readJsonText(json, 'the body', hint)
        printDecision(
          context,
          await context.client.state.put({
            ...said,
            space,
            id,
            base,
            schema,
            follows,
            ifRevision,
            effect,
            key,
            body,
          }),
        )
        await noteUnknownTargets(context, space, said.supersedes)
      }),
    )
  withSpace(state.command('get <key>').description("print a record's body; --json gives the whole record"))
    .option('--as-of <time>', 'the revision that was in force then', time)
    .action(
      action(async ({ client, json }, key: string, flags: SpaceFlag & { asOf?: string }) => {
        const record = await client.state.get({ ...flags, key })
        if (json) printJson(record)
        else printValue(record.body)
      }),
    )
  withTarget(
    state
      .command('remove <key>')
      .description('propose to remove a record; its history stays, and its key can be used again'),
  ).action(
    action(async (context, key: string, flags: TargetFlags) =>
      printDecision(context, await context.client.state.remove({ ...flags, key })),
    ),
  )
  withExpectations(
    state.command('propose <file>').description('propose several puts and removes, all or nothing'),
  )
    .addHelpText(
      'after',
      '\nThe file holds a list such as:\n  [{"op": "put", "key": "task/b", "body": 1}, {"op": "remove", "key": "task/a", "ifRevision": 3}]',
    )
    .action(
      action(async (context, file: string, flags: ProposalFlags) => {
        const operations = (await readJsonFile(
          file,
          'the operations',
        )) as InputOf<'state.propose'>['operations']
        printDecision(context, await context.client.state.propose({ ...flags, operations }))
      }),
    )
  withPageFlags(
    withSpace(state.command('log').description("list a space's commits, the latest first")),
  ).action(
    action(async ({ client, print }, { space, ...flags }: SpaceFlag & PageFlags) => {
      print(await readPages(flags, (page) => client.state.log({ space, ...page })), (page) =>
        table(
          page,
          'There are no commits.',
          ['SEQ', 'AT', 'HEAD', 'RIGHT', 'CHANGE'],
          ({ seq, at, head, writer, authority, operations }) => {
            const { op, key = '' } = operations[0] as (typeof operations)[number]
            const change =
              `${op} ${key}`.trim() + (operations.length > 1 ? `, and ${operations.length - 1} more` : '')
            return [
              seq,
              at,
              head,
              writer.startsWith('token:') ? `${authority} (${writer})` : authority,
              change,
            ]
          },
        ),
      )
    }),
  )
  withSpace(
    state
      .command('hash')
      .description('print a digest of the live keys and bodies, whatever the order in which they came'),
  ).action(
    action(async ({ client, print }, flags: SpaceFlag) =>
      print(await client.state.hash(flags), ({ hash }) => hash),
    ),
  )
  withSpace(state.command('restore <head>'))
    .summary('make the records what they were at an earlier commit')
    .description(
      'Makes the records what they were at an earlier commit, given by its digest or number, with one new commit. It revives no role, skill, consent or forgotten record.',
    )
    .option('--prefix <text>', 'only keys that begin so')
    .option('--dry-run', 'say what would change')
    .action(
      action(async (context, head: string, flags: SpaceFlag & { prefix?: string; dryRun?: boolean }) =>
        printReshaped(context, await context.client.state.restore({ ...flags, head })),
      ),
    )
  withSpace(
    state
      .command('migrate <file>')
      .description("rewrite records by rules, and raise the space's schema version, with one commit"),
  )
    .requiredOption('--to <version>', 'the next schema version; a new space has 0', wholeNumber)
    .option('--allow-loss', 'values may be dropped or overwritten; they stay in the history')
    .option('--dry-run', 'say what would change')
    .addHelpText(
      'after',
      '\nThe file holds rules such as:\n  {"prefix": "profile/", "rules": [{"rename": "town", "to": "address.city"}, {"default": "lang", "value": "en"},\n   {"map": "plan", "values": [["pro", "team"]]}, {"drop": "fax"}]}',
    )
    .action(
      action(
        async (
          context,
          file: string,
          flags: SpaceFlag & { to: number; allowLoss?: boolean; dryRun?: boolean },
        ) => {
          const migrator = (await readJsonFile(file, 'the rules')) as InputOf<'state.migrate'>['migrator']
          printReshaped(context, await context.client.state.migrate({ ...flags, migrator }))
        },
      ),
    )
  addStateLineage(state)
}

function printReshaped(
  context: Context,
  result: OutputOf<'state.restore'> & Partial<Pick<OutputOf<'state.migrate'>, 'lost'>>,
): void {
  const { disposition, changes, skipped, lost = [] } = result
  const rows = [
    ...(disposition === undefined ? changes.map(({ op, key }) => [`would ${op}`, key]) : []),
    ...lost.map(({ key, paths }) => ['loses', key, paths.join(', ')]),
    ...skipped.map(({ key, reason }) => ['leaves', key, reason]),
  ]
  if (disposition === undefined) context.print(result, () => columns(rows) || 'No record would change.')
  else printDecision(context, result, rows.length === 0 ? '' : `${columns(rows)}\n`)
}
