import { Readable } from 'node:stream'
import { text } from 'node:stream/consumers'
import { ConfigError } from '../../../config/error.ts'
import type { Home } from '../../../config/home.ts'
import type { Settings } from '../../../config/settings.ts'
import { trustedRoots } from '../egress/create.ts'
import type { Store } from '../store/store.ts'
import type { Bucket } from './bucket.ts'
import { FolderBucket } from './folder.ts'

/** Holds the URL of the bucket that has the node's blobs. Without it they lie with the store. */
export const BLOB_PLACE = 'blob-place'
/** The object that says whose a bucket's blobs are. Two nodes in one would erase each other's. */
const OWNER = 'owner'
// What S3 takes in one request. A multipart upload that broke off would keep bytes that no erasure finds.
const MAX_OBJECT_BYTES = 5 * 2 ** 30

export async function openBucket(home: Home, settings: Settings, store: Store): Promise<Bucket> {
  const { blobs, limits, attachments } = settings
  if (blobs.url === undefined) return store.shared?.bucket ?? new FolderBucket(home.blobs)
  if (blobs.keyId === undefined || blobs.secret === undefined) {
    const hint = 'Set ANP_NODE_BLOBS_KEY_ID and ANP_NODE_BLOBS_SECRET, or blobs.keyId and blobs.secret.'
    throw new ConfigError('invalid_setting', `the bucket ${blobs.url} needs an access key`, hint)
  }
  if (Math.max(limits.artifact, attachments.size) > MAX_OBJECT_BYTES)
    throw new ConfigError(
      'invalid_setting',
      'a bucket takes files of up to 5GiB',
      'Lower limits.artifact and attachments.size.',
    )
  const { S3Bucket } = await import('./s3.ts')
  return new S3Bucket(blobs, trustedRoots(settings, home))
}

async function readOwner(bucket: Bucket): Promise<string | undefined> {
  const size = await bucket.sizeOf(OWNER)
  return size === undefined ? undefined : text(bucket.read(OWNER, 0, 200))
}

/** Marks a bucket as this node's, unless it is another's. `owner` is a name that the node never changes. */
export async function claimBucket(bucket: Bucket, url: string, owner: string): Promise<void> {
  const found = await readOwner(bucket)
  if (found === owner) return
  if (found !== undefined)
    throw new ConfigError(
      'conflict',
      `${url} holds the blobs of another node`,
      'Give each node a folder of its own in blobs.url.',
    )
  await bucket.put(OWNER, owner.length, Readable.from([Buffer.from(owner)]))
}

/** Refuses settings that would leave the node's blobs behind. A node that has none yet may simply be pointed elsewhere. */
export async function settleBucket(
  { home, settings, store, bucket }: { home: Home; settings: Settings; store: Store; bucket: Bucket },
  owner: string,
  isAlone: boolean,
): Promise<void> {
  const [before, { url }] = [await store.get(BLOB_PLACE), settings.blobs]
  if (url === undefined && before === undefined) return
  if (url !== undefined && before !== undefined) {
    // One bucket may go by several names.
    if (url === before) return claimBucket(bucket, url, owner)
    if ((await readOwner(bucket)) === owner) return
  }
  const kept = store.shared?.bucket ?? new FolderBucket(home.blobs)
  if (url !== undefined && before === undefined && isAlone && (await kept.list('').next()).done) {
    await claimBucket(bucket, url, owner)
    await store.commit({ put: [[BLOB_PLACE, url]] })
    return
  }
  throw new ConfigError(
    'invalid_setting',
    `this node's blobs are ${before === undefined ? 'with its store' : `at ${before}`}, but blobs.url ${url === undefined ? 'is not set' : `is ${url}`}`,
    `Put that setting back. Then "anp-node store migrate --blobs ${url ?? 'store'}" moves them.`,
  )
}

/** The bucket in which the store says that the blobs are, whatever the settings say. */
export async function openPlacedBucket(home: Home, settings: Settings, store: Store): Promise<Bucket> {
  return openBucket(
    home,
    { ...settings, blobs: { ...settings.blobs, url: await store.get(BLOB_PLACE) } },
    store,
  )
}
