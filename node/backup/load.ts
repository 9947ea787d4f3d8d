import { createHash } from 'node:crypto'
import type { Bucket } from '../core/buckets/bucket.ts'
import { checkFormat } from '../core/store/format.ts'
import type { Store } from '../core/store/store.ts'
import { unlockOf } from '../identity/index.ts'
import { decodeFrames, type Frame, type Header, type Totals } from './frames.ts'

export type Summary = Pick<Header, 'did' | 'createdAt'> & Totals & { format: number }

export interface Destination {
  store: Store
  bucket: Bucket
}

export interface Loaded {
  header: Header
  summary: Summary & { damagedBlobs: number }
}

export const summaryOf = ({ did, createdAt, format }: Header, totals: Totals): Summary => ({
  did,
  createdAt,
  format: Number(format),
  ...totals,
})

/** Reads the frames to their end, into a store and a bucket where those are given. */
export async function loadFrames(bytes: AsyncIterable<Uint8Array>, into?: Destination): Promise<Loaded> {
  const frames = decodeFrames(bytes)
  try {
    const header = (await frames.next()).value?.value as Header
    checkFormat(header.format, undefined, 'backup')
    await unlockOf(header.keys, header.unlock, 'the backup')
    let totals: Totals | undefined
    let damagedBlobs = 0
    for (let next = await frames.next(); !next.done; next = await frames.next()) {
      const { kind, value } = next.value
      if (kind === 'entries') await into?.store.commit({ put: value })
      if (kind === 'blob' && !(await readBlob(frames, value, into?.bucket))) damagedBlobs++
      if (kind === 'end') totals = value
    }
    return { header, summary: { ...summaryOf(header, totals as Totals), damagedBlobs } }
  } finally {
    await frames.return(undefined)
  }
}

/** Says whether the blob is sound, as far as can be told. One that is not must not keep all else from being restored. */
async function readBlob(
  frames: AsyncGenerator<Frame>,
  { name, size }: { name: string; size: number },
  bucket?: Bucket,
): Promise<boolean> {
  const hash = createHash('sha256')
  let left = size
  async function* chunks(): AsyncGenerator<Uint8Array> {
    while (left > 0) {
      const frame = (await frames.next()).value as Frame
      if (frame.kind !== 'bytes') return
      left -= frame.value.length
      hash.update(frame.value)
      yield frame.value
    }
  }
  if (bucket === undefined) for await (const _chunk of chunks());
  else await bucket.put(name, size, chunks())
  if (left > 0) await bucket?.remove(name)
  // An artifact is named by its digest.
  return left > 0 || name.startsWith('attachments/') || name.endsWith(`/${hash.digest('hex')}`)
}
