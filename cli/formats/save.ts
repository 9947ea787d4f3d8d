// Writes the one model in a format: to a file, a folder, a ZIP or a server.
import { randomUUID } from 'node:crypto'
import {
  existsSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { formatSize } from '../../config/units.ts'
import type { JsonObject } from '../../did/json.ts'
import { codeOf } from '../../did/refusal.ts'
import { agentProtocol } from '../../protocol/formats/agent-protocol.ts'
import { formatNamed, selectFor, writerOf } from '../../protocol/formats/index.ts'
import type { Loss } from '../../protocol/formats/loss.ts'
import type { Bundle, Format, OutFile } from '../../protocol/formats/model.ts'
import { pack, seal } from '../../protocol/formats/pack.ts'
import type { PackFacts } from '../../protocol/formats/pack-manifest.ts'
import { CliError, UsageError } from '../errors.ts'
import { writeWhole } from '../out-file.ts'
import { isServer, writeServer } from './server.ts'
import { MAX_FILES, MAX_UNPACKED, zipOf } from './zip.ts'

export interface SaveOptions {
  out: string
  format: Format
  conversations?: boolean | undefined
  dryRun?: boolean | undefined
  space: string
  sign: (facts: PackFacts) => Promise<JsonObject>
}

/** Without a name it is a pack, unless the target's own name is that of another format. */
export function formatFor(out: string, name: string | undefined): Format {
  const implied = isServer(out)
    ? agentProtocol.name
    : out.endsWith('.af')
      ? 'af'
      : out.endsWith('.agf.yaml')
        ? 'agf'
        : pack.name
  const format = formatNamed(name ?? implied)
  writerOf(format)
  if (isServer(out) && format !== agentProtocol)
    throw new UsageError(`a server takes only ${agentProtocol.name}`, 'Name a file, or leave out the format.')
  return format
}

/** It appears whole or not at all. */
function writeFolder(out: string, files: OutFile[]): void {
  const stage = join(dirname(resolve(out)), `.anp-node-${randomUUID()}.partial`)
  try {
    mkdirSync(stage, { mode: 0o700 })
    for (const { path, data, modified } of files) {
      mkdirSync(dirname(join(stage, path)), { recursive: true })
      writeFileSync(join(stage, path), data, { flag: 'wx', flush: true })
      if (modified !== undefined) utimesSync(join(stage, path), new Date(modified), new Date(modified))
    }
    renameSync(stage, resolve(out))
  } catch (error) {
    rmSync(stage, { recursive: true, force: true })
    throw new CliError(
      'system',
      `cannot write ${out}: ${codeOf(error)}`,
      'Check that its parent exists, may be written to and has room.',
    )
  }
}

const unimportable = (most: string): CliError =>
  new CliError(
    'too_large',
    `the pack would hold more than the ${most} that an import takes`,
    'Export it in parts, with --prefix.',
  )

function checkImportable(files: OutFile[]): void {
  if (files.length > MAX_FILES) throw unimportable(`${MAX_FILES} files`)
  if (files.reduce((sum, { data }) => sum + Buffer.byteLength(data), 0) > MAX_UNPACKED)
    throw unimportable(formatSize(MAX_UNPACKED))
}

/** Gives how many records it holds. */
export async function save(
  given: Bundle,
  loss: Loss,
  { out, format, conversations = false, dryRun, space, sign }: SaveOptions,
): Promise<number> {
  const writer = writerOf(format)
  const bundle = selectFor(writer, given, loss, conversations)
  const files = writer.write(bundle, loss)
  const [first, second] = files
  if (first === undefined || given.entries.length + given.tombstones.length === 0)
    throw new CliError(
      'not_found',
      `there is nothing that ${format.name} has a place for`,
      'A role or skill must be approved first. A pack takes everything.',
    )
  if (format === pack) checkImportable(files)
  const isZipped = format === pack || out.endsWith('.zip')
  const isFolder = !isZipped && !isServer(out) && (writer.isFolder || second !== undefined)
  if (isFolder && existsSync(out) && !(statSync(out).isDirectory() && readdirSync(out).length === 0))
    throw new CliError(
      'conflict',
      `this export is a folder, and ${out} is there already`,
      'Name a new or empty folder, or a .zip file.',
    )
  if (isServer(out)) loss.add('degraded', 'times', 'a server dates what it is given by its own clock')
  if (dryRun) return bundle.entries.length
  if (isServer(out)) await writeServer(out, first.data as string)
  else if (isFolder) writeFolder(out, files)
  else {
    const facts = { space, records: bundle.entries.length, tombstones: bundle.tombstones.length }
    await writeWhole(out, async (write) => {
      const whole = format === pack ? await seal(files, facts, sign) : files
      // An import counts the manifest and the checksums too.
      if (format === pack) checkImportable(whole)
      let bytes = 0
      for await (const chunk of isZipped ? zipOf(whole) : [first.data]) {
        // What does not compress is larger as a ZIP.
        if (format === pack && (bytes += chunk.length) > MAX_UNPACKED)
          throw unimportable(formatSize(MAX_UNPACKED))
        await write(chunk)
      }
    })
  }
  return bundle.entries.length
}
