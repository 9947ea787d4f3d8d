import { Refusal } from '../../did/refusal.ts'
import { placeAt, tenantUrl } from '../../protocol/hub.ts'
import { sleep } from '../core/world.ts'
import type { Finding, Identity } from '../identity/index.ts'
import type { Trust } from '../trust/index.ts'
import { HubClient } from './hub-client.ts'
import type { Invitation } from './invitation.ts'
import { Publisher } from './publisher.ts'
import { checkMethod } from './settings.ts'

/** The writes that change what is published. */
const SOURCES = ['identity/current', 'status-list/', 'offer/', 'credential-held/', 'suspension/']
const ARRIVAL_MS = 3000
const ARRIVAL_POLL_MS = 20

const textOf = ({ message, hint }: Refusal): string => (hint === undefined ? message : `${message}. ${hint}`)

/** This node as a tenant: of its hub, and of those that it has left, which still lead peers to it. */
export class Tenancy {
  readonly #identity: Identity
  readonly #trust: Trust
  readonly #publishers = new Map<string, Publisher>()

  constructor(identity: Identity, trust: Trust) {
    this.#identity = identity
    this.#trust = trust
  }

  start(): void {
    this.#nudge()
    for (const prefix of SOURCES) this.#identity.core.store.watch(prefix, () => this.#nudge())
  }

  /** Why the hub does not serve this node's documents as they stand, if it does not. */
  get trouble(): string | undefined {
    const fault = this.#present?.fault
    return fault && textOf(fault)
  }

  examine(): Finding[] {
    if (this.#present === undefined) return []
    const fault = this.#present.fault
    if (fault === undefined) {
      const message = `${this.#present.client.hub} serves this node's documents`
      return [{ name: 'hub', status: 'ok', message }]
    }
    const hint = fault.hint ?? 'The node keeps trying. If the hub is gone for good, see "anp-node move".'
    return [{ name: 'hub', status: 'fail', message: fault.message, hint }]
  }

  /** Waits briefly until the node can be reached, or it is known why not. */
  async arrival(): Promise<void> {
    const { clock, p2p, jobs } = this.#identity.core
    const untilMs = clock.monotonic() + ARRIVAL_MS
    if (this.#present === undefined || (await this.#present.settle(ARRIVAL_MS)) !== undefined) return
    while (p2p.relayTrouble !== undefined && clock.monotonic() < untilMs && !jobs.signal.aborted)
      await sleep(clock, ARRIVAL_POLL_MS)
  }

  /** Waits for the hub to be told of what has just changed. Says so if it could not be. */
  async announce(): Promise<string | undefined> {
    const { timeout } = this.#identity.core.settings.network
    const all = [...this.#publishers.values()]
    // A hub that was left long ago may be gone, and is not waited for.
    const awaited = all.filter((one) => one.isPresent || one.fault === undefined)
    const faults = await Promise.all(awaited.map((one) => one.settle(timeout)))
    const fault = faults.find((one) => one !== undefined)
    return fault && `This is stored, but peers may not see it yet. The node keeps trying: ${textOf(fault)}`
  }

  async applyFor(url: string, invitation?: Invitation): Promise<void> {
    const client = new HubClient(this.#identity, url)
    await client.apply(invitation).catch((error: unknown) => {
      throw error instanceof Refusal ? client.explain(error) : error
    })
  }

  /** Asks a hub for a place, which the node need not have moved to yet. */
  async apply(hub: string, invitation?: Invitation): Promise<void> {
    const { own, core } = this.#identity
    checkMethod(core.settings)
    const present = this.#present?.client.hub === hub ? this.#present : undefined
    await this.applyFor(present?.client.url ?? tenantUrl(hub, own.keyring.current.root.publicKey), invitation)
    if (present === undefined) return
    present.nudge()
    const fault = await present.settle(core.settings.network.timeout)
    if (fault !== undefined) throw fault
    await this.arrival()
  }

  get #present(): Publisher | undefined {
    return this.#publishers.get(this.#identity.own.url ?? '')
  }

  #nudge(): void {
    const { url, formerUrls } = this.#identity.own
    for (const publisher of this.#publishers.values()) publisher.nudge()
    for (const place of [...formerUrls, url ?? '']) {
      if (placeAt(place) !== undefined && !this.#publishers.has(place))
        this.#publishers.set(place, new Publisher(this.#identity, this.#trust, place))
    }
  }
}
