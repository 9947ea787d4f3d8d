import { existsSync, mkdirSync, renameSync } from 'node:fs'
import { basename, join } from 'node:path'
import { ConfigError } from '../config/error.ts'
import { saveSettings } from '../config/load.ts'
import { LEVEL, withoutPassword } from '../config/sections/store.ts'
import type { Settings } from '../config/settings.ts'
import { noNode, stampOf } from './back-up.ts'
import { copyBlobs, copyStore, removeStrays } from './backup/index.ts'
import { BLOB_PLACE, claimBucket, openBucket, openPlacedBucket } from './core/buckets/place.ts'
import { syncFolder } from './core/disk.ts'
import { FORMAT_KEY, readFormat, VACANCIES } from './core/store/format.ts'
import type { Entry, Store } from './core/store/store.ts'
import { keyPlaceOf, ownerOf, type Published, readPublished } from './identity/index.ts'
import {
  type Closers,
  closingAll,
  holdsNode,
  join as joinReplicas,
  lockHome,
  markElsewhere,
  openDatabase,
  type Premises,
  UNUSED,
} from './storage.ts'

/** What is left out stays where it is. `blobs` is the URL of a bucket, or `store`. */
export interface Destination {
  store?: string | undefined
  blobs?: string | undefined
}

export interface Migrated {
  did: string
  store: string
  blobsAt: string
  entries: number
  /** Of all entries, which both sides gave. */
  digest?: string
  blobs: number
  bytes: number
  /** The old copies, which nothing uses any more. */
  left: string[]
  /** Whether the settings file now names the new place. One that is read-only does not. */
  isSaved: boolean
}

export const WITH_STORE = 'store'

/** Moves a stopped node's store, its blobs or both. Nothing changes where they were until the copy has been read back. */
export async function migrateStore(premises: Premises, to: Destination): Promise<Migrated> {
  if (!existsSync(premises.home.store) && premises.settings.store.url === LEVEL) throw noNode(premises)
  return closingAll((stack) => migrate(premises, to, stack))
}

async function migrate(premises: Premises, to: Destination, stack: Closers): Promise<Migrated> {
  const local = stack.add(await lockHome(premises))
  const open = async (url: string): Promise<Store> =>
    url === LEVEL ? local : stack.add(await openDatabase(premises, url))
  const enter = async (store: Store): Promise<void> => {
    const replicas = await joinReplicas(premises, local, store, 'a migration')
    stack.add({ close: () => replicas.leave() })
  }
  const { home, settings, clock } = premises
  // The setting may have been changed first, which is what a start then refuses.
  const from = (await holdsNode(local)) ? LEVEL : settings.store.url
  const url = to.store ?? from
  const source = await open(from)
  const format = await readFormat(source)
  if (!(await holdsNode(source))) throw noNode(premises)
  const blobsBefore = await source.get(BLOB_PLACE)
  const blobsUrl = to.blobs === WITH_STORE ? undefined : (to.blobs ?? blobsBefore)
  if (url === from && blobsUrl === blobsBefore)
    throw new ConfigError(
      'conflict',
      `the node is there already: its store is ${withoutPassword(from)}`,
      'Name another store, or --blobs.',
    )
  await enter(source)
  const target = url === from ? source : await open(url)
  if (target !== source) {
    await checkVacant(target, url)
    await enter(target)
  }

  const { did } = (await readPublished(source)) as Published
  const keys = (await keyPlaceOf(home, source).read()) as string
  const movesBlobs = blobsUrl === undefined || blobsUrl !== blobsBefore
  const after: Settings = { ...settings, blobs: { ...settings.blobs, url: blobsUrl } }
  const bucket = await openBucket(home, after, target)
  if (blobsUrl !== undefined) await claimBucket(bucket, blobsUrl, ownerOf(keys))
  else await removeStrays(source, bucket)
  const copied = movesBlobs
    ? await copyBlobs(await openPlacedBucket(home, settings, source), bucket)
    : { blobs: 0, bytes: 0 }
  const stored = target === source ? { entries: 0 } : await copyStore(source, target)
  if (target !== source) {
    const place = keyPlaceOf(home, target)
    await place.write(keys, await place.read())
  }
  await target.commit({
    put: [
      [FORMAT_KEY, String(format)],
      ...(target === source ? [] : [[UNUSED, ''] as Entry]),
      ...(blobsUrl === undefined ? [] : [[BLOB_PLACE, blobsUrl] as Entry]),
    ],
    delete: blobsUrl === undefined ? [BLOB_PLACE] : [],
  })
  const isSaved = saveSettings(
    home,
    { store: { url }, blobs: { url: blobsUrl } },
    blobsUrl === undefined ? ['blobs.url'] : [],
  )

  const left = movesBlobs && blobsBefore !== undefined ? [blobsBefore] : []
  const aside = join(home.path, `before-migration-${stampOf(clock.now())}`)
  const going = from === LEVEL && blobsBefore === undefined && existsSync(home.blobs) ? [home.blobs] : []
  if (from !== LEVEL && target !== source) {
    await source.commit({ put: [[FORMAT_KEY, VACANCIES.moved]] })
    left.push(withoutPassword(from))
  } else if (from !== LEVEL && blobsBefore === undefined) {
    for await (const { name } of source.shared?.bucket.list('') ?? [])
      await source.shared?.bucket.remove(name)
  } else if (target !== source) {
    await local.close()
    going.unshift(home.store, home.keys)
  }
  if (going.length > 0) {
    mkdirSync(aside, { recursive: true, mode: 0o700 })
    for (const path of going) renameSync(path, join(aside, basename(path)))
    await syncFolder(home.path)
    left.push(aside)
  }
  if (going.includes(home.store)) await markElsewhere(stack.add(await lockHome(premises)), did)
  return {
    did,
    store: withoutPassword(url),
    blobsAt: blobsUrl ?? WITH_STORE,
    ...stored,
    ...copied,
    left,
    isSaved,
  }
}

async function checkVacant(target: Store, url: string): Promise<void> {
  if (!(await holdsNode(target)) || (await target.get(UNUSED)) !== undefined) return
  const { did } = (await readPublished(target)) as Published
  throw new ConfigError(
    'conflict',
    `${withoutPassword(url)} holds a node already: ${did}`,
    'Name an empty database, or add ?schema=NAME to the URL.',
  )
}
