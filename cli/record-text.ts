import type { OutputOf } from '../client/calls.ts'
import { codeOf } from '../did/refusal.ts'
import type { Context } from './context.ts'
import { printProblem } from './errors.ts'
import { fields, note, printable, printableLines, printJson, toJsonText } from './print.ts'

type RecordView = OutputOf<'state.get'>
type Outcome = OutputOf<'state.put'>

const LINE_LENGTH = 100

function bodyText(body: unknown): string {
  return typeof body === 'string' ? printableLines(body) : toJsonText(body, 2)
}

/** One line of a record, for a table. */
export function glimpse({ title, body }: { title?: string | undefined; body?: unknown }): string {
  const said = [title, typeof body === 'string' ? body : JSON.stringify(body)].filter(Boolean).join(': ')
  const line = said
    .slice(0, 4 * LINE_LENGTH)
    .replace(/\s+/g, ' ')
    .trim()
  return (line.length > LINE_LENGTH ? `${line.slice(0, LINE_LENGTH - 1)}…` : line).toWellFormed()
}

/** Others' text is set off, so that none of its lines can pass for one of ours. */
export const indented = (text: string): string => text.replace(/^/gm, '  ')

export function recordText({
  body,
  kind: _kind,
  seq: _seq,
  mediaType: _mediaType,
  automerge: _automerge,
  degraded: _degraded,
  consent,
  ...metadata
}: RecordView): string {
  const cell = (value: unknown): string | undefined => {
    if (Array.isArray(value) && value.every((one) => typeof one === 'string')) return value.join(', ')
    return typeof value === 'string' ? value : JSON.stringify(value)
  }
  const rows = Object.entries({ ...metadata, consent: consent === 'withdrawn' ? consent : undefined })
  return `${fields(Object.fromEntries(rows.map(([name, value]) => [name, cell(value)])))}\n\n${indented(bodyText(body))}`
}

/** The exit status says whether it committed. */
export function printDecision({ json }: Context, outcome: Partial<Outcome>, more = ''): void {
  const { disposition, code = '', message = '', hint, review, records = [], seq, head = '' } = outcome
  if (disposition !== 'commit') process.exitCode = 1
  if (json) return printJson(outcome)
  if (disposition === 'commit') {
    const [only, second] = records
    const made =
      only === undefined || second !== undefined
        ? `${records.length} records`
        : `${printable(only.key)} revision ${only.revision}`
    return void process.stdout.write(`committed ${made}, as commit ${seq}\nhead ${printable(head)}\n${more}`)
  }
  const lead = {
    reject: 'rejected',
    quarantine: 'quarantined',
    defer: 'deferred',
    queued: 'not decided yet',
  }[disposition ?? 'reject']
  printProblem({
    code: code || 'queued',
    message: `${lead}: ${message}`,
    hint: review === undefined ? hint : reviewHint(review),
  })
}

/** The node takes such a link, since its target may come later. On a command line it is more likely a typo. */
export async function noteUnknownTargets(
  { client }: Context,
  space: string | undefined,
  keys: string[] = [],
): Promise<void> {
  for (const key of keys) {
    const code = await client.state.get({ space, key }).then(() => undefined, codeOf)
    if (code === 'not_found') note(`Note: there is no record ${key} to supersede. Check the key.`)
  }
}

export function noteDegraded({
  degraded,
  unsent,
}: {
  degraded?: string | undefined
  unsent?: number | undefined
}): void {
  if (degraded !== undefined) note(`Note: ${degraded}.`)
  if (unsent !== undefined)
    note(`Note: this shows edits of this node's that the peer has yet to answer (${unsent}).`)
}

export const reviewHint = (id: string): string => `An operator decides with "anp-node review show ${id}".`

export function historyText({ items, next }: OutputOf<'memory.history'>): string {
  const entries = items.map(
    ({
      revision,
      change,
      at,
      writer,
      trust,
      proposedBy,
      authority,
      proposal,
      seq,
      head,
      parent,
      content,
    }) => {
      const facts = fields({
        revision: `${revision} (${change})`,
        at,
        writer: writer && `${writer}, trusted as ${trust}`,
        'proposed by': `${proposedBy === writer ? 'its writer' : proposedBy}, as ${proposal}`,
        'by right of': authority,
        commit: `${seq} ${head}`,
        'on top of': parent,
      })
      return content === undefined ? facts : `${facts}\n${indented(bodyText(content.body))}`
    },
  )
  return entries.join('\n\n') + (next === undefined ? '' : `\n\nThere is more: add --cursor ${next}`)
}
