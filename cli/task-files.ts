// A task's files on the command line: --file, --out, and how they are shown.
import { constants } from 'node:os'
import type { Command } from 'commander'
import type { Task } from '../client/delegate.ts'
import { type TaskFile, type Uploads, withUploads } from '../client/task-files.ts'
import { advise } from './advice.ts'
import { collect } from './arguments.ts'
import type { Context } from './context.ts'
import { CliError, toProblem } from './errors.ts'
import { note } from './print.ts'

const UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB']
const QUIET_MS = 1000

export function sizeText(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), UNITS.length - 1)
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${UNITS[power]}`
}

export function filesText(files: TaskFile[] | undefined): string | undefined {
  return files?.map(({ name, size }) => `${name} (${sizeText(size)})`).join(', ')
}

export function transferText({ role, transfer }: Task): string | undefined {
  if (transfer === undefined) return undefined
  const { of, bytes, size } = transfer
  const verb = role === 'requester' && of === 'inputs' ? 'sending' : 'receiving'
  const percent = size === 0 ? 0 : Math.floor((100 * bytes) / size)
  return `${verb}: ${sizeText(bytes)} of ${sizeText(size)} (${percent}%)`
}

export function withFileFlag(command: Command, what: string): Command {
  return command.option('--file <path>', `a file that goes with the ${what}; repeatable`, collect)
}

export function withOutFlag(command: Command): Command {
  return command.option('--out <dir>', 'write the files that come back into this folder; none is overwritten')
}

/** Makes a request with the files of --file. */
export function withFiles<T>(
  { client }: Context,
  paths: string[] | undefined,
  request: (files: Uploads | undefined) => Promise<T>,
): Promise<T> {
  const slow = setTimeout(() => note('storing the files on this node'), QUIET_MS)
  return withUploads(client, paths, (files) => {
    clearTimeout(slow)
    return request(files)
  }).finally(() => clearTimeout(slow))
}

export async function saveFiles(
  { client }: Context,
  id: string,
  files: TaskFile[],
  folder: string,
): Promise<string[]> {
  // A signal's own ending would leave the unfinished file behind.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const)
    process.once(signal, () => process.exit(128 + constants.signals[signal]))
  const paths: string[] = []
  for (const file of files) {
    const [path = ''] = await client.files.save(id, [file], folder)
    note(`saved ${path} (${sizeText(file.size)})`)
    paths.push(path)
  }
  return paths
}

/** Writes the files that came back, or says how to. The task gains their paths, as `saved`. */
export async function saveOutputs(
  context: Context,
  task: Task,
  folder: string | undefined,
): Promise<Task & { saved?: string[] }> {
  const { id, state, outputFiles = [], outputFilesReleased } = task
  const again = `"anp-node task wait ${id} --out DIR"`
  if (state !== 'completed') return task
  if (folder === undefined) {
    if (outputFiles.length > 0 && !outputFilesReleased && !context.json)
      note(
        advise(
          `${outputFiles.length === 1 ? 'A file' : `${outputFiles.length} files`} came back, which ${again} saves.`,
        ),
      )
    return task
  }
  try {
    return { ...task, saved: await saveFiles(context, id, outputFiles, folder) }
  } catch (error) {
    const { code, message, hint = '' } = toProblem(error)
    if (code === 'internal' || code === 'gone') throw error
    throw new CliError(code, message, `${hint} The node keeps the files: run ${again}.`.trim())
  }
}
