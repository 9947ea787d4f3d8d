import type { Home } from '../../config/home.ts'
import { settingsText } from '../../config/load.ts'
import { codeOf } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import type { Bucket, Kept } from '../core/buckets/bucket.ts'
import { FORMAT_KEY } from '../core/store/format.ts'
import type { Store } from '../core/store/store.ts'
import { keyPlaceOf, readPublished } from '../identity/index.ts'
import { blobsIn, contentOf } from './content.ts'
import { BACKUP_VERSION, type Frame, type Totals } from './frames.ts'

/** All that a node has, wherever each part lies. */
export interface Belongings {
  home: Home
  store: Store
  bucket: Bucket
}

/** The store as it stood at one moment, and then the blobs. It holds up no write. */
export async function* dump({ home, store, bucket }: Belongings, nowMs: number): AsyncGenerator<Frame> {
  const totals: Totals = { entries: 0, blobs: 0, bytes: 0 }
  const snapshot = await store.snapshot()
  try {
    // After the snapshot, since keys that are newer than their store can be used, and older ones cannot.
    const keys = (await keyPlaceOf(home, store).read()) ?? ''
    const settings = settingsText(home)
    const [did = '', format = ''] = [(await readPublished(snapshot))?.did, await snapshot.get(FORMAT_KEY)]
    yield {
      kind: 'header',
      value: {
        type: 'Backup',
        version: BACKUP_VERSION,
        did,
        createdAt: timestamp(nowMs),
        format,
        keys,
        settings,
      },
    }
    for await (const page of contentOf(snapshot)) {
      totals.entries += page.length
      yield { kind: 'entries', value: page }
    }
  } finally {
    await snapshot.close()
  }
  for await (const kept of blobsIn(bucket)) {
    yield { kind: 'blob', value: kept }
    if (yield* bytesOf(bucket, kept))
      Object.assign(totals, { blobs: totals.blobs + 1, bytes: totals.bytes + kept.size })
    else yield { kind: 'erased', value: null }
  }
  yield { kind: 'end', value: totals }
}

/** Returns whether all of them were still there. */
async function* bytesOf(bucket: Bucket, { name, size }: Kept): AsyncGenerator<Frame, boolean> {
  let read = 0
  try {
    for await (const chunk of bucket.read(name, 0, size)) {
      read += chunk.length
      yield { kind: 'bytes', value: chunk }
    }
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error
  }
  return read === size
}
