import { readFileSync } from 'node:fs'
import { type Command, InvalidArgumentError } from 'commander'
import type { InputOf } from '../../client/calls.ts'
import { type Json, parseJson } from '../../did/json.ts'
import { advise } from '../advice.ts'
import { collect, MAX_DEPTH, readText } from '../arguments.ts'
import { action } from '../context.ts'
import { CliError, toProblem, UsageError } from '../errors.ts'
import { note } from '../print.ts'
import { readTarget, type TargetFlags, withTarget } from '../proposal-flags.ts'
import { type MetadataFlags, readMetadata, withMetadata } from '../record-flags.ts'
import { printDecision } from '../record-text.ts'

type Edit = NonNullable<InputOf<'state.edit'>['edits']>[number]

function pathOf(text: string): string[] {
  const path = text.split('.')
  if (path.includes('')) throw new InvalidArgumentError('Write a path such as address.city.')
  return path
}

/** Text that is not JSON is that text, so that only a list or an object needs quotes. */
async function valueOf(typed: string): Promise<Json> {
  const text = typed === '-' ? typed : await readText(typed)
  try {
    return parseJson(text, MAX_DEPTH)
  } catch (error) {
    if (!/^\s*[[{"]/.test(text)) return text
    throw new UsageError(
      `a value begins as JSON does, and is not: ${toProblem(error).message}`,
      'To mean text, write it as a JSON string.',
    )
  }
}

/** The path is checked now, and the value read later. */
function editOf(op: Edit['op'], text: string): () => Promise<Edit> {
  const at = op === 'unset' ? text.length : text.indexOf('=')
  if (at < 0) throw new InvalidArgumentError('Write PATH=VALUE, such as address.city=Oslo.')
  const path = pathOf(text.slice(0, at))
  return async () => (op === 'unset' ? { op, path } : { op, path, value: await valueOf(text.slice(at + 1)) })
}

const AUTOMERGE_MAGIC = Buffer.from('856f4a83', 'hex')

/** Automerge's own bytes, or their base64 as `state get --json` gives it. */
function readChanges(path: string): string {
  const bytes = readBytes(path)
  if (bytes.subarray(0, 4).equals(AUTOMERGE_MAGIC)) return bytes.toString('base64')
  // What is dropped includes a BOM, line ends and the zeros of UTF-16.
  const decoded = Buffer.from(bytes.toString('latin1').replaceAll(/[^\w+/=-]/g, ''), 'base64')
  return (decoded.subarray(0, 4).equals(AUTOMERGE_MAGIC) ? decoded : bytes).toString('base64')
}

function readBytes(path: string): Buffer {
  try {
    return readFileSync(path === '-' ? 0 : path.replace(/^@/, ''))
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException
    const hint = 'Check the path and who may read it.'
    if (code === 'ENOENT') throw new CliError('not_found', `cannot read ${path}: there is no such file`, hint)
    throw new CliError('invalid_input', `cannot read ${path}: ${message}`, hint)
  }
}

export function addStateEdit(state: Command): void {
  // In the order in which they were typed, whichever flag each has.
  const edits: (() => Promise<Edit>)[] = []
  const taking =
    (op: Edit['op']) =>
    (text: string): void =>
      void edits.push(editOf(op, text))
  const command = state
    .command('edit <key>')
    .summary('edit a record that merges, from any device')
    .description(
      'Edits a record of Automerge\'s media type, making it if need be. Edits that several devices make at once, or offline, all survive. With --to and a copy from "memory follow", it works while the peer is away: the edit is stored and sent later, and the exit status is 0.',
    )
    .option(
      '--set <path=value>',
      'set a member; the value is JSON, or else text; @FILE reads a file, and @@ is a plain @',
      taking('set'),
    )
    .option('--unset <path>', 'remove a member', taking('unset'))
    .option('--add <path=value>', 'add an item to the end of a list', taking('add'))
    .option('--drop <path=value>', 'remove the items of a list that equal the value', taking('drop'))
    .option('--changes <file>', 'a document or changes that Automerge saved; - reads standard input', collect)
  withMetadata(withTarget(command))
    .addHelpText(
      'after',
      '\n--set, --unset, --add, --drop and --changes are repeatable.\n\nExample:\n  anp-node state edit profile/me --set address.city=Oslo --add languages=no --to laptop',
    )
    .action(
      action(
        async (
          context,
          key: string,
          flags: TargetFlags & MetadataFlags & Partial<Record<Edit['op'], unknown>> & { changes?: string[] },
        ) => {
          const [target, { set: _set, unset: _unset, add: _add, drop: _drop, changes = [], ...metadata }] =
            readTarget(flags)
          if (edits.length + changes.length === 0)
            throw new UsageError(
              'nothing says what to edit',
              'Give --set, --unset, --add, --drop or --changes.',
            )
          const { mediaType: _mediaType, ...said } = await readMetadata(metadata)
          const outcome = await context.client.state.edit({
            ...said,
            ...target,
            key,
            edits: await Promise.all(edits.map((read) => read())),
            changes: changes.map(readChanges),
          })
          if (outcome.disposition !== 'queued') return printDecision(context, outcome)
          context.print(outcome, ({ sent }) => `queued as number ${sent}, and sent until the peer answers`)
          note(`Note: ${outcome.message}.`)
          note(advise(`"anp-node state sent ${outcome.sent}" says what became of it.`))
        },
      ),
    )
}
