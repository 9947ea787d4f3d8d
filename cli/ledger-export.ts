import { once } from 'node:events'
import { resolve } from 'node:path'
import type { InputOf } from '../client/calls.ts'
import type { Client } from '../client/client.ts'
import type { Context } from './context.ts'
import { csvRecord } from './csv.ts'
import { UsageError } from './errors.ts'
import { type Write, writeWhole } from './out-file.ts'
import { printable, toJsonText } from './print.ts'

type Filter = Pick<InputOf<'ledger.entries'>, 'peer' | 'state' | 'since' | 'until'>

const COLUMNS = [
  'at',
  'task',
  'side',
  'amount',
  'currency',
  'state',
  'capability',
  'peer',
  'name',
  'reference',
  'payment',
  'settledAt',
  'reason',
  'id',
] as const

export const isPaperId = (text: string): boolean => /^[0-9a-f]{40}$/.test(text)

async function writeEntries(
  { ledger }: Client,
  filter: Filter,
  start: string,
  write: Write,
): Promise<number> {
  let written = 0
  let cursor: string | undefined
  do {
    const { items, next } = await ledger.entries({ ...filter, order: 'oldest', limit: 1000, cursor })
    // Only now, so that a refused filter prints nothing.
    if (cursor === undefined) await write(`${start}${COLUMNS.join(',')}\r\n`)
    await write(items.map((entry) => csvRecord(COLUMNS.map((column) => entry[column] ?? ''))).join(''))
    written += items.length
    cursor = next
  } while (cursor !== undefined)
  return written
}

async function writePaper({ ledger }: Client, id: string, write: Write): Promise<number> {
  const { successions, ...parts } = await ledger.signed({ id })
  let written = 0
  await write(`{"type":"LedgerFile","version":"1","successions":${toJsonText(successions)}`)
  for (const [member, part] of Object.entries(parts)) {
    if (part === undefined) continue
    await write(
      `,\n"${member}":{"head":${toJsonText(part.head)},\n"document":${toJsonText(part.document)},\n"lines":[`,
    )
    let cursor: string | undefined
    do {
      const { items, next } = await ledger.lines({ id: part.id, cursor })
      await write(`${cursor === undefined ? '' : ','}\n${items.map((line) => toJsonText(line)).join(',\n')}`)
      if (member === 'paper') written += items.length
      cursor = next
    } while (cursor !== undefined)
    await write(']}')
  }
  await write('}\n')
  return written
}

/** Writes the entries as CSV, or with an id, that paper as "verify" reads it. Neither is ever whole in memory. */
export async function exportLedger(
  { client, print, json }: Context,
  id: string | undefined,
  { out, bom, ...filter }: Filter & { out?: string; bom?: boolean },
): Promise<void> {
  if (id !== undefined && !isPaperId(id)) {
    const hint = '"anp-node ledger list" shows those. For one peer\'s entries as CSV, use --peer PEER.'
    throw new UsageError(`${id} is not the id of a statement or a payment`, hint)
  }
  if (id !== undefined && (bom || Object.keys(filter).length > 0))
    throw new UsageError('a statement or a payment is exported whole, as JSON', 'Leave out the id for CSV.')
  const fill = (write: Write): Promise<number> =>
    id === undefined
      ? writeEntries(client, filter, bom ? '\ufeff' : '', write)
      : writePaper(client, id, write)
  if (out === undefined) {
    if (json)
      throw new UsageError(
        '--json prints one value, and an export is many',
        'Add --out FILE, or leave out --json.',
      )
    await fill(async (text) => process.stdout.write(text) || once(process.stdout, 'drain'))
    return
  }
  const path = resolve(out)
  const entries = await writeWhole(out, fill)
  const format = id === undefined ? 'csv' : 'json'
  print(
    { format, entries, path },
    () => `wrote ${entries} ${entries === 1 ? 'entry' : 'entries'} to ${printable(path)}`,
  )
}
