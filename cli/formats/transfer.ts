// The three commands: `import`, `export` and `convert`.
import { randomBytes } from 'node:crypto'
import { existsSync, realpathSync } from 'node:fs'
import { buffer } from 'node:stream/consumers'
import { open, readJson } from '../../client/http.ts'
import { codeOf, messageOf } from '../../did/refusal.ts'
import type { Imported } from '../../node/formats/index.ts'
import { blobsIn } from '../../protocol/formats/index.ts'
import { Loss } from '../../protocol/formats/loss.ts'
import { type Bundle, emptyBundle } from '../../protocol/formats/model.ts'
import { pack } from '../../protocol/formats/pack.ts'
import { keyPublisher } from '../../protocol/formats/pack-manifest.ts'
import { redact, redactAddress } from '../../protocol/formats/redact.ts'
import { isGoverned, kindOf } from '../../protocol/spaces/record.ts'
import { readPages } from '../arguments.ts'
import { type Context, connect } from '../context.ts'
import { UsageError } from '../errors.ts'
import { writeWhole } from '../out-file.ts'
import { Progress } from '../progress.ts'
import { type LoadFlags, load } from './load.ts'
import { type Report, toHtml, toSummary } from './report.ts'
import { formatFor, save } from './save.ts'

export interface Flags extends LoadFlags {
  space?: string
  origin?: string
  prefix?: string
  out?: string
  conversations?: boolean
  dryRun?: boolean
  html?: string
}

/** The issuer set whose members' packs are taken. */
const PUBLISHERS = 'publishers'
const LINES_PER_CHUNK = 200
const SHOWN_FROM = 2000

/** The page is opened first, so that a path which cannot be written stops the work before it begins. */
async function reporting(
  { print }: Context,
  { html, dryRun = false }: Flags,
  run: (loss: Loss) => Promise<[headline: string, facts: { format: string }]>,
): Promise<void> {
  const loss = new Loss()
  const finish = async (write?: (text: string) => Promise<unknown>): Promise<[string, Report]> => {
    const [headline, facts] = await run(loss)
    const report = { ...facts, dryRun, counts: loss.counts, loss: loss.items() }
    await write?.(toHtml(headline, report))
    return [headline, report]
  }
  const [headline, report] = await (html === undefined ? finish() : writeWhole(html, finish))
  print(report, () => toSummary(headline, report))
}

async function send(
  { home, client }: Context,
  { entries, tombstones }: Bundle,
  query: Record<string, string>,
): Promise<Imported> {
  const lines = [
    ...entries.map(({ path: _path, ...entry }) => entry),
    ...tombstones.map(({ key, reason }) => ({ tombstone: { key, reason } })),
  ]
  async function* body(): AsyncGenerator<Uint8Array> {
    for (let at = 0; at < lines.length; at += LINES_PER_CHUNK)
      yield Buffer.from(
        lines
          .slice(at, at + LINES_PER_CHUNK)
          .map((line) => `${JSON.stringify(line)}\n`)
          .join(''),
      )
  }
  const progress = new Progress()
  const show = (done: number): boolean =>
    lines.length >= SHOWN_FROM && progress.show(`importing: ${done} of ${lines.length} records`)
  show(0)
  const timer = setInterval(
    () =>
      void client.transfers.progress({ space: query.space }).then(
        ({ done }) => done > 0 && show(done),
        () => {},
      ),
    1000,
  )
  try {
    const connection = connect(home)
    const response = await open(connection, {
      method: 'PUT',
      path: `/v1/import?${new URLSearchParams(query).toString()}`,
      body: body(),
    })
    return (await readJson(response, connection.url)) as Imported
  } finally {
    clearInterval(timer)
  }
}

/** Only those that the import will name, so that the bytes of a forgotten file do not come back either. */
async function uploadBlobs(
  { client }: Context,
  { blobs }: Bundle,
  wants: string[],
  space: string,
  loss: Loss,
): Promise<void> {
  for (const digest of new Set(wants)) {
    const bytes = blobs.get(digest)
    if (bytes === undefined) continue
    await client.artifacts.upload(bytes, { space }).catch((error: unknown) => {
      if (codeOf(error) !== 'secret_detected') throw error
      loss.add('secret_omitted', 'blobs', messageOf(error))
    })
  }
}

export function runImport(context: Context, path: string, flags: Flags): Promise<void> {
  const { client } = context
  const { space = 'default', dryRun = false } = flags
  return reporting(context, flags, async (loss) => {
    // Asked first, since a token that may not import need not wait for the reading.
    await client.transfers.progress({ space })
    const { format, bundle, origin, publisher } = await load(path, flags, loss, async () => {
      const { did, rootKey } = await client.node.status()
      const { items } = await readPages({ limit: Number.POSITIVE_INFINITY }, client.trust.list)
      return [did, rootKey, ...(items.find(({ name }) => name === PUBLISHERS)?.issuers ?? [])]
    })
    const chosen =
      flags.origin !== undefined && existsSync(flags.origin) ? realpathSync(flags.origin) : flags.origin
    const query = { space, format, origin: chosen ?? origin, isOriginChosen: String(chosen !== undefined) }
    if (bundle.blobs.size > 0 && !dryRun)
      await uploadBlobs(
        context,
        bundle,
        (await send(context, bundle, { ...query, dryRun: 'true' })).wants,
        space,
        loss,
      )
    const {
      remarks,
      review,
      wants: _wants,
      ...tally
    } = await send(context, bundle, { ...query, dryRun: String(dryRun) })
    const pathOf = (line: number): string => bundle.entries[line]?.path ?? 'tombstones'
    for (const { line, status, reason, action } of remarks) loss.add(status, pathOf(line), reason, action)
    for (const { line, key, why } of review) {
      const noun = isGoverned(key) ? kindOf(key) : 'review'
      loss.add(
        'degraded',
        pathOf(line),
        `it waits in review: ${why}`,
        `See "anp-node ${noun} list${space === 'default' ? '' : ` --space ${space}`}".`,
      )
    }
    const { created, revised, unchanged, refused, forgotten } = tally
    const imported = created + revised + review.length
    const parts = Object.entries({
      new: created,
      revised,
      'waiting in review': review.length,
      unchanged,
      refused,
      'closed by tombstones': forgotten,
    })
    const said =
      parts.flatMap(([name, count]) => (count === 0 ? [] : `${count} ${name}`)).join(', ') || 'no records'
    const waiting = review.map(({ key, id }) => ({ key, id }))
    const facts = {
      format,
      space,
      publisher,
      imported,
      skipped: unchanged + refused,
      ...tally,
      review: waiting,
    }
    return [`${dryRun ? 'would import' : 'imported'} ${format} into ${space}: ${said}`, facts]
  })
}

async function readSpace(
  { client }: Context,
  { space, prefix = '', dryRun }: Flags,
  format: string,
  loss: Loss,
): Promise<Bundle> {
  const { through, origin, waiting } = await client.transfers.begin({ space, format, dryRun })
  const bundle = { ...emptyBundle(), origin }
  const isWanted = (key: string): boolean => key.startsWith(prefix)
  for (const key of waiting.filter(isWanted))
    loss.add('refused', key, 'it waits in review', 'Approve it, and export again.')
  const progress = new Progress()
  let cursor: string | undefined
  do {
    const page = await client.transfers.records({ space, through, cursor, history: format === pack.name })
    for (const item of page.items) if (isWanted(item.key)) bundle.entries.push({ ...item, path: item.key })
    bundle.tombstones.push(...page.tombstones.filter(({ key }) => isWanted(key)))
    for (const key of page.withheld.filter(isWanted))
      loss.add('refused', key, 'consent to its leaving this node is withdrawn', 'Nothing.')
    for (const key of page.merging.filter(isWanted))
      loss.add('degraded', key, 'it leaves as a plain record, which no longer merges')
    if (bundle.entries.length >= SHOWN_FROM) progress.show(`exporting: ${bundle.entries.length} records`)
    cursor = page.next
  } while (cursor !== undefined)
  for (const digest of format === pack.name ? new Set(bundle.entries.flatMap(blobsIn)) : [])
    bundle.blobs.set(digest, await buffer(client.artifacts.download(digest, { space })))
  return bundle
}

const recordsText = (count: number): string => `${count} ${count === 1 ? 'record' : 'records'}`
const shown = (out: string): string => redact(redactAddress(out, () => {}))

export function runExport(context: Context, flags: Flags & { out: string }): Promise<void> {
  const { out, space = 'default', dryRun } = flags
  const format = formatFor(out, flags.format)
  return reporting(context, flags, async (loss) => {
    const bundle = await readSpace(context, flags, format.name, loss)
    const exported = await save(bundle, loss, {
      ...flags,
      format,
      space,
      sign: context.client.transfers.sign,
    })
    return [
      `${dryRun ? 'would export' : 'exported'} ${recordsText(exported)} of ${space} as ${format.name} to ${shown(out)}`,
      { format: format.name, space, exported, path: shown(out) },
    ]
  })
}

export function runConvert(
  context: Context,
  path: string,
  flags: Flags & { out: string; from?: string; to?: string },
): Promise<void> {
  const { out, dryRun } = flags
  if (existsSync(out) && existsSync(path) && realpathSync(out) === realpathSync(path))
    throw new UsageError('the output would replace the input', 'Name another file.')
  const format = formatFor(out, flags.to ?? flags.format)
  return reporting(context, flags, async (loss) => {
    const { format: from, bundle } = await load(path, { ...flags, format: flags.from }, loss, () =>
      Promise.resolve([]),
    )
    // With no node there is no lasting key, so a pack gets a publisher of its own.
    const { did, sign } = keyPublisher(randomBytes(32))
    const publisher = format === pack && !dryRun ? did : undefined
    const exported = await save(bundle, loss, { ...flags, format, space: 'converted', sign })
    const advice = publisher === undefined ? '' : `; import it with --publisher ${publisher}`
    return [
      `${dryRun ? 'would convert' : 'converted'} ${recordsText(exported)} from ${from} to ${format.name}, at ${shown(out)}${advice}`,
      { from, format: format.name, exported, path: shown(out), publisher },
    ]
  })
}
