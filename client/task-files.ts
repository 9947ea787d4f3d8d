import { createHash, randomUUID } from 'node:crypto'
import { constants, createReadStream, rmSync } from 'node:fs'
import { access, link, lstat, mkdir, open, rename, rm, stat, writeFile } from 'node:fs/promises'
import { basename, dirname, join, parse, resolve } from 'node:path'
import { type AttachmentCalls, downloadChecked } from './attachments.ts'
import type { Calls } from './calls.ts'
import { ApiError, type Connection } from './http.ts'

/** A path that this process reads, or a name with its bytes. */
export type FileSource =
  string | { name: string; bytes: Uint8Array | AsyncIterable<Uint8Array>; mediaType?: string | undefined }

export interface TaskFile {
  id: string
  name: string
  size: number
  digest: string
}

export type Uploads = { id: string; name: string; mediaType?: string | undefined }[]

type Options = { signal?: AbortSignal | undefined }
type ReadFile = (taskId: string, file: TaskFile, options?: Options) => AsyncGenerator<Uint8Array>

export interface TaskFileCalls {
  /** Stores files on the node. The result is the `files` of `tasks.create` or `work.complete`. */
  upload(files: readonly FileSource[], options?: Options): Promise<Uploads>
  /** One of a task's files. It throws at the end unless the bytes match the digest. */
  read: ReadFile
  /**
   * Writes whole files into a folder, and gives their paths. Nothing is overwritten: a file that is there with the
   * same bytes is left as it is, and beside one with others goes `name-2.ext`.
   */
  save(taskId: string, files: readonly TaskFile[], folder: string, options?: Options): Promise<string[]>
}

const READ_BYTES = 2 ** 20

export function readOverHttp(connect: () => Connection): ReadFile {
  return (taskId, { id, digest }, { signal } = {}) => {
    const path = `/v1/tasks/${encodeURIComponent(taskId)}/files/${encodeURIComponent(id)}`
    return downloadChecked(connect(), path, digest, signal)
  }
}

export function taskFileCalls(attachments: AttachmentCalls, read: ReadFile): TaskFileCalls {
  return {
    read,
    async upload(files, { signal } = {}) {
      const uploads = []
      for (const file of files) {
        if (typeof file === 'string') uploads.push(await uploadPath(attachments, file, signal))
        else {
          const { id } = await attachments.upload(file.bytes, { signal })
          uploads.push({ id, name: file.name, mediaType: file.mediaType })
        }
      }
      return uploads
    },
    async save(taskId, files, folder, options) {
      await prepareFolder(folder)
      const paths: string[] = []
      for (const file of files) {
        const saved = saveFile(resolve(folder), file, () => read(taskId, file, options))
        paths.push(await saved.catch((error: unknown) => cannotWrite(folder, error)))
      }
      return paths
    },
  }
}

/** Uploads files for one request. If that fails they are erased, since no later request would name them. */
export async function withUploads<T>(
  { attachments, files }: Pick<Calls, 'attachments'> & { files: TaskFileCalls },
  sources: readonly FileSource[] = [],
  request: (uploads: Uploads | undefined) => Promise<T>,
  options?: Options,
): Promise<T> {
  // A mistake in the last path should not cost the upload of the first.
  for (const source of sources) if (typeof source === 'string') await checkReadable(source)
  const uploads: Uploads = []
  try {
    for (const source of sources) uploads.push(...(await files.upload([source], options)))
    return await request(uploads.length === 0 ? undefined : uploads)
  } catch (error) {
    // The node keeps any that a task or message holds, and erases the rest after a day if this fails too.
    for (const { id } of uploads) await attachments.discard({ id }).catch(() => {})
    throw error
  }
}

const codeOf = (error: unknown): string | undefined =>
  error instanceof Error && 'syscall' in error ? (error as NodeJS.ErrnoException).code : undefined

export async function checkReadable(path: string): Promise<void> {
  const found = await access(path, constants.R_OK)
    .then(() => stat(path))
    .catch((error: unknown) => {
      if (codeOf(error) === 'ENOENT')
        throw new ApiError('not_found', `there is no file ${path}`, 'Check the path.')
      throw new ApiError(
        'system',
        `cannot read ${path}: ${codeOf(error)}`,
        'Check the path and its permissions.',
      )
    })
  if (found.isDirectory()) {
    throw new ApiError('invalid_input', `${path} is a folder`, 'Name each file, or pack it in an archive.')
  }
}

async function uploadPath(
  attachments: AttachmentCalls,
  path: string,
  signal: AbortSignal | undefined,
): Promise<{ id: string; name: string }> {
  await checkReadable(path)
  const file = await open(path)
  const bytes = file.createReadStream({ highWaterMark: READ_BYTES })
  try {
    // A pipe has no size.
    const size = (await file.stat()).size || undefined
    return { id: (await attachments.upload(bytes, { size, signal })).id, name: basename(path) }
  } catch (error) {
    if (!(error instanceof ApiError) || error.code !== 'too_large') throw error
    throw new ApiError(error.code, `${path}: ${error.message}`, error.hint)
  } finally {
    bytes.destroy()
  }
}

/** Makes the folder, or says why files could not be written there. */
export async function prepareFolder(folder: string): Promise<void> {
  await mkdir(folder, { recursive: true })
    .then(() => access(folder, constants.W_OK))
    .catch((error: unknown) => cannotWrite(folder, error))
}

function cannotWrite(folder: string, error: unknown): never {
  if (codeOf(error) === undefined) throw error
  if (codeOf(error) === 'EEXIST' && (error as NodeJS.ErrnoException).syscall === 'mkdir')
    throw new ApiError(
      'invalid_input',
      `${folder} is not a folder`,
      'Name a folder. The files keep their own names in it.',
    )
  const hint = 'Name a folder that may be written to and has room.'
  throw new ApiError('system', `cannot write into ${folder}: ${codeOf(error)}`, hint, error)
}

async function saveFile(
  folder: string,
  file: TaskFile,
  bytes: () => AsyncIterable<Uint8Array>,
): Promise<string> {
  if (dirname(join(folder, file.name)) !== folder || /[/\\]/.test(file.name))
    throw new ApiError('invalid_input', `${JSON.stringify(file.name)} is not a plain file name`)
  const { name: stem, ext } = parse(file.name)
  const partial = join(folder, `.anp-node-${randomUUID()}.partial`)
  const removeNow = (): void => rmSync(partial, { force: true })
  let isWritten = false
  process.once('exit', removeNow)
  try {
    for (let count = 1; ; count++) {
      const path = join(folder, count === 1 ? file.name : `${stem}-${count}${ext}`)
      const found = await lstat(path).catch(() => undefined)
      if (
        found?.isFile() &&
        found.size === file.size &&
        (await digestOfFile(path).catch(() => '')) === file.digest
      )
        return path
      if (found !== undefined) continue
      if (!isWritten) await writeSynced(partial, bytes())
      isWritten = true
      if (await place(partial, path)) return path
    }
  } finally {
    process.off('exit', removeNow)
    await rm(partial, { force: true })
  }
}

async function writeSynced(path: string, bytes: AsyncIterable<Uint8Array>): Promise<void> {
  const file = await open(path, 'wx', 0o600)
  try {
    await writeFile(file, bytes)
    await file.sync()
  } finally {
    await file.close()
  }
}

/** Gives the file its name, unless another has just taken that. A rename would replace the other. */
async function place(partial: string, path: string): Promise<boolean> {
  try {
    await link(partial, path).catch(async (error: unknown) => {
      if (codeOf(error) === 'EEXIST') throw error
      // Some file systems have no hard links. There the name is claimed first.
      await (await open(path, 'wx', 0o600)).close()
      await rename(partial, path)
    })
    return true
  } catch (error) {
    if (codeOf(error) === 'EEXIST') return false
    throw error
  }
}

export async function digestOfFile(path: string): Promise<string> {
  const hash = createHash('sha256')
  for await (const chunk of createReadStream(path, { highWaterMark: READ_BYTES }))
    hash.update(chunk as Buffer)
  return `sha-256:${hash.digest('base64url')}`
}
