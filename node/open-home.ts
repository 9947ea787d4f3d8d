import { existsSync, mkdirSync } from 'node:fs'
import { ConfigError } from '../config/error.ts'
import { type Home, locateHome } from '../config/home.ts'
import { loadSettings, saveSettings } from '../config/load.ts'
import { readPassphrase } from '../config/passphrase.ts'
import type { Settings } from '../config/settings.ts'
import { messageOf } from '../did/refusal.ts'
import { checkAddresses, listenApi, listenPublic, publicPort, publicUrl } from './addresses.ts'
import type { Self } from './core/core.ts'
import type { Listener } from './core/http.ts'
import { checkFormat } from './core/store/format.ts'
import { openLevelStore } from './core/store/level.ts'
import type { Store } from './core/store/store.ts'
import { type Clock, type Random, systemClock, systemRandom } from './core/world.ts'
import { createKeys, type Keys, openKeys, openSelf, readPublished } from './identity/index.ts'
import type { NodeOptions } from './options.ts'

export interface OpenHome {
  home: Home
  settings: Settings
  clock: Clock
  random: Random
  store: Store
  self: Self
  keys: Pick<Keys, 'public' | 'secretPath'>
  /** Whether this call made the node. */
  isNew: boolean
  listeners: { public?: Listener; api?: Listener & { url: string } }
  close(): Promise<void>
}

/**
 * Takes a home for this process, making its keys and identity if it has none. The store's lock and the
 * ports come first, so that a start which fails leaves no identity that is tied to a port it never had.
 */
export async function openHome(options: NodeOptions): Promise<OpenHome> {
  const { env = process.env, clock = systemClock, random = systemRandom, listen = true } = options
  const home = locateHome(options.home, env)
  const settings = loadSettings(home, options.settings ?? {}, env)
  checkAddresses(settings, home)
  const passphrase = options.passphrase || readPassphrase(env)
  makeFolder(home)
  const store = options.store ?? (await openLevelStore(home.store))
  const listeners: OpenHome['listeners'] = {}
  const close = async (): Promise<void> => {
    await Promise.all([listeners.public?.close(), listeners.api?.close()])
    await store.close()
  }
  try {
    await checkFormat(store)
    const published = await readPublished(store)
    const hasKeys = existsSync(home.keys)
    if (published !== undefined && !hasKeys) {
      const hint = 'Put that file back. New keys would be another identity, which needs a new --home.'
      throw new ConfigError('not_found', `this home is ${published.did}, but ${home.keys} is missing`, hint)
    }
    const opened = hasKeys ? await openKeys(home, passphrase) : undefined

    const didPort =
      settings.url === undefined && published?.url ? Number(new URL(published.url).port || 80) : undefined
    let port = publicPort(settings) || (didPort ?? 0)
    if (settings.didMethod !== 'key' && (listen || port === 0)) {
      listeners.public = await listenPublic(settings, home, port, port === didPort)
      port = listeners.public.port
    }
    if (listen) listeners.api = await listenApi(settings, home)

    if (published === undefined) {
      // What decides the DID is saved wherever it came from, so that a bare start finds the same node.
      const { url, didMethod } = settings
      saveSettings(home, {
        ...options.settings,
        url,
        didMethod,
        port: didMethod === 'key' ? undefined : port,
      })
    }
    const keys = opened ?? (await createKeys(home, passphrase, settings.didMethod === 'key', random))
    const self = await openSelf({ store, settings, clock }, publicUrl(settings, port), keys)
    // Only the public halves go on, so that the running node cannot reach the root.
    const { public: publicKeys, secretPath } = keys
    const isNew = published === undefined
    return {
      home,
      settings,
      clock,
      random,
      store,
      self,
      keys: { public: publicKeys, secretPath },
      isNew,
      listeners,
      close,
    }
  } catch (error) {
    await close()
    throw error
  }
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
