import { Argument, type Command } from 'commander'
import type { OutputOf } from '../../client/calls.ts'
import { type PageFlags, readPages, readText, wholeNumber, withPageFlags } from '../arguments.ts'
import { action } from '../context.ts'
import { printProblem } from '../errors.ts'
import { printValue } from '../follow.ts'
import { columns, note, printable, printJson, table } from '../print.ts'
import {
  type FilterFlags,
  type MetadataFlags,
  readFilter,
  readMetadata,
  type SpaceFlag,
  time,
  type WhoseFlags,
  withFilter,
  withFrom,
  withMetadata,
  withSpace,
} from '../record-flags.ts'
import {
  glimpse,
  historyText,
  noteDegraded,
  noteUnknownTargets,
  recordText,
  reviewHint,
} from '../record-text.ts'
import { addForget } from './memory-forget.ts'
import { addSharing } from './memory-share.ts'

interface ReadFlags extends WhoseFlags, FilterFlags {
  asOf?: string
}

const withAsOf = (command: Command): Command =>
  command.option('--as-of <time>', 'what was in force then: a date, a time with its zone, or "7d ago"', time)

export function addMemory(program: Command): void {
  const memory = program.command('memory').description('remember, search, share and forget')
  withMetadata(withSpace(memory.command('add <text>')))
    .summary('remember a text')
    .description(
      'Remembers a text; @FILE reads a file, and - standard input. Put -- before a text that begins with a dash. If the space says the same already, that record gains the new evidence and tags instead.',
    )
    .option('--kind <kind>', '(default: memory)')
    .option('--id <proposal>', 'makes it safe to repeat')
    .action(
      action(
        async (
          context,
          text: string,
          { space, kind, id, ...flags }: SpaceFlag & MetadataFlags & { kind?: string; id?: string },
        ) => {
          const { client, json } = context
          const said = await readMetadata(flags)
          const added = await client.memory.add({ ...said, space, kind, id, body: await readText(text) })
          await noteUnknownTargets(context, space, said.supersedes)
          if (added.review !== undefined) process.exitCode = 1
          if (json) return printJson(added)
          if (added.review !== undefined)
            return printProblem({
              code: 'needs_review',
              message: `quarantined: ${added.message}`,
              hint: reviewHint(added.review),
            })
          if (added.merged) note('The space said this already, so that record stands for it.')
          process.stdout.write(`${printable(added.key)}\n`)
        },
      ),
    )
  withAsOf(
    withFilter(
      withFrom(memory.command('search <query>').description('find the records that best match a query')),
    ),
  )
    .option('--limit <n>', 'how many at most (default: 10)', wholeNumber)
    .option('--explain', 'say why each ranks as it does')
    .action(
      action(
        async (
          { client, print },
          query: string,
          flags: ReadFlags & { limit?: number; explain?: boolean },
        ) => {
          const found = await client.memory.search({ ...readFilter(flags), query })
          noteDegraded(found)
          print(found, hitsText)
        },
      ),
    )
  withAsOf(withFilter(withFrom(memory.command('context <query>'))))
    .summary('print the best records as text for a prompt')
    .description(
      "Prints the best records that fit a budget, each marked with its source and trust. All text but the operator's own is fenced as data. What is handed out is audited.",
    )
    .option('--budget <characters>', 'its greatest length (default: 8000)', wholeNumber)
    .option('--limit <n>', 'at most this many records', wholeNumber)
    .action(
      action(
        async ({ client, json }, query: string, flags: ReadFlags & { budget?: number; limit?: number }) => {
          const context = await client.memory.context({ ...readFilter(flags), query })
          noteDegraded(context)
          if (json) printJson(context)
          else if (context.text !== '') printValue(`${context.text}\n`)
          else
            note(context.omitted === 0 ? 'Nothing matches.' : 'No record that matches fits in that budget.')
        },
      ),
    )
  withPageFlags(
    withAsOf(
      withFilter(
        withFrom(memory.command('list').description('list the records in force, the latest changed first')),
      ),
    ),
  )
    .option('--prefix <text>', 'only keys that begin so')
    .option('--all', 'also those that are superseded, or outside their validity')
    .action(
      action(
        async (
          { client, print },
          { limit, cursor, ...flags }: ReadFlags & PageFlags & { all?: boolean; prefix?: string },
        ) => {
          const filter = readFilter(flags)
          let degraded: string | undefined
          const found = await readPages({ limit, cursor }, async (page) => {
            const read = await client.memory.list({ ...filter, ...page })
            degraded ??= read.degraded
            return read
          })
          noteDegraded({ degraded })
          print({ ...found, degraded }, (page) =>
            table(page, 'There are no records.', ['KEY', 'REV', 'TRUST', 'CHANGED', 'TEXT'], (one) => [
              one.key,
              one.revision,
              trustText(one),
              one.updatedAt.slice(0, 10),
              (one.supersededBy ? '(superseded) ' : '') + glimpse(one),
            ]),
          )
        },
      ),
    )
  withAsOf(withFrom(memory.command('show <key>').description('show a record with its metadata'))).action(
    action(async ({ client, print }, key: string, flags: WhoseFlags & { asOf?: string }) => {
      const record = await client.state.get({ ...flags, key })
      noteDegraded(record)
      print(record, recordText)
    }),
  )
  withPageFlags(
    withSpace(
      memory
        .command('history <key>')
        .description('show who wrote each revision, by what right and on top of what'),
    ),
  ).action(
    action(async ({ client, print }, key: string, { space, ...flags }: SpaceFlag & PageFlags) => {
      print(await readPages(flags, (page) => client.memory.history({ space, key, ...page })), historyText)
    }),
  )
  withSpace(
    memory
      .command('consent <key>')
      .addArgument(new Argument('<consent>').choices(['withdrawn', 'granted']))
      .description("set a record's consent to withdrawn, which stops its sharing and export, or to granted"),
  ).action(
    action(async ({ client, print }, key: string, consent: 'withdrawn' | 'granted', flags: SpaceFlag) => {
      print(
        await client.memory.consent({ ...flags, key, consent }),
        (record) => `consent to ${printable(record.key)} is ${record.consent}`,
      )
    }),
  )
  addForget(memory)
  addSharing(memory)
}

/** A peer's records may come from several of its spaces. */
const trustText = ({ trust, from, space }: OutputOf<'state.get'>): string =>
  from === undefined ? trust : `${trust} (${space})`

function hitsText({ items }: OutputOf<'memory.search'>): string {
  if (items.length === 0) return 'Nothing matches.'
  const lines = columns(items.map((hit) => [hit.key, trustText(hit), glimpse(hit)])).split('\n')
  return items
    .map(({ explain }, at) => (explain ? `${lines[at]}\n  ${printable(explain.summary)}` : lines[at]))
    .join('\n')
}
