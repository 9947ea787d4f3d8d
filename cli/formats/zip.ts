import { isUtf8 } from 'node:buffer'
import { buffer } from 'node:stream/consumers'
import { promisify } from 'node:util'
import { crc32 } from 'node:zlib'
import yauzl from 'yauzl'
import yazl from 'yazl'
import { formatSize } from '../../config/units.ts'
import { messageOf } from '../../did/refusal.ts'
import type { OutFile } from '../../protocol/formats/model.ts'
import type { InFile } from '../../protocol/formats/source.ts'
import { CliError } from '../errors.ts'

export const MAX_UNPACKED = 2 ** 30
export const MAX_FILES = 250_000

export const isZip = (bytes: Uint8Array): boolean =>
  bytes[0] === 0x50 && bytes[1] === 0x4b && (bytes[2] ?? 9) < 8

export const tooLarge = (name: string, most = formatSize(MAX_UNPACKED)): CliError =>
  new CliError(
    'too_large',
    `${name} holds more than ${most}`,
    'Import a part of it at a time. Nothing was written.',
  )

function listEntries(zip: yauzl.ZipFile): Promise<yauzl.Entry[]> {
  return new Promise((resolve, reject) => {
    const entries: yauzl.Entry[] = []
    zip.on('entry', (entry: yauzl.Entry) => {
      entries.push(entry)
      zip.readEntry()
    })
    zip
      .on('end', () => resolve(entries))
      .on('error', reject)
      .readEntry()
  })
}

const UTF8_FLAG = 0x800

/** Without its flag a name is CP437 by the standard, but zip and macOS write UTF-8 and leave the flag off. */
function nameOf({ fileName, fileNameRaw, extraFields }: yauzl.Entry): string {
  // Both agree on dots and slashes, so the library's check of the one holds for the other.
  return isUtf8(fileNameRaw)
    ? yauzl.getFileNameLowLevel(UTF8_FLAG, fileNameRaw, extraFields, false)
    : fileName
}

/** Nothing is unpacked to the disk. The library refuses a name that leaves the folder, and an entry larger than it says. */
export async function readZip(
  bytes: Buffer,
  name: string,
  onLink: (path: string) => void,
): Promise<Map<string, InFile>> {
  try {
    const zip = await promisify<Buffer, yauzl.Options, yauzl.ZipFile>(yauzl.fromBuffer)(bytes, {
      lazyEntries: true,
    })
    if (zip.entryCount > MAX_FILES) throw tooLarge(name, `${MAX_FILES} files and folders`)
    const entries = await listEntries(zip)
    if (entries.reduce((sum, { uncompressedSize }) => sum + uncompressedSize, 0) > MAX_UNPACKED)
      throw tooLarge(name)
    const files = new Map<string, InFile>()
    const open = promisify<yauzl.Entry, NodeJS.ReadableStream>(zip.openReadStream.bind(zip))
    for (const entry of entries) {
      const [path, attributes] = [nameOf(entry), entry.externalFileAttributes]
      if (path.endsWith('/') || /(^|\/)(__MACOSX\/|\.DS_Store$)/.test(path)) continue
      if (files.has(path)) throw new Error(`it holds ${path} twice`)
      if (((attributes >>> 16) & 0o170000) === 0o120000) onLink(path)
      else {
        const unpacked = await buffer(await open(entry))
        if (crc32(unpacked) !== entry.crc32) throw new Error(`${path} is damaged`)
        files.set(path, { bytes: unpacked, modified: entry.getLastModDate().toISOString() })
      }
    }
    return files
  } catch (error) {
    if (error instanceof CliError) throw error
    throw new CliError(
      'invalid_input',
      `${name} is not a whole, safe ZIP file: ${messageOf(error)}`,
      'Save or download it again. Nothing was written.',
    )
  }
}

export function zipOf(files: OutFile[]): AsyncIterable<Uint8Array> {
  const zip = new yazl.ZipFile()
  for (const { path, data, modified } of files)
    zip.addBuffer(Buffer.from(data), path, modified === undefined ? {} : { mtime: new Date(modified) })
  zip.end()
  return zip.outputStream as AsyncIterable<Uint8Array>
}
