import { randomUUID } from 'node:crypto'
import { existsSync, realpathSync, rmSync, statSync } from 'node:fs'
import { open, rename } from 'node:fs/promises'
import { constants } from 'node:os'
import { dirname, join } from 'node:path'
import { readTextFile } from '../config/text-file.ts'
import { codeOf } from '../did/refusal.ts'
import { CliError, UsageError } from './errors.ts'

export type Write = (data: string | Uint8Array) => Promise<unknown>

const MAX_KEY_FILE_BYTES = 2 ** 20

/** Whether it is an offline root or a home's key file. Either may be the only copy. */
function holdsKeys(path: string): boolean {
  try {
    if (statSync(path).size > MAX_KEY_FILE_BYTES) return false
    const { scrypt, root, keys } = JSON.parse(readTextFile(path)) as Record<string, unknown>
    return scrypt !== undefined && (root ?? keys) !== undefined
  } catch {
    return false
  }
}

/**
 * Fills an owner-only file beside `path`, which takes its place only when it is complete and on disk. `fill`
 * runs only once that file is open, so a path that cannot be written costs nothing.
 */
export async function writeWhole<T>(path: string, fill: (write: Write) => Promise<T>): Promise<T> {
  if (path === '-') throw new UsageError('this cannot go to standard output', 'Name a file.')
  if (existsSync(path) && !statSync(path).isFile()) {
    throw new UsageError(`${path} is not a regular file`, 'Name a file.')
  }
  if (holdsKeys(path)) {
    throw new CliError(
      'conflict',
      `${path} holds keys, which writing there would destroy`,
      'Name another file.',
    )
  }
  const target = existsSync(path) ? realpathSync(path) : path
  const partial = join(dirname(target), `.anp-node-${randomUUID()}.partial`)
  try {
    const file = await open(partial, 'wx', 0o600)
    process.once('exit', () => rmSync(partial, { force: true }))
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
      process.once(signal, () => process.exit(128 + constants.signals[signal]))
    }
    const result = await fill((text) => file.appendFile(text))
      .then((filled) => file.sync().then(() => filled))
      .finally(() => file.close())
    await rename(partial, target)
    if (process.platform !== 'win32') {
      const folder = await open(dirname(target))
      // Some removable and network file systems cannot sync a folder.
      await folder
        .sync()
        .catch(() => {})
        .finally(() => folder.close())
    }
    return result
  } catch (error) {
    if (!(error instanceof Error && 'syscall' in error)) throw error
    const hint = 'Check that its folder exists, may be written to and has room.'
    throw new CliError('system', `cannot write ${path}: ${codeOf(error)}`, hint)
  }
}
