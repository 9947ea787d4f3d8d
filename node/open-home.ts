import { existsSync, mkdirSync } from 'node:fs'
import { ConfigError } from '../config/error.ts'
import { type Home, locateHome } from '../config/home.ts'
import { loadSettings, saveSettings } from '../config/load.ts'
import { readPassphrase } from '../config/passphrase.ts'
import type { Settings } from '../config/settings.ts'
import { messageOf } from '../did/refusal.ts'
import { placeAt, tenantUrl } from '../protocol/hub.ts'
import { checkAddresses, listenApi, publicPort, publicUrl } from './addresses.ts'
import type { Listener } from './core/http.ts'
import { checkFormat } from './core/store/format.ts'
import { openLevelStore } from './core/store/level.ts'
import type { Store } from './core/store/store.ts'
import { type Clock, type Random, systemClock, systemRandom } from './core/world.ts'
import { checkDirectorySettings } from './directory/index.ts'
import { checkHubSettings, INVITATION_KEY, readVia } from './hub/index.ts'
import { Keyring, type Own, openSelf, type Published, readPublished } from './identity/index.ts'
import { PublicListeners } from './listeners.ts'
import type { NodeOptions } from './options.ts'
import { checkP2pPorts, settleP2p } from './p2p-addresses.ts'

export interface OpenHome {
  home: Home
  settings: Settings
  clock: Clock
  random: Random
  store: Store
  self: Own
  /** Whether this call made the node. */
  isNew: boolean
  listeners: { public: PublicListeners; api?: Listener & { url: string } }
  close(): Promise<void>
}

/**
 * Takes a home for this process, making its keys and identity if it has none. The store's lock and the
 * ports come first, so that a start which fails leaves no identity that is tied to a port it never had.
 */
export async function openHome(options: NodeOptions): Promise<OpenHome> {
  const { env = process.env, clock = systemClock, random = systemRandom, listen = true } = options
  const home = locateHome(options.home, env)
  const { via: hub, invitation } = readVia(options.settings?.via)
  const settings = loadSettings(home, { ...options.settings, via: hub }, env)
  checkAddresses(settings, home)
  const keyOptions = { home, env, random, passphrase: options.passphrase || readPassphrase(env) }
  makeFolder(home)
  const store = options.store ?? (await openLevelStore(home.store, settings.store))
  const listeners: OpenHome['listeners'] = { public: new PublicListeners(settings, home, listen) }
  let keyring: Keyring | undefined
  const close = async (): Promise<void> => {
    await Promise.all([listeners.public.close(), listeners.api?.close(), keyring?.close()])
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
    if (hasKeys) keyring = await Keyring.open(keyOptions)
    if (published !== undefined) followMoves(settings, published)
    checkHubSettings(settings, published === undefined)
    checkDirectorySettings(settings, published === undefined)

    const didPort =
      (settings.url ?? settings.via) === undefined && published?.url
        ? Number(new URL(published.url).port || 80)
        : undefined
    let port = publicPort(settings) || (published?.port ?? didPort ?? 0)
    if (settings.didMethod !== 'key' && settings.via === undefined && (listen || port === 0)) {
      port = listeners.public.port = await listeners.public.open(port, port === didPort ? 'did' : 'start')
    }
    for (const former of listen ? (published?.former ?? []) : []) {
      // The node works without an earlier port, and the doctor says if one is not served.
      if (former.port !== undefined)
        await listeners.public.open(former.port, 'did', former.url).catch(() => {})
    }
    if (listen) listeners.api = await listenApi(settings, home)
    if (listen) await checkP2pPorts(settings)

    if (published === undefined) {
      // What decides the DID is saved wherever it came from, so that a bare start finds the same node.
      const { url, via, didMethod } = settings
      // Where the keys are is the key file's to say, since a rotation changes it.
      const keys = { grace: options.settings?.keys?.grace }
      saveSettings(home, {
        ...options.settings,
        keys,
        url,
        via,
        didMethod,
        port: didMethod === 'key' ? undefined : port,
      })
    }
    const multiaddrs = await settleP2p(settings, home)
    keyring ??= await Keyring.create(keyOptions, settings)
    const { via } = settings
    const url =
      via === undefined
        ? publicUrl(settings, port)
        : placeAt(published?.url)?.hub === via
          ? published?.url
          : tenantUrl(via, keyring.current.root.publicKey)
    const self = await openSelf({ home, store, settings, clock, multiaddrs }, url, keyring)
    if (invitation !== undefined)
      await store.commit({ put: [[INVITATION_KEY, JSON.stringify({ ...invitation, hub: via })]] })
    return { home, settings, clock, random, store, self, isNew: published === undefined, listeners, close }
  } catch (error) {
    await close()
    throw error
  }
}

/** A flag, a unit file or a crash may leave the settings at a URL that the node has since moved from. */
function followMoves(settings: Settings, { url, port, former = [] }: Published): void {
  if (former.every((one) => one.url === url)) return
  const isPastUrl = settings.url === undefined || former.some((one) => one.url === settings.url)
  const hub = placeAt(url)?.hub
  const isPastHub = [undefined, hub, ...former.map((one) => placeAt(one.url)?.hub)].includes(settings.via)
  if (isPastUrl) settings.url = hub === undefined && isPastHub ? url : undefined
  if (isPastHub) settings.via = isPastUrl ? hub : undefined
  if (former.some((one) => one.port !== undefined && one.port === publicPort(settings))) settings.port = port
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
