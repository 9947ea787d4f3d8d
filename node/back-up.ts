// Backups of a node that is not running.
import { existsSync, mkdirSync } from 'node:fs'
import { open, rename, rm } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { ConfigError } from '../config/error.ts'
import { LEVEL } from '../config/sections/store.ts'
import { timestamp } from '../did/time.ts'
import { type Belongings, dump, type Passphrases, type Summary, writeBackup } from './backup/index.ts'
import { openPlacedBucket } from './core/buckets/place.ts'
import { syncFolder } from './core/disk.ts'
import { readFormat } from './core/store/format.ts'
import { holdsNode, openStorage, type Premises } from './storage.ts'

export function noNode({ home }: Premises): ConfigError {
  return new ConfigError(
    'not_found',
    `the home ${home.path} has no node`,
    'Choose another with --home, or name its store in store.url.',
  )
}

export async function backUpStopped(
  premises: Premises,
  passphrases: Passphrases,
  write: (bytes: Uint8Array) => Promise<unknown>,
): Promise<Summary> {
  const { home, settings, clock } = premises
  if (!existsSync(home.store) && settings.store.url === LEVEL) throw noNode(premises)
  const { store, close } = await openStorage(premises)
  try {
    await readFormat(store)
    if (!(await holdsNode(store))) throw noNode(premises)
    const bucket = await openPlacedBucket(home, settings, store)
    return await writeBackup(dump({ home, store, bucket }, clock.now()), passphrases, write)
  } finally {
    await close()
  }
}

/** Keeps what is about to be rewritten in the home's `backups`, and returns the path. */
export async function keepBackup(
  all: Belongings,
  why: string,
  passphrases: Passphrases,
  nowMs: number,
): Promise<string> {
  const path = join(all.home.path, 'backups', `${why}-${stampOf(nowMs)}.backup`)
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 })
  const file = await open(`${path}.partial`, 'w', 0o600)
  try {
    await writeBackup(dump(all, nowMs), passphrases, (bytes) => file.appendFile(bytes))
    await file.sync()
    await rename(`${path}.partial`, path)
  } finally {
    await file.close()
    await rm(`${path}.partial`, { force: true })
  }
  for (const folder of [dirname(path), all.home.path]) await syncFolder(folder)
  return path
}

/** A time as part of a file's name. */
export const stampOf = (ms: number): string => timestamp(ms).replace(/[-:]|\.\d+/g, '')
