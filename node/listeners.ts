import { ConfigError } from '../config/error.ts'
import type { Home } from '../config/home.ts'
import type { Settings } from '../config/settings.ts'
import { placeAt } from '../protocol/hub.ts'
import { checkUrlPort, listenPublic, type PortSource, publicHost, publicPort } from './addresses.ts'
import type { Certified, Listener } from './core/http.ts'

/** The public port, and after a move those of earlier URLs, where peers still look for the way to the new one. */
export class PublicListeners {
  /** The port that the node's URL leads to. There is none where the node does not listen. */
  port: number | undefined
  readonly #settings: Settings
  readonly #home: Home
  readonly #listens: boolean
  readonly #open = new Map<number, Listener>()
  #served: Parameters<Listener['serve']> | undefined

  constructor(settings: Settings, home: Home, listens: boolean) {
    this.#listens = listens
    this.#settings = settings
    this.#home = home
  }

  /** What a proxy must be aimed at. */
  get address(): string | undefined {
    const scheme = this.#settings.tls.cert === undefined ? 'http' : 'https'
    const host = publicHost(this.#settings).replace(/.*:.*/, '[$&]')
    return this.port === undefined ? undefined : `${scheme}://${host}:${this.port}`
  }

  /** Binds a port, unless it is bound, and returns it. */
  async open(
    port: number,
    source: PortSource,
    url: string | undefined = this.#settings.url,
  ): Promise<number> {
    if (this.#open.has(port)) return port
    const listener = await listenPublic({ ...this.#settings, url }, this.#home, port, source)
    this.#open.set(listener.port, listener)
    if (this.#served !== undefined) listener.serve(...this.#served)
    return listener.port
  }

  /** Binds the port to which a new URL leads, and returns it. */
  async openFor(url: string): Promise<number | undefined> {
    checkUrlPort(url)
    if (placeAt(url) !== undefined) return undefined
    const hasCertificate = this.#settings.tls.cert !== undefined
    if (hasCertificate && !url.startsWith('https:')) {
      throw new ConfigError(
        'invalid_setting',
        'this node serves HTTPS, so it needs an https URL',
        'Give one.',
      )
    }
    const isBehindProxy = url.startsWith('https:') && !hasCertificate
    // A tenant has had no port of its own.
    if (this.port === undefined && this.#listens)
      return this.open(
        publicPort({ ...this.#settings, url, ...(!isBehindProxy && { port: undefined }) }),
        'move',
        url,
      )
    if (this.port === undefined || isBehindProxy) return this.port
    // The URL's port is unchanged, so whatever maps it to ours still does.
    if (
      this.#settings.url !== undefined &&
      new URL(this.#settings.url).port === new URL(url).port &&
      hasCertificate
    )
      return this.port
    return this.open(publicPort({ ...this.#settings, url, port: undefined }), 'move', url)
  }

  /** As `openFor`, but a port that it bound is let go again if `check` fails. */
  async tryFor(url: string, check: () => Promise<void>): Promise<number | undefined> {
    const before = new Set(this.#open.keys())
    const port = await this.openFor(url)
    try {
      await check()
      return port
    } catch (error) {
      if (port !== undefined && !before.has(port)) {
        await this.#open.get(port)?.close()
        this.#open.delete(port)
      }
      throw error
    }
  }

  serve(...served: Parameters<Listener['serve']>): void {
    this.#served = served
    for (const listener of this.#open.values()) listener.serve(...served)
  }

  renew(tls: Certified): void {
    for (const listener of this.#open.values()) listener.renew(tls)
  }

  async close(): Promise<void> {
    await Promise.all([...this.#open.values()].map((listener) => listener.close()))
  }
}
