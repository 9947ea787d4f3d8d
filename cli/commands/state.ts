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
import { columns, note, printJson, table } from '../print.ts'
import {
  type ProposalFlags,
  readTarget,
  type TargetFlags,
  withExpectations,
  withTarget,
} from '../proposal-flags.ts'
import {
  type MetadataFlags,
  readMetadata,
  type SpaceFlag,
  time,
  type WhoseFlags,
  withFrom,
  withMetadata,
  withSpace,
} from '../record-flags.ts'
import { noteDegraded, noteUnknownTargets, printDecision } from '../record-text.ts'
import { addStateEdit } from './state-edit.ts'
import { addStateLineage } from './state-lineage.ts'
import { addStatePeers } from './state-peers.ts'

// Written out, since its module would add a schema library to the start of this command.
const AUTOMERGE = 'application/vnd.automerge'

export function addState(program: Command): void {
  const state = program
    .command('state')
    .description("change a space's records through the kernel, and read and check its lineage")
  withMetadata(withTarget(state.command('put <key> <json>')))
    .summary('propose a record')
    .description(
      'Proposes a record at <kind>/<id>, and exits 1 unless that commits. Without --if-revision or --base it may only create. The JSON may be @FILE or -.',
    )
    .option('--merge', 'make it a record of Automerge\'s media type, which "state edit" changes')
    .addHelpText(
      'after',
      `\nExample:\n  anp-node state put profile/city '"Oslo"'\n  anp-node state put profile/city '"Bergen"' --if-revision 1`,
    )
    .action(
      action(
        async (
          context,
          key: string,
          json: string,
          flags: TargetFlags & MetadataFlags & { merge?: boolean },
        ) => {
          const [target, { merge, ...metadata }] = readTarget(flags)
          const said = { ...(await readMetadata(metadata)), ...(merge && { mediaType: AUTOMERGE }) }
          const hint = json.startsWith('@')
            ? 'The file must hold JSON. For plain text, use "anp-node memory add".'
            : `Text needs its quotes, as in '"Oslo"'.`
          const body = await readJsonText(json, 'the body', hint)
          printDecision(context, await context.client.state.put({ ...said, ...target, key, body }))
          if (target.to === undefined) await noteUnknownTargets(context, target.space, said.supersedes)
        },
      ),
    )
  withFrom(state.command('get <key>').description("print a record's body; --json gives the whole record"))
    .option('--as-of <time>', 'the revision that was in force then', time)
    .action(
      action(async ({ client, json }, key: string, flags: WhoseFlags & { asOf?: string }) => {
        const record = await client.state.get({ ...flags, key })
        noteDegraded(record)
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
    withFrom(state.command('log').description("list a space's commits, the latest first")),
  ).action(
    action(async ({ client, print }, { space, from, ...flags }: WhoseFlags & PageFlags) => {
      print(await readPages(flags, (page) => client.state.log({ space, from, ...page })), (page) =>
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
              authority.startsWith('sha-256:')
                ? `grant (${writer})`
                : writer.startsWith('token:')
                  ? `${authority} (${writer})`
                  : authority,
              change,
            ]
          },
        ),
      )
    }),
  )
  withFrom(
    state
      .command('hash')
      .description('print a digest of the live keys and bodies, whatever the order in which they came'),
  ).action(
    action(async ({ client, print }, flags: WhoseFlags) => {
      const digest = await client.state.hash(flags)
      print(digest, ({ hash }) => hash)
      if (flags.from !== undefined)
        note("Note: this is the hash of the copy here, which may be behind its writer's.")
    }),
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
  addStateEdit(state)
  addStatePeers(state)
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
