// A task's files on the command line: --file, --out, and how they are shown.
import { constants } from 'node:os'
import { type Command, InvalidArgumentError } from 'commander'
import type { Task } from '../client/delegate.ts'
import { type TaskFile, type Uploads, withUploads } from '../client/task-files.ts'
import type { Json } from '../did/json.ts'
import { advise } from './advice.ts'
import { collect, readValue, UTF8_OR_FILE, type ValueFlags } from './arguments.ts'
import type { Context } from './context.ts'
import { CliError, toProblem, UsageError } from './errors.ts'
import { note } from './print.ts'
import { progressText, sizeText } from './progress.ts'

const QUIET_MS = 1000

export function filesText(files: TaskFile[] | undefined): string | undefined {
  return files?.map(({ name, size }) => `${name} (${sizeText(size)})`).join(', ')
}

export function transferText({ role, transfer }: Task): string | undefined {
  if (transfer === undefined) return undefined
  return progressText(role === 'requester' && transfer.of === 'inputs' ? 'sending' : 'receiving', transfer)
}

export function withFileFlag(command: Command, what: string): Command {
  return command.option(
    '--file <path>',
    `a file that goes with the ${what}, or - for standard input; repeatable`,
    collect,
  )
}

export function withOutFlag(command: Command): Command {
  return command.option(
    '--out <dir>',
    'write the files that come back into this folder; none is overwritten',
    folder,
  )
}

/** Reads a flag that names a folder for files. */
export function folder(path: string): string {
  if (path !== '-') return path
  throw new InvalidArgumentError(
    'Files go into a folder, not to standard output. Name one, such as "results".',
  )
}

/** The input or output that goes with the files of --file, which need none. */
export function readValueBeside(flags: ValueFlags & { file?: string[] }): Promise<Json> | Json {
  return flags.file !== undefined && (flags.text ?? flags.input) === undefined
    ? ''
    : readValue(flags, UTF8_OR_FILE)
}

/** Makes a request with the files of --file. */
export function withFiles<T>(
  { client }: Context,
  paths: string[] | undefined,
  request: (files: Uploads | undefined) => Promise<T>,
): Promise<T> {
  const piped = paths?.filter((path) => path === '-').length ?? 0
  if (piped > 1 || (piped === 1 && process.stdin.readableEnded))
    throw new UsageError(
      'standard input can be read only once',
      'Give - to one argument, and name files for the rest.',
    )
  const sources = paths?.map((path) => (path === '-' ? { name: 'stdin', bytes: process.stdin } : path))
  const slow = setTimeout(() => note('storing the files on this node'), QUIET_MS)
  return withUploads(client, sources, (files) => {
    clearTimeout(slow)
    return request(files)
  }).finally(() => clearTimeout(slow))
}

export async function saveFiles(
  { client }: Context,
  id: string,
  files: TaskFile[],
  into: string,
): Promise<string[]> {
  // A signal's own ending would leave the unfinished file behind.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const)
    process.once(signal, () => process.exit(128 + constants.signals[signal]))
  const paths: string[] = []
  for (const file of files) {
    const [path = ''] = await client.files.save(id, [file], into)
    note(`saved ${path} (${sizeText(file.size)})`)
    paths.push(path)
  }
  return paths
}

/** Writes the files that came back, or says how to. The task gains their paths, as `saved`. */
export async function saveOutputs(
  context: Context,
  task: Task,
  into: string | undefined,
): Promise<Task & { saved?: string[] }> {
  const { id, state, outputFiles = [], outputFilesReleased } = task
  const again = `"anp-node task wait ${id} --out DIR"`
  if (state !== 'completed') return task
  if (into === undefined) {
    if (outputFiles.length > 0 && !outputFilesReleased && !context.json)
      note(
        advise(
          `${outputFiles.length === 1 ? 'A file' : `${outputFiles.length} files`} came back, which ${again} saves.`,
        ),
      )
    return task
  }
  try {
    return { ...task, saved: await saveFiles(context, id, outputFiles, into) }
  } catch (error) {
    const { code, message, hint = '' } = toProblem(error)
    if (code === 'internal' || code === 'gone') throw error
    throw new CliError(code, message, `${hint} The node keeps the files: run ${again}.`.trim())
  }
}
