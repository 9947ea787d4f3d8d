import { resolve } from 'node:path'
import type { Command } from 'commander'
import type { Client } from '../../client/client.ts'
import { writeLineage } from '../../protocol/spaces/lineage-text.ts'
import { action } from '../context.ts'
import { printProblem } from '../errors.ts'
import { type Write, writeWhole } from '../out-file.ts'
import { fields, printable } from '../print.ts'
import { type WhoseFlags, withFrom, withSpace } from '../record-flags.ts'

const PAGE = 1000

export interface Exported {
  name: string
  head: string
  commits: number
  records: number
  /** Revisions left out because their record's consent is withdrawn. */
  withheld: number
}

async function* everyPage<Page extends { items: unknown[]; next?: string | undefined }>(
  read: (cursor: string | undefined) => Promise<Page>,
): AsyncGenerator<unknown[]> {
  let cursor: string | undefined
  do {
    const { items, next } = await read(cursor)
    yield items
    cursor = next
  } while (cursor !== undefined)
}

/** It ends at the head that stood when it began, however busy the space is. */
export async function exportLineage(
  state: Pick<Client['state'], 'export' | 'exportCommits' | 'exportRecords'>,
  { space, records: hasRecords = true }: { space?: string | undefined; records?: boolean },
  write: Write,
): Promise<Exported> {
  const { name, seq, documents, head } = await state.export({ space, records: hasRecords })
  const exported = { name, head: head.head as string, commits: seq + 1, records: 0, withheld: 0 }
  const range = { space, through: seq, limit: PAGE }
  const commits = everyPage((cursor) => state.exportCommits({ ...range, cursor }))
  const records = everyPage(async (cursor) => {
    const page = await state.exportRecords({ ...range, cursor })
    exported.records += page.items.length
    exported.withheld += page.withheld
    return page
  })
  const source = { name, documents, commits, records: hasRecords ? records : undefined, head }
  for await (const text of writeLineage(source)) await write(text)
  return exported
}

export function addStateLineage(state: Command): void {
  withFrom(state.command('verify'))
    .description("replay a space's commits, and check every stored record against them")
    .action(
      action(async ({ client, print, json }, flags: WhoseFlags) => {
        const verdict = await client.state.verify(flags)
        if (!verdict.valid) process.exitCode = 1
        const { valid, error, ...facts } = verdict
        print(verdict, () => (valid ? `valid\n\n${fields(facts)}` : 'not valid'))
        if (error !== undefined && !json) printProblem(error)
      }),
    )
  withSpace(state.command('export'))
    .description('write the lineage and its records to a file, which "anp-node verify" checks offline')
    .requiredOption('--out <file>', 'the file to write')
    .option('--no-records', 'only the commits, which hold keys and no content')
    .action(
      action(async ({ client, print }, flags: { out: string; space?: string; records: boolean }) => {
        const path = resolve(flags.out)
        const exported = await writeWhole(flags.out, (write) => exportLineage(client.state, flags, write))
        print({ ...exported, path }, ({ commits, records, withheld }) => {
          const left =
            withheld > 0 ? `\nleft out ${withheld} revisions of records whose consent is withdrawn` : ''
          return `wrote ${commits} commits and ${records} revisions to ${printable(path)}${left}`
        })
      }),
    )
}
