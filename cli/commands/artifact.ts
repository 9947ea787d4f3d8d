import { randomUUID } from 'node:crypto'
import { createReadStream } from 'node:fs'
import { stat } from 'node:fs/promises'
import { basename } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import type { Command } from 'commander'
import { digestOfFile } from '../../client/task-files.ts'
import { codeOf } from '../../did/refusal.ts'
import { readPages, wholeNumber } from '../arguments.ts'
import { action, type Context } from '../context.ts'
import { CliError, UsageError } from '../errors.ts'
import { writeWhole } from '../out-file.ts'
import { printable, printJson } from '../print.ts'
import { Progress, progressText } from '../progress.ts'
import {
  type MetadataFlags,
  readMetadata,
  type Said,
  type SpaceFlag,
  type WhoseFlags,
  withFrom,
  withMetadata,
  withTo,
} from '../record-flags.ts'
import { printDecision } from '../record-text.ts'

interface AddFlags extends SpaceFlag, MetadataFlags {
  key?: string
  mediaType?: string
  ifRevision?: number
  to?: string
}

type Body = { digest: string; size: number }

const POLL_WAIT = '1s'
const POLL_MS = 1000
const ASK_MS = 5000

export function addArtifact(program: Command): void {
  const artifact = program.command('artifact').description('keep files in a space, by their content')
  withMetadata(withTo(artifact.command('add <file>')))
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
  withFrom(artifact.command('get <key>').description("write out a record's file, checked against its digest"))
    .requiredOption('--out <file>', 'where to, replacing any file that is there; - is standard output')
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
    yield* createReadStream(path, { highWaterMark: 2 ** 20 })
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

/** Where a proposal goes that names no space. A list that names none is of every space that may be read. */
async function spaceWrittenTo(client: Context['client'], peer: string | undefined): Promise<string> {
  const { items } = await readPages({ limit: Number.POSITIVE_INFINITY }, client.grants.list)
  const [first = 'default', ...others] = new Set(
    items
      .filter(
        ({ role, state, owner, actions }) =>
          role === 'held' && state === 'active' && owner === peer && actions.includes('write'),
      )
      .map(({ space }) => space),
  )
  return others.length === 0 ? first : 'default'
}

/** The peer's record that has this file and says all of this, if the peer can be asked. */
async function findAtPeer(
  { client }: Context,
  path: string,
  whose: { space: string | undefined; from: string },
  said: Said & { key?: string },
): Promise<(Body & { key: string; revision: number }) | undefined> {
  const file = await stat(path).catch(() => undefined)
  if (!file?.isFile()) return undefined
  // What keeps this from being read is told by the proposal, which is stored even while the peer is away.
  const { items } = await readPages({ limit: Number.POSITIVE_INFINITY }, (page) =>
    client.memory.list({ ...whose, ...page, kinds: ['artifact'] }, { signal: AbortSignal.timeout(ASK_MS) }),
  ).catch(() => ({ items: [] }))
  const space = items[0] && (whose.space ?? (await spaceWrittenTo(client, items[0].from)))
  let digest: string | undefined
  for (const record of items) {
    if (record.space !== space) continue
    const { key, revision } = record
    const body = record.body as Body
    const held: Record<string, unknown> = record
    if (
      body.size !== file.size ||
      !Object.entries(said).every(
        ([name, value]) => value === undefined || isDeepStrictEqual(held[name], value),
      )
    )
      continue
    if (body.digest === (digest ??= await digestOfFile(path))) return { key, ...body, revision }
  }
  return undefined
}

/** Waits for as long as the bytes move. If they are held up, the node goes on without us. */
async function addAtPeer(
  context: Context,
  path: string,
  record: Said & { space: string | undefined; to: string; key: string; ifRevision: number | undefined },
): Promise<void> {
  const { client, json } = context
  const { space, to, key } = record
  const body = await client.artifacts.upload(read(path), { space, to })
  // With an id, proposing again only asks how the first stands.
  const proposal = { ...record, body, id: randomUUID() }
  let outcome = await client.state.put(proposal)
  const progress = new Progress()
  while (outcome.disposition === 'queued' && outcome.message?.startsWith('the artifact is on its way')) {
    progress.show(outcome.transfer && progressText('sending', outcome.transfer))
    await sleep(POLL_MS)
    outcome = await client.state.put({ ...proposal, wait: POLL_WAIT })
  }
  if (json && outcome.disposition === 'commit')
    printJson({ key, ...body, revision: outcome.records[0]?.revision, ...outcome })
  else printDecision(context, outcome)
}

/** The node fetches it, and keeps what has come for an hour, so running this again resumes. */
async function fetchFrom(
  { client }: Context,
  asked: { from: string; space: string | undefined; key: string },
): Promise<{ space: string; digest: string; size: number }> {
  for (const progress = new Progress(); ; ) {
    const fetching = await client.artifacts.fetch({ ...asked, wait: POLL_WAIT })
    if (fetching.state === 'here') return fetching
    progress.show(progressText('receiving', fetching), fetching.error)
  }
}

async function add(context: Context, path: string, flags: AddFlags): Promise<void> {
  const { client, json } = context
  const { space, to, key: given, ifRevision, ...metadata } = flags
  const said = await readMetadata(metadata)
  const titled = { title: basename(path), ...said }
  if (given === undefined && ifRevision !== undefined)
    throw new UsageError('--if-revision needs a record', 'Name it with --key.')
  if (to !== undefined) {
    const key = requireArtifact(given ?? `artifact/${randomUUID()}`)
    const twin =
      ifRevision === undefined
        ? await findAtPeer(context, path, { space, from: to }, { ...titled, ...(given && { key }) })
        : undefined
    if (twin !== undefined)
      return context.print({ ...twin, unchanged: true }, () => `${printable(twin.key)} has this file already`)
    return addAtPeer(context, path, { ...titled, space, to, key, ifRevision })
  }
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

async function get(context: Context, key: string, flags: WhoseFlags & { out: string }): Promise<void> {
  const { client, json, print } = context
  const { from, out } = flags
  if (out === '-' && json)
    throw new UsageError('--json and --out - both want standard output', 'Name a file.')
  const asked = { space: flags.space, key: requireArtifact(key) }
  async function find(): Promise<Body & { chunks: AsyncIterable<Uint8Array> }> {
    const { space, digest, size } =
      from === undefined
        ? { ...((await client.state.get(asked)).body as Body), space: flags.space }
        : await fetchFrom(context, { ...asked, from })
    const chunks = client.artifacts.download(digest, from === undefined ? { space } : { space, from, key })
    return { digest, size, chunks }
  }
  if (out === '-') return pipeline((await find()).chunks, process.stdout, { end: false })
  // Nothing is fetched until the file has been opened.
  const { digest, size } = await writeWhole(out, async (write) => {
    const found = await find()
    for await (const chunk of found.chunks) await write(chunk)
    return found
  })
  print({ key, digest, size, out }, () => `wrote ${size} bytes to ${printable(out)}`)
}
