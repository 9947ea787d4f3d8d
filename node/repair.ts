// What a backup needs before it may run: it knows nothing of what its node did, or took back, later.
import { loadSettings } from '../config/load.ts'
import { assemble, createWorld } from './assemble.ts'
import {
  carryOver,
  forgetAgain,
  type Header,
  interruptTasks,
  openEpoch,
  revokeAgain,
  takeOthers,
} from './backup/index.ts'
import type { FolderBucket } from './core/buckets/folder.ts'
import { createCore } from './core/core.ts'
import { Replicas } from './core/replicas/replicas.ts'
import type { Store } from './core/store/store.ts'
import { Keyring, openSelf, outlineOf, type Published, readPublished } from './identity/index.ts'
import type { NodeOptions } from './options.ts'
import { closingAll, type Premises } from './storage.ts'

export interface Repairs {
  did: string
  interrupted: number
  revoked: number
  forgotten: number
  /** Whether grants and status lists wait for `restore confirm`. */
  suspended: boolean
}

/** Runs the node on the staged store, with no listener and no job, to undo nothing that came after the backup. */
export function repair(
  premises: Premises,
  { store, bucket }: { store: Store; bucket: FolderBucket },
  later: Store | undefined,
  { env = {}, passphrase, ...outlets }: Pick<NodeOptions, 'env' | 'passphrase' | 'log' | 'egress'>,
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
    const { documentProof, limits } = premises.settings
    const settings = loadSettings(
      home,
      {
        didMethod,
        documentProof,
        handle,
        via: libp2p?.hub,
        limits: { retention: `${limits.retention}ms` },
        log: { level: 'error' },
      },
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
    const core = createCore(createWorld(opened, outlets), [])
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
