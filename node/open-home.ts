import { ConfigError } from '../config/error.ts'
import { locateHome } from '../config/home.ts'
import { loadSettings, saveSettings } from '../config/load.ts'
import { readPassphrase } from '../config/passphrase.ts'
import type { Settings } from '../config/settings.ts'
import { placeAt, tenantUrl } from '../protocol/hub.ts'
import { checkAddresses, listenApi, listenProbes, publicPort, publicUrl } from './addresses.ts'
import type { Bucket } from './core/buckets/bucket.ts'
import { openBucket, settleBucket } from './core/buckets/place.ts'
import type { Listener } from './core/http.ts'
import type { Replicas } from './core/replicas/replicas.ts'
import { settleFormat } from './core/store/format.ts'
import type { Store } from './core/store/store.ts'
import { systemClock, systemRandom } from './core/world.ts'
import { checkDirectorySettings } from './directory/index.ts'
import { checkHubSettings, INVITATION_KEY, readVia } from './hub/index.ts'
import { Keyring, keyPlaceOf, type Own, openSelf, type Published, readPublished } from './identity/index.ts'
import { PublicListeners } from './listeners.ts'
import type { NodeOptions } from './options.ts'
import { checkP2pPorts, settleP2p } from './p2p-addresses.ts'
import { join, markElsewhere, type Premises, SERVED, UNUSED } from './storage.ts'
import { openUpgraded } from './upgrade.ts'

export interface OpenHome extends Premises {
  store: Store
  replicas: Replicas
  bucket: Bucket
  self: Own
  /** Whether this call made the node. */
  isNew: boolean
  listeners: { public: PublicListeners; api?: Listener & { url: string }; probes?: Listener | undefined }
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
  const premises = { home, settings, clock, random }
  const passphrase = options.passphrase || readPassphrase(env)
  const storage = await openUpgraded(premises, { ...options, passphrase })
  const { store, local } = storage
  const keyOptions = { home, env, random, passphrase, store }
  const listeners: OpenHome['listeners'] = { public: new PublicListeners(settings, home, listen) }
  const held: { keyring?: Keyring; replicas?: Replicas } = {}
  const close = async (): Promise<void> => {
    await Promise.all([
      listeners.public.close(),
      listeners.api?.close(),
      listeners.probes?.close(),
      held.keyring?.close(),
    ])
    await held.replicas?.leave()
    await storage.close()
  }

  const settle = async (replicas: Replicas): Promise<OpenHome> => {
    await settleFormat(store)
    const published = await readPublished(store)
    const keys = keyPlaceOf(home, store)
    const hasKeys = (await keys.read()) !== undefined
    if (published !== undefined && !hasKeys) {
      const hint = 'Put that file back. New keys would be another identity, which needs a new --home.'
      throw new ConfigError('not_found', `this home is ${published.did}, but ${keys.name} is missing`, hint)
    }
    if (hasKeys) held.keyring = await Keyring.open(keyOptions)
    const isNewReplica = store !== local && (await local.get(SERVED)) === undefined
    if (published !== undefined && store !== local) inherit(settings, published)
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
    if (listen) listeners.probes = await listenProbes(settings)
    if (listen && replicas.isKeeper) await checkP2pPorts(settings)

    if (published === undefined || isNewReplica) {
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
    const keyring = (held.keyring ??= await Keyring.create(keyOptions, settings))
    const bucket = await openBucket(home, settings, store)
    await settleBucket(
      { home, settings, store, bucket },
      keyring.current.libp2p.publicKey,
      // Those that wait for a new node's first start have stored nothing.
      published === undefined || replicas.all.length <= 1,
    )
    const { via } = settings
    const url =
      via === undefined
        ? publicUrl(settings, port)
        : placeAt(published?.url)?.hub === via
          ? published?.url
          : tenantUrl(via, keyring.current.root.publicKey)
    const self = await openSelf({ store, settings, clock, multiaddrs }, url, keyring)
    if (invitation !== undefined)
      await store.commit({ put: [[INVITATION_KEY, JSON.stringify({ ...invitation, hub: via })]] })
    if (store !== local) await markElsewhere(local, self.did)
    if ((await store.get(UNUSED)) !== undefined) await store.commit({ delete: [UNUSED] })
    return { ...premises, store, replicas, bucket, self, isNew: published === undefined, listeners, close }
  }

  try {
    const replicas = (held.replicas = await join(premises, local, store))
    // Several may be started at once on an empty database, and only the first makes the node.
    return await replicas.exclusively('start', () => settle(replicas))
  } catch (error) {
    await close()
    throw error
  }
}

/** A replica that is given only the store is the node that it finds there. */
function inherit(settings: Settings, { did, url }: Published): void {
  settings.didMethod = did.split(':')[1] as Settings['didMethod']
  if ((settings.url ?? settings.via) !== undefined) return
  settings.via = placeAt(url)?.hub
  if (settings.via === undefined) settings.url = url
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
