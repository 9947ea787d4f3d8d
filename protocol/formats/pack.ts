// Our own pack. The signed manifest names the checksums, and those name every other file.
import { z } from 'zod'
import { toBase64url } from '../../did/encoding.ts'
import { type Json, type JsonObject, parseJson } from '../../did/json.ts'
import { messageOf, Refusal } from '../../did/refusal.ts'
import { findAnchor } from '../anchor.ts'
import { AnyObject, readShape, Time } from '../shape.ts'
import { Content, RecordKey } from '../spaces/record.ts'
import { Signers } from '../spaces/signers.ts'
import { type Format, type OutFile, sha256 } from './model.ts'
import { Manifest, type PackFacts, TYPE } from './pack-manifest.ts'
import { objectsIn, type Source } from './source.ts'

const [MANIFEST, CHECKSUMS, RECORDS, TOMBSTONES] = [
  'manifest.json',
  'checksums.json',
  'records.jsonl',
  'tombstones.jsonl',
]

const Line = z.object({
  key: RecordKey,
  content: Content,
  history: z.array(Content).optional(),
  isRemoved: z.boolean().optional(),
})
const Stone = z.object({ key: RecordKey, reason: z.string(), at: Time.optional() })

/** The files of a pack, from those that its writer gave. */
export async function seal(
  files: OutFile[],
  facts: Omit<PackFacts, 'checksums'>,
  sign: (facts: PackFacts) => Promise<JsonObject>,
): Promise<OutFile[]> {
  const checksums = `${JSON.stringify(Object.fromEntries(files.map(({ path, data }) => [path, sha256(data)])), null, 2)}\n`
  const manifest = await sign({ ...facts, checksums: sha256(checksums) })
  return [
    { path: MANIFEST, data: `${JSON.stringify(manifest, null, 2)}\n` },
    { path: CHECKSUMS, data: checksums },
    ...files,
  ]
}

/** Gives its publisher. `trusted` are DIDs, or the did:keys of their root keys. */
export async function verifyPack({ files }: Source, trusted: string[]): Promise<string> {
  const altered = (why: string): Refusal =>
    new Refusal('bad_signature', `the pack has been changed since it was signed: ${why}`, {
      hint: 'Get it again from its publisher. Nothing was read from it.',
    })
  const bytesOf = (path: string): Uint8Array => {
    const file = files.get(path)
    if (file === undefined) throw altered(`it has no ${path}`)
    return file.bytes
  }
  const signed = readShape(AnyObject, parseJson(bytesOf(MANIFEST)), "the pack's manifest")
  const { publisher, documents, checksums } = readShape(Manifest, signed, "the pack's manifest")
  let signers: Signers
  try {
    signers = new Signers(documents)
    signers.verify(signed, publisher, 'its manifest')
  } catch (error) {
    throw altered(messageOf(error))
  }
  const anchors = await Promise.all(
    signers.witnesses().map(async ({ document, keyIds }) => ({
      did: document.did,
      ...(await findAnchor(document, keyIds, { pins: trusted })),
    })),
  )
  if (
    !anchors.some(
      ({ did, anchor }) =>
        did === publisher && (anchor === 'pinned' || (anchor !== 'none' && trusted.includes(did))),
    )
  ) {
    const name = anchors.some(({ anchor }) => anchor === 'none')
      ? 'ROOT-KEY, which "anp-node status" shows there'
      : publisher
    throw new Refusal(
      'forbidden',
      `the pack is signed by ${publisher}, which is not a publisher that you trust`,
      { hint: `If that is whom you expect, add --publisher ${name}` },
    )
  }
  if (sha256(bytesOf(CHECKSUMS)) !== checksums) throw altered('its checksums are not the signed ones')
  const sums = new Map(Object.entries(readShape(AnyObject, parseJson(bytesOf(CHECKSUMS)), 'its checksums')))
  for (const path of new Set([...sums.keys(), ...files.keys(), RECORDS, TOMBSTONES]))
    if (path !== MANIFEST && path !== CHECKSUMS && sha256(bytesOf(path)) !== sums.get(path))
      throw altered(`${path} is not what it was`)
  return publisher
}

const asLines = (values: object[]): Uint8Array =>
  Buffer.concat(values.map((value) => Buffer.from(`${JSON.stringify(value)}\n`)))

export const pack: Format = {
  name: 'pack',
  aliases: ['anp', 'anp-pack'],
  detect: (source) =>
    source.files.has(MANIFEST) &&
    source.isFolder &&
    (source.files.has(RECORDS) || source.raw(MANIFEST).includes(TYPE)),
  read(source, { entries, tombstones, blobs }) {
    const { files, loss } = source
    const linesOf = (file: string): Iterable<[Json, string]> => objectsIn(source.data(file), `${file}#`, loss)
    for (const [line, path] of linesOf(RECORDS)) {
      loss.count('records')
      loss.add('mapped', path, 'it is a record, with its history')
      entries.push({ ...readShape(Line, line, path), path })
    }
    for (const [line, path] of linesOf(TOMBSTONES)) {
      loss.count('tombstones')
      tombstones.push(readShape(Stone, line, path))
    }
    for (const [path, { bytes }] of files)
      if (path.startsWith('blobs/'))
        blobs.set(`sha-256:${toBase64url(Buffer.from(sha256(bytes), 'hex'))}`, bytes)
  },
  writer: {
    takes: () => true,
    carries: 'all',
    hasTombstones: true,
    write: ({ entries, tombstones, blobs }) => [
      {
        path: RECORDS,
        data: asLines(
          entries.map(({ key, content, history, isRemoved }) => ({ key, content, history, isRemoved })),
        ),
      },
      { path: TOMBSTONES, data: asLines(tombstones) },
      ...[...blobs.values()].map((data) => ({ path: `blobs/${sha256(data)}`, data })),
    ],
  },
}
