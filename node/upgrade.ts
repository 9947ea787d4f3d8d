import { keepBackup } from './back-up.ts'
import { openPlacedBucket } from './core/buckets/place.ts'
import { createLog } from './core/log.ts'
import { latestFormat, type Migration, readFormat, settleFormat } from './core/store/format.ts'
import type { NodeOptions } from './options.ts'
import { holdsNode, join, openStorage, type Premises, type Storage } from './storage.ts'

/** Opens the store. One of a newer format is refused untouched, and one of an older is backed up, then migrated. */
export async function openUpgraded(
  premises: Premises,
  options: Pick<NodeOptions, 'store' | 'passphrase' | 'log'>,
  migrations?: Migration[],
): Promise<Storage> {
  const storage = await openStorage(premises, options.store)
  try {
    const found = await readFormat(storage.store, migrations)
    if (found === undefined || found === latestFormat(migrations)) return storage
    await upgrade(premises, storage, options, found, migrations)
    if (storage.store.shared === undefined) return storage
  } catch (error) {
    await storage.close()
    throw error
  }
  // Having left the replicas, it is fenced off.
  await storage.close()
  return openUpgraded(premises, options, migrations)
}

async function upgrade(
  premises: Premises,
  { local, store }: Storage,
  { passphrase, log = (line) => void process.stderr.write(line) }: Pick<NodeOptions, 'passphrase' | 'log'>,
  from: number,
  migrations: Migration[] | undefined,
): Promise<void> {
  const { home, settings, clock } = premises
  const replicas = await join(premises, local, store, 'an upgrade of its format')
  try {
    const all = { home, store, bucket: await openPlacedBucket(home, settings, store) }
    const passphrases = { backup: undefined, node: passphrase }
    const backup = (await holdsNode(store))
      ? await keepBackup(all, `format-${from}`, passphrases, clock.now())
      : undefined
    await settleFormat(store, migrations)
    createLog(settings.log, clock, log).warn('store.upgraded', { from, to: latestFormat(migrations), backup })
  } finally {
    await replicas.leave()
  }
}
