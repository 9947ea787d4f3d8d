// What of a store belongs to the node, and goes wherever that does.
import { createHash, type Hash } from 'node:crypto'
import { Refusal } from '../../did/refusal.ts'
import type { Bucket, Kept } from '../core/buckets/bucket.ts'
import { BLOB_PLACE } from '../core/buckets/place.ts'
import { isPassing } from '../core/replicas/replicas.ts'
import { FORMAT_KEY, VACANCIES } from '../core/store/format.ts'
import { type Entry, pages, type Reader, type Store } from '../core/store/store.ts'
import { KEYS_KEY } from '../identity/index.ts'
import { BLOB_NAME } from './frames.ts'

const PAGE_CHARS = 4 * 2 ** 20
const OF_THE_PLACE = [FORMAT_KEY, BLOB_PLACE, KEYS_KEY]

const isContent = (key: string): boolean => !isPassing(key) && !OF_THE_PLACE.includes(key)

export async function* contentOf(reader: Reader, prefix = ''): AsyncGenerator<Entry[]> {
  for await (const page of pages(reader, { prefix })) {
    let [part, chars] = [[] as Entry[], 0]
    for (const entry of page.filter(([key]) => isContent(key))) {
      part.push(entry)
      if ((chars += entry[1].length) < PAGE_CHARS) continue
      yield part
      ;[part, chars] = [[], 0]
    }
    if (part.length > 0) yield part
  }
}

/** Files that are still arriving in a bucket are left out, and come again. */
export async function* blobsIn(bucket: Bucket): AsyncGenerator<Kept> {
  for await (const kept of bucket.list('')) if (BLOB_NAME.test(kept.name)) yield kept
}

export async function clear(store: Store, prefix = ''): Promise<void> {
  for await (const page of contentOf(store, prefix)) await store.commit({ delete: page.map(([key]) => key) })
}

const differs = (what: string): Refusal =>
  new Refusal('internal', `${what} did not read back as it was written`, {
    hint: 'Nothing was changed where it came from. Check the disk or the server that it went to.',
  })

/** Puts one store's content in place of another's, and reads it back. The copy has no format, so nothing runs on it yet. */
export async function copyStore(from: Reader, to: Store): Promise<{ entries: number; digest: string }> {
  const take = (hash: Hash, page: Entry[]): void =>
    page.forEach((entry) => hash.update(JSON.stringify(entry)))
  const [written, read] = [createHash('sha256'), createHash('sha256')]
  let entries = 0
  await to.commit({ put: [[FORMAT_KEY, VACANCIES.incomplete]] })
  await clear(to)
  await to.purge([''])
  for await (const page of contentOf(from)) {
    await to.commit({ put: page })
    take(written, page)
    entries += page.length
  }
  for await (const page of contentOf(to)) take(read, page)
  const digest = written.digest('base64url')
  if (read.digest('base64url') !== digest) throw differs('the store')
  return { entries, digest: `sha-256:${digest}` }
}

/** Copies each blob, and reads it back. */
export async function copyBlobs(from: Bucket, to: Bucket): Promise<{ blobs: number; bytes: number }> {
  const totals = { blobs: 0, bytes: 0 }
  for await (const { name, size } of blobsIn(from)) {
    const [written, read] = [createHash('sha256'), createHash('sha256')]
    async function* noted(): AsyncGenerator<Uint8Array> {
      for await (const chunk of from.read(name, 0, size)) {
        written.update(chunk)
        yield chunk
      }
    }
    await to.put(name, size, noted())
    for await (const chunk of to.read(name, 0, Number.POSITIVE_INFINITY)) read.update(chunk)
    if (!read.digest().equals(written.digest())) throw differs(`the blob ${name}`)
    totals.blobs++
    totals.bytes += size
  }
  return totals
}

/** Removes the blobs that no row of the store names, since nothing could ever erase them. */
export async function removeStrays(store: Reader, bucket: Bucket): Promise<void> {
  for await (const { name } of bucket.list('')) {
    const [folder = '', file = ''] = name.split('/')
    const artifact = `${Buffer.from(folder, 'hex').toString()}/sha-256:${Buffer.from(file, 'hex').toString('base64url')}`
    const rows =
      folder === 'attachments'
        ? [`attachment/${file}`]
        : [`artifact/${artifact}`, `artifact-idle/${artifact}`]
    const found = await Promise.all(rows.map((key) => store.get(key)))
    if (name.includes('/') && found.every((row) => row === undefined)) await bucket.remove(name)
  }
}
