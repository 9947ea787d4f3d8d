import { existsSync, renameSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { ConfigError } from '../config/error.ts'
import { type Home, locateHome, writePrivateFile } from '../config/home.ts'
import { saveSettings } from '../config/load.ts'
import { LEVEL } from '../config/sections/store.ts'
import type { SettingsInput } from '../config/settings.ts'
import { codeOf } from '../did/refusal.ts'
import { keepBackup, stampOf } from './back-up.ts'
import { copyBlobs, copyStore, type Header, readBackup, removeStrays, type Summary } from './backup/index.ts'
import { FolderBucket } from './core/buckets/folder.ts'
import { BLOB_PLACE, claimBucket, openBucket, openPlacedBucket } from './core/buckets/place.ts'
import {
  FORMAT_KEY,
  isVacant,
  latestFormat,
  readFormat,
  settleFormat,
  VACANCIES,
} from './core/store/format.ts'
import type { Store } from './core/store/store.ts'
import { keyPlaceOf, ownerOf, relock, unlockOf } from './identity/index.ts'
import { type Repairs, repair } from './repair.ts'
import {
  type Closers,
  checkDatabase,
  closingAll,
  holdsNode,
  join as joinReplicas,
  lockHome,
  markElsewhere,
  openDatabase,
  type Premises,
} from './storage.ts'

export interface RestoreOrder {
  file: string
  passphrase: string
  /** That of the node's keys on this machine, if one is set. */
  nodePassphrase: string | undefined
  /** What the command line says of where it is to lie. */
  settings: SettingsInput
  env: NodeJS.ProcessEnv
}

export interface Restored extends Summary, Repairs {
  damagedBlobs: number
  /** Where what was replaced has been kept. */
  replaced?: string | undefined
  secretPath?: string | undefined
}

/** Puts a backup in place of whatever the home has. All is prepared beside that, so a failure until then changes nothing. */
export function restore(premises: Premises, order: RestoreOrder): Promise<Restored> {
  return closingAll(async (stack) => {
    const { home, settings, clock, random } = premises
    const { local, store, damaged } = await openTarget(premises, stack)
    const draft = locateHome(join(home.path, 'restoring'), {})
    rmSync(draft.path, { recursive: true, force: true })
    stack.add({ close: async () => rmSync(draft.path, { recursive: true, force: true }) })
    const staged = {
      store: stack.add(await lockHome({ ...premises, home: draft })),
      bucket: new FolderBucket(draft.blobs),
    }
    const { header, summary } = await readBackup(order.file, order.passphrase, staged)
    await staged.store.commit({ put: [[FORMAT_KEY, header.format]] })
    await settleFormat(staged.store)
    // A home keeps its own.
    const newSettings = existsSync(home.settings) ? undefined : stageSettings(draft, header)

    const later = (await holdsNode(store)) ? store : undefined
    const place = keyPlaceOf(home, store)
    // Keys that are here are the later ones, and a backup must not bring back one that was retired as stolen.
    const own = await place.read()
    if (own !== undefined && ownerOf(own) !== ownerOf(header.keys)) {
      const hint = 'Restore into a new --home, and for PostgreSQL into an empty database or schema.'
      throw new ConfigError(
        'conflict',
        `the backup is of ${header.did}, and this home holds another node`,
        hint,
      )
    }
    const keys = own ?? (await relock(header.keys, header.unlock as string, order.nodePassphrase, random))
    const unlock = await unlockOf(keys, order.nodePassphrase, place.holder)
    const bucket = await openBucket(home, settings, store)
    if (settings.blobs.url !== undefined) await claimBucket(bucket, settings.blobs.url, ownerOf(keys))
    let replaced = damaged
    if (later !== undefined) {
      const before = { home, store, bucket: await openPlacedBucket(home, settings, store) }
      replaced = await keepBackup(before, 'replaced', { backup: order.passphrase, node: unlock }, clock.now())
      await settleFormat(later)
    }
    writePrivateFile(draft.keys, keys)
    const { secretPath, ...repairs } = await repair(
      { ...premises, home: draft },
      staged,
      later,
      { env: order.env, passphrase: unlock },
      header,
    )

    await copyBlobs(staged.bucket, bucket)
    await place.write(keys, own)
    await copyStore(staged.store, store)
    if (later !== undefined) await removeStrays(store, bucket)
    const { url } = settings.blobs
    await store.commit(url === undefined ? { delete: [BLOB_PLACE] } : { put: [[BLOB_PLACE, url]] })
    if (newSettings !== undefined) renameSync(newSettings, home.settings)
    saveSettings(home, order.settings)
    if (store !== local) await markElsewhere(local, repairs.did)
    await store.commit({ put: [[FORMAT_KEY, String(latestFormat())]] })
    return { ...summary, ...repairs, replaced, secretPath: own === undefined ? secretPath : undefined }
  })
}

/** A store that cannot be opened is the usual reason for a restore, so it is put aside. */
async function openTarget(
  premises: Premises,
  stack: Closers,
): Promise<{ local: Store; store: Store; damaged?: string | undefined }> {
  const { home, settings, clock } = premises
  let damaged: string | undefined
  const local = stack.add(
    await lockHome(premises).catch((error: unknown) => {
      if (!/CORRUPTION/.test(codeOf((error as Error).cause) ?? '')) throw error
      renameSync(home.store, (damaged = `${home.store}-damaged-${stampOf(clock.now())}`))
      return lockHome(premises)
    }),
  )
  const { url } = settings.store
  const store = url === LEVEL ? local : stack.add(await openDatabase(premises, url))
  if (store !== local && (await holdsNode(local))) await checkDatabase(local, store, url)
  // A home that serves a database is no vacant place: that is where its revocations are.
  if (!isVacant(await store.get(FORMAT_KEY)) || (await store.get(FORMAT_KEY)) === VACANCIES.elsewhere)
    await readFormat(store)
  const replicas = await joinReplicas(premises, local, store, 'a restore')
  stack.add({ close: () => replicas.leave() })
  return { local, store, damaged }
}

/** The backup's settings without the places of its store and files, which a drill on another machine must not touch. */
function stageSettings(draft: Home, { settings }: Header): string {
  const beside = { ...draft, settings: `${draft.settings}.restored` }
  writePrivateFile(beside.settings, settings)
  saveSettings(beside, {}, ['store.url', 'blobs.url'])
  return beside.settings
}
