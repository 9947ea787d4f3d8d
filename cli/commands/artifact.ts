import { createReadStream } from 'node:fs'
import { stat } from 'node:fs/promises'
import { basename } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { isDeepStrictEqual } from 'node:util'
import type { Command } from 'commander'
import { codeOf } from '../../did/refusal.ts'
import { wholeNumber } from '../arguments.ts'
import { action, type Context } from '../context.ts'
import { CliError, UsageError } from '../errors.ts'
import { writeWhole } from '../out-file.ts'
import { printable, printJson } from '../print.ts'
import {
  type MetadataFlags,
  readMetadata,
  type Said,
  type SpaceFlag,
  withMetadata,
  withSpace,
} from '../record-flags.ts'
import { printDecision } from '../record-text.ts'

interface AddFlags extends SpaceFlag, MetadataFlags {
  key?: string
  mediaType?: string
  ifRevision?: number
}

export function addArtifact(program: Command): void {
  const artifact = program.command('artifact').description('keep files in a space, by their content')
  withMetadata(withSpace(artifact.command('add <file>')))
    .description(
      "upload a file, and make a record that names it; its title is the file's name unless you give one",
    )
    .option(
      '--key <artifact/id>',
      "the record's key (default: a new one, unless the space has this file under this title)",
    )
    .option('--media-type <type>', 'such as application/pdf')
    .option('--if-revision <n>', 'replace the file of a record that has this revision', wholeNumber)
    .action(action(add))
  withSpace(
    artifact.command('get <key>').description("write out a record's file, checked against its digest"),
  )
    .requiredOption('--out <file>', 'where to; - is standard output')
    .action(action(get))
}

function requireArtifact(key: string): string {
  if (key.startsWith('artifact/')) return key
  throw new UsageError(`${key} is not the key of an artifact`, 'Such a key reads artifact/<id>.')
}

async function* read(path: string): AsyncGenerator<Buffer> {
  try {
    // A pipe could not be read a second time.
    if (!(await stat(path)).isFile()) throw new UsageError(`${path} is not a regular file`, 'Name a file.')
    yield* createReadStream(path)
  } catch (error) {
    if (error instanceof CliError) throw error
    const code = codeOf(error) === 'ENOENT' ? 'not_found' : 'system'
    throw new CliError(code, `cannot read ${path}: ${codeOf(error)}`, 'Check the path and its permissions.')
  }
}

/** The key is made up, since one drawn from the digest would outlive the file and confirm a guess at it. */
async function addUnnamed(
  context: Context,
  path: string,
  { space, ...said }: SpaceFlag & Said,
): Promise<void> {
  const { client } = context
  const body = await client.artifacts.upload(read(path), { space })
  const added = await client.memory.add({ ...said, space, kind: 'artifact', body })
  const { key, revision, merged, disposition, review, message, receipt } = added
  if (review !== undefined)
    return printDecision(context, { disposition, code: 'needs_review', review, message, receipt })
  context.print({ key, ...body, revision, disposition, merged, receipt }, () => printable(key))
}

async function add(context: Context, path: string, flags: AddFlags): Promise<void> {
  const { client, json } = context
  const { space, key: given, ifRevision, ...metadata } = flags
  const said = await readMetadata(metadata)
  const titled = { title: basename(path), ...said }
  if (given === undefined && ifRevision !== undefined)
    throw new UsageError('--if-revision needs a record', 'Name it with --key.')
  if (given === undefined) return addUnnamed(context, path, { ...titled, space })
  const key = requireArtifact(given)
  // Asked first, so that a forgotten key is refused before its bytes are back on the disk.
  const before = await client.state.get({ space, key }).catch((error: unknown) => {
    if (codeOf(error) !== 'not_found') throw error
    return undefined
  })
  const body = await client.artifacts.upload(read(path), { space })
  if (before !== undefined && ifRevision === undefined) {
    const held: Record<string, unknown> = { ...before, untrusted: before.trust === 'imported' }
    const isSame = Object.entries({ ...said, body }).every(([name, value]) =>
      isDeepStrictEqual(held[name], value),
    )
    if (!isSame) {
      const hint = `Replace it with --if-revision ${before.revision}, or choose another --key.`
      throw new CliError('conflict', `${key} has another file or other metadata`, hint)
    }
    const result = { key, ...body, revision: before.revision, unchanged: true }
    return context.print(result, () => `${printable(key)} has this file already`)
  }
  const outcome = await client.state.put({ ...titled, space, key, body, ifRevision })
  if (json && outcome.disposition === 'commit')
    printJson({ key, ...body, revision: outcome.records[0]?.revision, ...outcome })
  else printDecision(context, outcome)
}

async function get(
  { client, json, print }: Context,
  key: string,
  flags: SpaceFlag & { out: string },
): Promise<void> {
  const { space, out } = flags
  if (out === '-' && json)
    throw new UsageError('--json and --out - both want standard output', 'Name a file.')
  const { body } = await client.state.get({ space, key: requireArtifact(key) })
  const { digest, size } = body as { digest: string; size: number }
  const chunks = client.artifacts.download(digest, { space })
  if (out === '-') return pipeline(chunks, process.stdout, { end: false })
  await writeWhole(out, async (write) => {
    for await (const chunk of chunks) await write(chunk)
  })
  print({ key, digest, size, out }, () => `wrote ${size} bytes to ${printable(out)}`)
}
