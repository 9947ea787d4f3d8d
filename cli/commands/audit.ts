import { once } from 'node:events'
import { extname, resolve } from 'node:path'
import { type Command, Option } from 'commander'
import type { Client } from '../../client/client.ts'
import type { AuditVerdict } from '../../node/core/audit.ts'
import { type PageFlags, readPages, withPageFlags } from '../arguments.ts'
import { action, type Context } from '../context.ts'
import { csvRecord, jsonCell } from '../csv.ts'
import { printProblem, UsageError } from '../errors.ts'
import { type Write, writeWhole } from '../out-file.ts'
import { printable, table, toJsonText } from '../print.ts'

type Entry = Awaited<ReturnType<Client['audit']['list']>>['items'][number]

const PAGE = 1000
const OWN_COLUMNS = ['by', 'peer', 'code']

const FORMATS = {
  jsonl: { header: '', line: (entry: Entry): string => `${toJsonText(entry)}\n` },
  csv: {
    header: `${['seq', 'at', 'type', ...OWN_COLUMNS, 'facts'].join(',')}\r\n`,
    line: ({ seq, at, type, ...facts }: Entry): string => {
      const own = OWN_COLUMNS.map((name) => {
        const value = facts[name]
        if (typeof value !== 'string') return ''
        delete facts[name]
        return value
      })
      return csvRecord([seq, at, type, ...own, jsonCell(facts)])
    },
  },
}
type Format = keyof typeof FORMATS

/** Gives the number of entries written. It ends where the log did when it began, however busy the node is. */
async function writeLog({ audit }: Client, format: Format, write: Write): Promise<number> {
  const { header, line } = FORMATS[format]
  const last = (await audit.list({ limit: 1 })).items[0]?.seq ?? 0
  await write(header)
  let written = 0
  let cursor: string | undefined
  do {
    const { items, next } = await audit.list({ order: 'oldest', limit: PAGE, cursor })
    const wanted = items.filter(({ seq }) => seq <= last)
    await write(wanted.map(line).join(''))
    written += wanted.length
    cursor = next
  } while (Number(cursor) < last)
  return written
}

async function exportLog(
  { client, print, json }: Context,
  flags: { format?: Format; out?: string },
): Promise<void> {
  const format = flags.format ?? (extname(flags.out ?? '').toLowerCase() === '.csv' ? 'csv' : 'jsonl')
  if (flags.out === undefined) {
    if (json)
      throw new UsageError(
        '--json prints one value, and an export is many',
        'Add --out FILE, or leave out --json.',
      )
    await writeLog(
      client,
      format,
      async (text) => process.stdout.write(text) || once(process.stdout, 'drain'),
    )
    return
  }
  const path = resolve(flags.out)
  const entries = await writeWhole(flags.out, (write) => writeLog(client, format, write))
  print({ format, entries, path }, () => `wrote ${entries} entries to ${printable(path)}`)
}

function describeVerdict({ valid, entries, head, unsealed, late }: AuditVerdict): string {
  if (!valid) return 'not valid'
  const lines = [`valid: ${entries} entries, head ${head}`]
  if (unsealed > 0)
    lines.push(`unsealed: the last ${unsealed}. If they stay so, the signer is down or the disk is full.`)
  for (const { from, to, sealedAt } of late)
    lines.push(`late: entries ${from} to ${to}, sealed at ${printable(sealedAt)}`)
  if (late.length > 0) {
    lines.push(
      "A crash or a signer's outage makes entries late, and so does removing seals to hide a change.",
      'To rule that out, add --head with a head that you noted before they were sealed.',
    )
  }
  return lines.join('\n')
}

export function addAudit(program: Command): void {
  const audit = program.command('audit').description('read and check the signed log of what the node did')
  withPageFlags(audit.command('list').description('list entries, newest first')).action(
    action(async ({ client, print }, flags: PageFlags) => {
      print(await readPages(flags, client.audit.list), (page) =>
        table(
          page,
          'There are no entries.',
          ['SEQ', 'AT', 'TYPE', 'FACTS'],
          ({ seq, at, type, ...facts }) => [
            seq,
            at,
            type,
            Object.entries(facts)
              .map(([name, value]) => `${name}=${typeof value === 'string' ? value : JSON.stringify(value)}`)
              .join(' '),
          ],
        ),
      )
    }),
  )
  audit
    .command('verify')
    .description('check that no entry was changed, removed or moved')
    .option('--head <head>', 'a head printed earlier, to find a log that was cut off or rewritten since')
    .action(
      action(async ({ client, print, json }, flags: { head?: string }) => {
        const verdict = await client.audit.verify(flags)
        if (!verdict.valid) process.exitCode = 1
        print(verdict, describeVerdict)
        if (verdict.error !== undefined && !json) printProblem(verdict.error)
      }),
    )
  audit
    .command('export')
    .description('write every entry, oldest first')
    .addOption(
      new Option('--format <format>', 'default: csv if --out ends in .csv, else jsonl').choices(
        Object.keys(FORMATS),
      ),
    )
    .option('--out <file>', 'write to this file (default: standard output)')
    .action(action(exportLog))
}
