import { existsSync, renameSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { ConfigError } from '../config/error.ts'
import { type Home, locateHome, writePrivateFile } from '../config/home.ts'
import { loadSettings, saveSettings } from '../config/load.ts'
import { LEVEL } from '../config/sections/store.ts'
import type { SettingsInput } from '../config/settings.ts'
import { codeOf } from '../did/refusal.ts'
import { assemble, createWorld } from './assemble.ts'
import { keepBackup, stampOf } from './back-up.ts'
import {
  carryOver,
  copyBlobs,
  copyStore,
  forgetAgain,
  type Header,
  interruptTasks,
  openEpoch,
  readBackup,
  removeStrays,
  revokeAgain,
  type Summary,
  takeOthers,
} from './backup/index.ts'
import { FolderBucket } from './core/buckets/folder.ts'
import { BLOB_PLACE, claimBucket, openBucket, openPlacedBucket } from './core/buckets/place.ts'
import { createCore } from './core/core.ts'
import { Replicas } from './core/replicas/replicas.ts'
import {
  FORMAT_KEY,
  isVacant,
  latestFormat,
  readFormat,
  settleFormat,
  VACANCIES,
} from './core/store/format.ts'
import type { Store } from './core/store/store.ts'
import {
  Keyring,
  keyPlaceOf,
  openSelf,
  outlineOf,
  ownerOf,
  type Published,
  readPublished,
  relock,
  unlockOf,
} from './identity/index.ts'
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

interface Repairs {
  did: string
  interrupted: number
  revoked: number
  forgotten: number
  /** Whether grants and status lists wait for `restore confirm`. */
  suspended: boolean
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
      throw new ConfigError('conflict', `this home holds another node than the backup's, ${header.did}`, hint)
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
      { ...order, nodePassphrase: unlock },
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

/** Runs the node on the staged store, with no listener and no job, to undo nothing that came after the backup. */
function repair(
  premises: Premises,
  { store, bucket }: { store: Store; bucket: FolderBucket },
  later: Store | undefined,
  { env, nodePassphrase: passphrase }: RestoreOrder,
  { createdAt }: Header,
): Promise<Repairs & { secretPath: string | undefined }> {
  return closingAll(async (stack) => {
    const { home, clock, random } = premises
    if (later !== undefined) await carryOver(later, store)
    const published = (await readPublished(store)) as Published
    const names = [published.did, ...(published.former ?? []).map(({ did }) => did)]
    if (later !== undefined) await takeOthers(later, store, ({ writer }) => names.includes(writer ?? ''))
    const { libp2p, handle } =
      published.url === undefined ? ({} as Partial<ReturnType<typeof outlineOf>>) : outlineOf(published)
    const didMethod = published.did.split(':')[1] as 'wba'
    const { documentProof } = premises.settings
    const settings = loadSettings(
      home,
      { didMethod, documentProof, handle, via: libp2p?.hub, log: { level: 'error' } },
      {},
    )
    const keyring = stack.add(await Keyring.open({ home, env, random, passphrase }))
    const self = await openSelf(
      { store, settings, clock, multiaddrs: libp2p?.multiaddrs },
      published.url,
      keyring,
    )
    const opened = {
      home,
      settings,
      self,
      clock,
      random,
      store,
      bucket,
      replicas: new Replicas(store, clock),
    }
    const core = createCore(createWorld(opened, {}), [])
    stack.add({ close: () => core.jobs.stop().then(() => core.egress.close()) })
    const { tasks, spaces } = await assemble(core, self)

    await openEpoch(tasks, later)
    const interrupted = await interruptTasks(tasks)
    const revoked = later === undefined ? 0 : await revokeAgain(spaces, later)
    const forgotten = later === undefined ? 0 : await forgetAgain(spaces, later)
    // A later store that was itself waiting for that knows no better.
    const suspended =
      later === undefined || (await later.scan({ prefix: 'suspension/', limit: 1 })).length > 0
    await core.transact((work) => {
      if (suspended) core.suspension.begin(work, createdAt)
      else core.suspension.end(work)
      work.audit('node.restored', { backupAt: createdAt, interrupted, revoked, forgotten, suspended })
      work.event('node.restored', { backupAt: createdAt })
    })
    await core.audit.seal()
    return { did: self.did, interrupted, revoked, forgotten, suspended, secretPath: keyring.secretPath }
  })
}

/** The backup's settings without the places of its store and files, which a drill on another machine must not touch. */
function stageSettings(draft: Home, { settings }: Header): string {
  const beside = { ...draft, settings: `${draft.settings}.restored` }
  writePrivateFile(beside.settings, settings)
  saveSettings(beside, {}, ['store.url', 'blobs.url'])
  return beside.settings
}
