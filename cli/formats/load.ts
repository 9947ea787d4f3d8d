// Reads what a path or a URL holds into the one model.
import { constants } from 'node:buffer'
import { createReadStream, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs'
import { basename, join } from 'node:path'
import { decodeText } from '../../config/text-file.ts'
import { codeOf } from '../../did/refusal.ts'
import { isMarkdown } from '../../protocol/formats/folder.ts'
import { detect, formatNamed, readAs } from '../../protocol/formats/index.ts'
import type { Loss } from '../../protocol/formats/loss.ts'
import type { Bundle } from '../../protocol/formats/model.ts'
import { pack, verifyPack } from '../../protocol/formats/pack.ts'
import { redact } from '../../protocol/formats/redact.ts'
import { type InFile, Source } from '../../protocol/formats/source.ts'
import { CliError, UsageError } from '../errors.ts'
import { isServer, readServer } from './server.ts'
import { isZip, MAX_FILES, MAX_UNPACKED, readZip, tooLarge } from './zip.ts'

export interface LoadFlags {
  format?: string | undefined
  encoding?: string | undefined
  publisher?: string[] | undefined
}

export interface Loaded {
  format: string
  bundle: Bundle
  /** The same for the same source. */
  origin: string
  publisher?: string | undefined
}

type Found = { files: Map<string, InFile>; name: string; isFolder: boolean; origin: string }

const noteLink = (loss: Loss, path: string): void =>
  loss.add(
    'refused',
    redact(path),
    'it is a link or a device, which is not followed',
    'Import what it points to, if that lies elsewhere.',
  )

function readFolder(root: string, loss: Loss): Map<string, InFile> {
  const files = new Map<string, InFile>()
  const folders = ['']
  let total = 0
  for (const folder of folders) {
    for (const entry of readdirSync(join(root, folder), { withFileTypes: true }).sort((a, b) =>
      a.name < b.name ? -1 : 1,
    )) {
      const path = folder + entry.name
      if (['.git', 'node_modules', '.venv', '__pycache__', '.DS_Store'].includes(entry.name))
        loss.add('refused', redact(path), "it is a tool's own", 'Nothing.')
      else if (entry.isDirectory()) folders.push(`${path}/`)
      else if (!entry.isFile()) noteLink(loss, path)
      else {
        const { size, mtime } = statSync(join(root, path))
        if ((total += size) > MAX_UNPACKED) throw tooLarge(root)
        if (files.size >= MAX_FILES) throw tooLarge(root, `${MAX_FILES} files`)
        files.set(path, { bytes: readFileSync(join(root, path)), modified: mtime.toISOString() })
      }
    }
  }
  return files
}

/** A pipe has no size to check beforehand, and may never end. */
async function readPipe(path: string): Promise<Buffer> {
  const pipe: AsyncIterable<Buffer> = path === '-' ? process.stdin : createReadStream(path)
  const chunks: Buffer[] = []
  let size = 0
  for await (const chunk of pipe) {
    if ((size += chunk.length) > MAX_UNPACKED) throw tooLarge(path === '-' ? 'the input' : path)
    chunks.push(chunk)
  }
  return Buffer.concat(chunks)
}

/** People zip a folder, and not what is in it. */
function withoutTopFolder(files: Map<string, InFile>): Map<string, InFile> {
  const tops = new Set([...files.keys()].map((path) => /^[^/]*\//.exec(path)?.[0] ?? ''))
  const [top = ''] = tops
  return tops.size === 1 ? new Map([...files].map(([path, file]) => [path.slice(top.length), file])) : files
}

async function find(path: string, loss: Loss): Promise<Found> {
  const lone = (name: string, file: InFile, origin: string): Found => ({
    files: new Map([[name, file]]),
    name,
    isFolder: false,
    origin,
  })
  if (isServer(path)) return lone('store.json', { bytes: await readServer(path, loss) }, new URL(path).origin)
  const [name, origin] = path === '-' ? ['input', '-'] : [basename(realpathSync(path)), realpathSync(path)]
  const stats = path === '-' ? undefined : statSync(path)
  if (stats?.isDirectory()) return { files: readFolder(path, loss), name, isFolder: true, origin }
  if ((stats?.size ?? 0) > MAX_UNPACKED) throw tooLarge(path)
  const bytes = stats?.isFile() ? readFileSync(path) : await readPipe(path)
  if (!isZip(bytes))
    return lone(
      path === '-' ? name : basename(path),
      { bytes, modified: stats?.mtime.toISOString() },
      isMarkdown(path) ? join(origin, '..') : origin,
    )
  const files = withoutTopFolder(await readZip(bytes, path, (link) => noteLink(loss, link)))
  const [only, second] = files
  return only !== undefined && second === undefined
    ? lone(...only, origin)
    : { files, name, isFolder: true, origin }
}

/** Streaming, since some releases of Node otherwise read Windows-1252 as Latin-1. */
function decodeAs(bytes: Uint8Array, encoding: string): string {
  const decoder = new TextDecoder(encoding, { fatal: true })
  return decoder.decode(bytes, { stream: true }) + decoder.decode()
}

function decoding(encoding: string | undefined, loss: Loss): (bytes: Uint8Array, path: string) => string {
  const guessed = new Set<string>()
  return (bytes, path) => {
    try {
      return decodeText(bytes, path, 'If it is text, name its encoding, as in --encoding gbk.')
    } catch (error) {
      // No encoding would help, since the text cannot be held in a string.
      if (bytes.length > constants.MAX_STRING_LENGTH)
        throw tooLarge(path, 'the text that one file may have, just under 512MiB')
      if (encoding !== undefined) {
        try {
          return decodeAs(bytes, encoding)
        } catch {
          throw new CliError(
            'invalid_input',
            `${path} cannot be read as ${encoding}`,
            'Name an encoding such as windows-1252, gbk or shift_jis.',
          )
        }
      }
      // Western text has a few such letters among plain ones. Any other script has runs of them, and so has UTF-8 with a flaw.
      const latin = Buffer.from(bytes).toString('latin1')
      if (/\0|[\x80-\xff]{3}|[\xc2-\xdf][\x80-\xbf]|[\xc2-\xff]$/.test(latin)) throw error
      if (!guessed.has(path))
        loss.add(
          'degraded',
          path,
          'it is not UTF-8, and was read as Windows-1252',
          'If its accents are wrong, import it again with --encoding.',
        )
      guessed.add(path)
      return decodeAs(bytes, 'windows-1252')
    }
  }
}

/** `trusted` gives the publishers whose packs are taken. */
export async function load(
  path: string,
  flags: LoadFlags,
  loss: Loss,
  trusted: () => Promise<string[]>,
): Promise<Loaded> {
  const named = flags.format === undefined ? undefined : formatNamed(flags.format)
  const found = await find(path, loss).catch((error: unknown) => {
    if (!(error instanceof Error && 'syscall' in error)) throw error
    if (codeOf(error) === 'ENOENT')
      throw new CliError('not_found', `there is no file or folder ${path}`, 'Check the path.')
    throw new CliError(
      'system',
      `cannot read ${(error as NodeJS.ErrnoException).path ?? path}: ${codeOf(error)}`,
      'Check who may read it.',
    )
  })
  for (const name of found.files.keys()) {
    if (redact(name) === name) continue
    found.files.delete(name)
    loss.add(
      'secret_omitted',
      redact(name),
      'its name holds a secret, so it is left out',
      'Rename it, and import again.',
    )
  }
  if (found.files.size === 0)
    throw new CliError('invalid_input', `${redact(path)} holds no file that can be read`)
  const source = new Source({ ...found, loss, decode: decoding(flags.encoding, loss) })
  // A pack's files are not read under another name, unverified.
  if (named !== undefined && named !== pack && pack.detect(source))
    throw new UsageError(`${path} is a pack`, 'Leave out --format.')
  const format = named ?? detect(source)
  const publisher =
    format === pack && pack.detect(source)
      ? await verifyPack(source, [...(flags.publisher ?? []), ...(await trusted())])
      : undefined
  const bundle = readAs(format, source)
  return { format: format.name, bundle, origin: bundle.origin ?? found.origin, publisher }
}
