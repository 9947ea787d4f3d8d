import { libp2pPlaceOf } from '../../../../did/peer-id.ts'
import { messageOf } from '../../../../did/refusal.ts'
import { Bell } from '../../bell.ts'
import type { Base } from '../../core.ts'
import { backoffMs } from '../../world.ts'
import { type Hub, routesThrough } from '../directions.ts'
import type { Route } from '../routes.ts'
import type { Runtime } from '../runtime.ts'

const FIRST_PAUSE_MS = 250
const MAX_PAUSE_MS = 8000
const RENEW_MS = 10 * 60_000

/** Keeps a place at the relay of whichever hub the node's document names. */
export class Tenancy {
  readonly #base: Base
  readonly #runtime: Runtime
  readonly #bell: Bell
  #latest: { hub: string; failure?: string } | undefined
  #relay: Hub | undefined
  #isRunning = false
  #isAsked = false

  constructor(base: Base, runtime: Runtime) {
    this.#base = base
    this.#runtime = runtime
    this.#bell = new Bell(base)
  }

  get hub(): string | undefined {
    return libp2pPlaceOf(this.#base.self.document)?.hub
  }

  get trouble(): string | undefined {
    const { hub } = this
    if (hub === undefined) return undefined
    const failure = this.#latest?.hub === hub ? this.#latest.failure : 'it is still connecting'
    return failure && `this node cannot be reached through its hub, ${hub}: ${failure}`
  }

  /** The ways to this node through its hub, while it has a place there. */
  get routes(): Route[] {
    const relay = this.#relay
    return relay && relay.url === this.hub && this.trouble === undefined ? routesThrough(relay) : []
  }

  wake(): void {
    this.#isAsked = true
    this.#bell.ring()
    if (this.#isRunning || this.hub === undefined) return
    this.#isRunning = true
    this.#base.jobs.run('relay', () => this.#run())
  }

  async #run(): Promise<void> {
    const { jobs, random, log } = this.#base
    let failures = 0
    for (let hub = this.hub; hub !== undefined && !jobs.signal.aborted; hub = this.hub) {
      this.#isAsked = false
      try {
        const lost = await this.#reserve(hub)
        if (this.trouble !== undefined) log.info('relay.reserved', { hub })
        this.#latest = { hub }
        failures = 0
        await this.#bell.until(() => this.#isAsked, RENEW_MS, lost)
        if (lost.aborted) throw new Error('the connection was lost')
      } catch (error) {
        if (jobs.signal.aborted) return
        this.#latest = { hub, failure: messageOf(error) }
        if (failures++ === 0) log.info('relay.absent', this.#latest)
        await this.#bell.until(() => this.#isAsked, backoffMs(random, failures, FIRST_PAUSE_MS, MAX_PAUSE_MS))
      }
    }
    this.#isRunning = false
    this.#latest = undefined
    this.#runtime.host?.leaveHub()
  }

  /** Gives a signal that aborts when the reservation is lost. */
  async #reserve(url: string): Promise<AbortSignal> {
    const { directions } = this.#runtime
    const host = await this.#runtime.load()
    // Where the hub's pages are down and its relay is not, the last addresses still serve.
    const hub = await directions.hubAt(url).catch((error: unknown) => {
      if (this.#relay?.url !== url) throw error
      return this.#relay
    })
    this.#relay = hub
    const link =
      host.placeAt(hub.peerId) ??
      (await host.dialer.connect(hub.peerId, hub.routes, 'its relay').catch((error: unknown) => {
        directions.recheck(hub.did)
        throw error
      }))
    await host.reserveAt(link)
    return link.closed
  }
}
