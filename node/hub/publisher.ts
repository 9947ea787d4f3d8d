import { digestOf } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { isUnadmitted, WireRefusal } from '../../protocol/errors.ts'
import type { Claim } from '../../protocol/hub.ts'
import { Bell } from '../core/bell.ts'
import { readJson } from '../core/store/store.ts'
import { backoffMs } from '../core/world.ts'
import { DESCRIPTION_PATH, type Identity } from '../identity/index.ts'
import type { Trust } from '../trust/index.ts'
import { type HostedPage, HubClient } from './hub-client.ts'
import { INVITATION_KEY, type Invitation } from './invitation.ts'

/** How often it looks for what no write announces: a list that is due, or a relay that has let go. */
const LOOK_MS = 5000
/** How often it asks what the hub holds, and how long it waits at most after a failure. */
const PACES = {
  present: { askMs: 60_000, retryMs: 5000 },
  former: { askMs: 3_600_000, retryMs: 300_000 },
}
/** The hub audits each of these refusals. */
const REFUSED_RETRY_MS = 30_000

/**
 * Keeps one place at a hub in step with this node. What is owed is the difference between the node's store and the
 * hub's last answer, so there is no queue to lose: after a crash on either side, it is worked out again.
 */
export class Publisher {
  readonly client: HubClient
  /** Why the hub is not known to serve all that it should. */
  fault: Refusal | undefined
  readonly #identity: Identity
  readonly #trust: Trust
  readonly #wake: Bell
  readonly #done: Bell
  #held: { claim: string; pages: Record<string, string>; atTick: number } | undefined
  #asked = 1
  #answered = 0

  constructor(identity: Identity, trust: Trust, url: string) {
    const { core } = identity
    this.client = new HubClient(identity, url)
    this.fault = new Refusal('unavailable', `the hub ${this.client.hub} has not answered yet`)
    this.#identity = identity
    this.#trust = trust
    this.#wake = new Bell(core)
    this.#done = new Bell(core)
    core.jobs.run('publisher', () => this.#run())
  }

  /** Whether the node still lives at this place. At a former one, it only shows the way. */
  get isPresent(): boolean {
    return this.client.url === this.#identity.own.url
  }

  nudge(): void {
    this.#asked++
    this.#wake.ring()
  }

  /** Waits for an attempt at all that has been asked so far. Returns why that is not published, if it is not. */
  async settle(withinMs: number): Promise<Refusal | undefined> {
    const asked = this.#asked
    if (await this.#done.until(() => this.#answered >= asked, withinMs)) return this.fault
    return new Refusal('unreachable', `the hub ${this.client.hub} has not answered yet`)
  }

  async #run(): Promise<void> {
    const { jobs, random, log } = this.#identity.core
    const { hub } = this.client
    for (let failures = 0; !jobs.signal.aborted; ) {
      const asked = this.#asked
      const pace = PACES[this.isPresent ? 'present' : 'former']
      let pauseMs = this.isPresent ? LOOK_MS : pace.retryMs
      try {
        await this.#attempt(pace.askMs)
        if (this.fault !== undefined) log.info('hub.published', { hub })
        this.fault = undefined
        failures = 0
      } catch (error) {
        if (jobs.signal.aborted) return
        if (!(error instanceof Refusal)) log.error('job.failed', { job: 'publisher', reason: String(error) })
        const refusal = error instanceof Refusal ? error : new Refusal('internal', 'the log says why')
        const fault = this.client.explain(refusal)
        if (failures++ === 0 || fault.code !== this.fault?.code)
          log.warn('hub.unavailable', { hub, reason: fault.message, hint: fault.hint })
        this.fault = fault
        const isFinal = refusal instanceof WireRefusal && !refusal.retryable
        pauseMs = backoffMs(random, failures, 500, Math.max(pace.retryMs, isFinal ? REFUSED_RETRY_MS : 0))
      }
      this.#answered = asked
      this.#done.ring()
      await this.#wake.until(() => this.#asked > asked, pauseMs)
    }
  }

  async #attempt(askMs: number): Promise<void> {
    const { clock, p2p } = this.#identity.core
    const claim = this.client.claim()
    const pages = await this.#pages()
    const held = this.#held
    const isStranded = this.isPresent && !this.#identity.own.isDeactivated && p2p.relayTrouble !== undefined
    const isSure = this.fault === undefined && held?.claim === digestOf(claim) && !isStranded
    const isDue = !isSure || clock.monotonic() - held.atTick >= askMs
    // The first answer may show that the hub has lost more.
    if (isDue || this.#missing(pages).length > 0) await this.#send(claim, this.#missing(pages))
    if (this.#missing(pages).length > 0) await this.#send(claim, this.#missing(pages))
    if (this.#missing(pages).length > 0) throw new Refusal('conflict', 'it does not keep what it is sent')
  }

  async #pages(): Promise<HostedPage[]> {
    const { own, description, core } = this.#identity
    if (own.isDeactivated) return []
    const lists = this.isPresent && !core.suspension.isOn ? await this.#trust.lists.signAll() : []
    return [
      ...lists.map(({ path, text }) => ({ path, content: JSON.parse(text) as JsonObject })),
      { path: DESCRIPTION_PATH, content: await description.for() },
    ]
  }

  #missing(pages: HostedPage[]): HostedPage[] {
    return pages.filter(({ path, content }) => this.#held?.pages[path] !== digestOf(content))
  }

  /** All together if it can, so that peers never see a new key beside old lists. */
  async #send(claim: Claim, pages: HostedPage[]): Promise<void> {
    try {
      return await this.#publish(claim, pages)
    } catch (error) {
      const mayBeOnePage = ['too_large', 'stale', 'clock_skew'].includes((error as Refusal).code)
      if (!mayBeOnePage || pages.length === 0) throw error
    }
    // One page that is refused must not hold back a new key or a revocation.
    await this.#publish(claim, [])
    let failure: unknown
    for (const page of pages)
      await this.#publish(claim, [page]).catch((error: unknown) => (failure ??= error))
    if (failure !== undefined) throw failure
  }

  async #publish(claim: Claim, pages: HostedPage[]): Promise<void> {
    const { clock, p2p, transact } = this.#identity.core
    let isNew = this.fault !== undefined
    const held = await this.client.publish(claim, pages).catch(async (error: unknown) => {
      if (!isUnadmitted(error)) throw error
      await this.client.apply(await this.#invitation())
      isNew = true
      return this.client.publish(claim, pages)
    })
    this.#held = { claim: digestOf(claim), pages: held, atTick: clock.monotonic() }
    if (!isNew || !this.isPresent) return
    p2p.reserveNow()
    if ((await this.#invitation()) !== undefined) await transact((work) => work.delete(INVITATION_KEY))
  }

  async #invitation(): Promise<Invitation | undefined> {
    const kept = await readJson<Invitation & { hub: string }>(this.#identity.core.store, INVITATION_KEY)
    return kept?.hub === this.client.hub ? kept : undefined
  }
}
