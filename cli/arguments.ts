import { buffer } from 'node:stream/consumers'
import { type Command, InvalidArgumentError } from 'commander'
import { decodeText, readTextFile } from '../config/text-file.ts'
import { parseDuration } from '../config/units.ts'
import { type Json, parseJson } from '../did/json.ts'
import { CliError, toProblem, UsageError } from './errors.ts'

// The node applies its own, lower, limit. This only keeps the parser off the end of the stack.
export const MAX_DEPTH = 600

export const UTF8_OR_FILE = 'Save it as UTF-8, or send it as it is with --file.'

/** `@FILE` is that file's text, `-` is standard input, and `@@` is a plain `@`. */
export async function readText(
  argument: string,
  missingHint = 'Check the path. For text that begins with @, write @@.',
  binaryHint?: string,
): Promise<string> {
  if (argument === '-' || argument === '@-')
    return decodeText(await buffer(process.stdin), 'standard input', binaryHint)
  if (argument.startsWith('@@')) return argument.slice(1)
  if (!argument.startsWith('@')) return argument
  try {
    return readTextFile(argument.slice(1), binaryHint)
  } catch (error) {
    const { code, message, hint } = toProblem(error)
    throw new CliError(code, message, code === 'not_found' ? missingHint : hint)
  }
}

export async function readJsonText(argument: string, what: string, hint?: string): Promise<Json> {
  const text = await readText(argument, 'Check the path.')
  try {
    return parseJson(text, MAX_DEPTH)
  } catch (error) {
    const { code, message } = toProblem(error)
    throw new CliError(
      code,
      `${argument.startsWith('@') ? argument.slice(1) : what}: ${message}`,
      code === 'invalid_json' ? hint : undefined,
    )
  }
}

/** For a flag that names a file. It takes `@FILE`, `-` and JSON itself too, since people try those. */
export function readJsonFile(argument: string, what: string, hint?: string): Promise<Json> {
  return readJsonText(/^(@|-$|\s*[{[])/.test(argument) ? argument : `@${argument}`, what, hint)
}

export interface ValueFlags {
  text?: string
  input?: string
}

export function withValueFlags(command: Command, what: string): Command {
  return command
    .option('--text <text>', `the ${what} as text; @FILE reads a file, - standard input, and @@ is a plain @`)
    .option('--input <json>', `the ${what} as JSON, or @FILE or -`)
}

export async function readValue({ text, input }: ValueFlags, binaryHint?: string): Promise<Json> {
  if ((text === undefined) === (input === undefined)) {
    throw new UsageError(
      'give exactly one of --text and --input',
      'For example --text "hello", or --input \'{"n": 1}\'.',
    )
  }
  return text === undefined
    ? readJsonText(input as string, '--input', 'For plain text, use --text.')
    : readText(text, undefined, binaryHint)
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value]
}

export function duration(text: string): string {
  if (parseDuration(text)) return text
  throw new InvalidArgumentError('Write a duration such as 30s, 10m or 7d.')
}

export function wholeNumber(text: string): number {
  if (/^\d{1,9}$/.test(text)) return Number(text)
  throw new InvalidArgumentError('Write a whole number.')
}

export interface PageFlags {
  limit?: number
  cursor?: string
}

export function withPageFlags(command: Command): Command {
  return command
    .option('--limit <n>', 'how many at most (default: 100)', wholeNumber)
    .option('--cursor <next>', 'go on from an earlier page')
}

const MAX_PAGE = 1000

/** As many items as were asked for, however many pages that takes. */
export async function readPages<Item>(
  { limit = 100, cursor }: PageFlags,
  list: (page: PageFlags) => Promise<{ items: Item[]; next?: string | undefined }>,
): Promise<{ items: Item[]; next?: string | undefined }> {
  const items: Item[] = []
  let next = cursor
  do {
    const page = await list({ limit: Math.min(limit - items.length, MAX_PAGE), cursor: next })
    items.push(...page.items)
    next = page.next
  } while (next !== undefined && items.length < limit)
  return { items, next }
}
