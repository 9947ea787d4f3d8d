import { mkdirSync, realpathSync } from 'node:fs'
import { hostname } from 'node:os'
import { ConfigError } from '../config/error.ts'
import type { Home } from '../config/home.ts'
import { LEVEL, withoutPassword } from '../config/sections/store.ts'
import type { Settings } from '../config/settings.ts'
import { hashText } from '../did/digest.ts'
import { messageOf } from '../did/refusal.ts'
import { clear } from './backup/index.ts'
import { Replicas } from './core/replicas/replicas.ts'
import { FORMAT_KEY, isVacant, VACANCIES } from './core/store/format.ts'
import { openLevelStore } from './core/store/level.ts'
import type { Store } from './core/store/store.ts'
import { type Clock, type Random, randomHex } from './core/world.ts'
import { readPublished } from './identity/index.ts'
import { storedWordsOf } from './spaces/index.ts'

/** In the store of a home whose node is in a database: the DID that it last served, and a name for the home. */
export const SERVED = 'replica-served'
const HOME_ID = 'replica-home'
/** In a copy that a migration made, until a node runs on it. Another migration may still replace it. */
export const UNUSED = 'replica-unused'
// A replica that is further behind than this many leases has long been taken for dead.
const LEASES_OF_CHANGES = 4

export interface Premises {
  home: Home
  settings: Settings
  clock: Clock
  random: Random
}

/** Opens the home's own store, and with that takes the home's lock. */
export function lockHome({ home, settings }: Premises): Promise<Store> {
  makeFolder(home)
  return openLevelStore(home.store, settings.store)
}

function makeFolder({ path }: Home): void {
  try {
    mkdirSync(path, { recursive: true, mode: 0o700 })
  } catch (error) {
    throw new ConfigError(
      'invalid_setting',
      `cannot make the home ${path}: ${messageOf(error)}`,
      'Choose another with --home.',
    )
  }
}

export async function openDatabase({ settings }: Premises, url: string): Promise<Store> {
  const { openPostgresStore } = await import('./core/store/postgres/store.ts')
  return openPostgresStore(url, {
    changesMs: LEASES_OF_CHANGES * settings.store.lease,
    wordsOf: storedWordsOf,
  })
}

/** Whether a store has a node in it, whole. */
export async function holdsNode(store: Store): Promise<boolean> {
  return !isVacant(await store.get(FORMAT_KEY)) && (await readPublished(store)) !== undefined
}

/** Refuses a database that would stand in for the node which this home has, or had. */
export async function checkDatabase(local: Store, database: Store, url: string): Promise<void> {
  if (await holdsNode(local)) {
    const hint = 'Move it with "anp-node store migrate URL" first, or give a replica a home of its own.'
    throw new ConfigError(
      'conflict',
      `this home has a node in its own store, but store.url is ${withoutPassword(url)}`,
      hint,
    )
  }
  const served = await local.get(SERVED)
  if (served === undefined || (await database.get(FORMAT_KEY)) !== undefined) return
  const hint =
    'Correct store.url, or fill that store with "anp-node restore FILE". A new node needs a new --home.'
  throw new ConfigError('not_found', `this home served ${served}, but ${withoutPassword(url)} is empty`, hint)
}

/** Leaves a home's own store as no more than its lock. */
export async function markElsewhere(local: Store, did: string): Promise<void> {
  // A migration back into the home was cut off.
  if ((await local.get(FORMAT_KEY)) === VACANCIES.incomplete) await clear(local).then(() => local.purge(['']))
  await local.commit({
    put: [
      [FORMAT_KEY, VACANCIES.elsewhere],
      [SERVED, did],
    ],
  })
}

/** Joins the replicas of a store. `alone` names a deed for which there must be no other. */
export async function join(
  { home, settings, clock, random }: Premises,
  local: Store,
  store: Store,
  alone?: string,
): Promise<Replicas> {
  const replicas = new Replicas(store, clock)
  if (store.shared === undefined) return replicas
  await local.commit({ expect: [[HOME_ID, undefined]], put: [[HOME_ID, randomHex(random, 16)]] })
  // A copy of a home has its id, but not its machine and path too.
  const place = hashText(`${hostname()} ${realpathSync(home.path)} ${await local.get(HOME_ID)}`)
  try {
    await replicas.join(random, { place, host: hostname(), leaseMs: settings.store.lease, alone })
  } catch (error) {
    await replicas.leave()
    throw error
  }
  return replicas
}

export interface Storage {
  /** The home's own store. It is `store` too, unless that is a database. */
  local: Store
  store: Store
  close: () => Promise<void>
}

/** Opens the store that the settings name, and writes nothing to it. */
export async function openStorage(premises: Premises, given?: Store): Promise<Storage> {
  if (given !== undefined) {
    makeFolder(premises.home)
    return { local: given, store: given, close: () => given.close() }
  }
  const { url } = premises.settings.store
  const local = await lockHome(premises)
  let store = local
  const close = (): Promise<void> => store.close().finally(() => local.close())
  try {
    if (url !== LEVEL) {
      store = await openDatabase(premises, url)
      await checkDatabase(local, store, url)
    }
    return { local, store, close }
  } catch (error) {
    await close()
    throw error
  }
}

export interface Closers {
  add<One extends { close(): Promise<void> }>(one: One): One
}

/** Runs `act`, and then closes all that it opened, the last first. */
export async function closingAll<T>(act: (stack: Closers) => Promise<T>): Promise<T> {
  const opened: { close(): Promise<void> }[] = []
  try {
    return await act({ add: (one) => (opened.unshift(one), one) })
  } finally {
    for (const one of opened) await one.close()
  }
}
