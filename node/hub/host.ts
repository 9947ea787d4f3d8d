import { Refusal } from '../../did/refusal.ts'
import type { Core } from '../core/core.ts'
import { readJson } from '../core/store/store.ts'
import { Table } from '../core/store/table.ts'
import type { Work } from '../core/work.ts'
import type { Identity } from '../identity/index.ts'
import type { Trust } from '../trust/index.ts'
import { Rules } from './rules.ts'
import {
  pageKey,
  SEEN_EVERY_MS,
  TENANT_COUNT,
  TENANT_PREFIX,
  type Tenant,
  VOUCHER_PREFIX,
  type Voucher,
  voucherKey,
} from './tenant.ts'

/** Whether an invitation admits the applicant, who is given as its root's did:key. If so, `work` spends that. */
export type Redeem = (work: Work, invitation: string, applicant: string) => Promise<boolean>

/** A hub's tenants, and which of them its rules admit just now. Only those are served and relayed for. */
export class Host {
  readonly core: Core
  readonly identity: Identity
  readonly trust: Trust
  readonly rules: Rules
  readonly tenants = new Table<Tenant>(TENANT_PREFIX)
  readonly isHub: boolean
  redeem: Redeem = async () => false
  /** The places whose credential held when it was last checked. */
  readonly #vouched = new Set<string>()
  readonly #admitted = new Map<string, { tenant: Tenant; isKnown: boolean }>()
  #peerIds = new Set<string>()
  #knownKeys = new Set<string>()

  constructor(identity: Identity, trust: Trust) {
    this.core = identity.core
    this.identity = identity
    this.trust = trust
    this.rules = new Rules(identity)
    this.isHub = this.core.settings.hub.allow.length > 0
  }

  async load(): Promise<void> {
    const { store, p2p, acquaintances, retention } = this.core
    await this.tenants.load(store)
    await this.rules.load()
    if (!this.isHub) return
    this.tenants.onChange((tenant) => this.#review(tenant))
    // Another replica has admitted a tenant by its credential.
    if (store.shared !== undefined)
      store.watch(VOUCHER_PREFIX, () =>
        this.core.jobs.run('tenants', () => Promise.resolve().then(() => this.#checkVouchers())),
      )
    this.rules.onChange = () => this.#review()
    this.#review()
    p2p.isTenant = (peerId) => this.#peerIds.has(peerId)
    // Strangers share one budget, and must not be able to hold up a tenant's revocations by spending it.
    acquaintances.push((did) => (this.#knownKeys.has(did) ? 'grouped' : undefined))
    retention.add((cutoffMs) => this.#prune(cutoffMs))
  }

  start(): void {
    if (!this.isHub) return
    const { jobs, settings } = this.core
    this.rules.start()
    jobs.run('tenants', () => this.#checkVouchers())
    jobs.every('tenants', settings.trust.statusMaxAge / 2, () => this.#checkVouchers())
  }

  checkIsHub(): void {
    if (this.isHub) return
    throw new Refusal('unsupported', `${this.core.self.url ?? 'this node'} is not a hub`, {
      hint: 'Restart it with --hub WHO, or set hub.allow in anp-node.yaml.',
    })
  }

  admitted(url: string): Tenant | undefined {
    return this.#admitted.get(url)?.tenant
  }

  vouch(url: string, holds: boolean): void {
    if (this.#vouched.has(url) === holds) return
    if (holds) this.#vouched.add(url)
    else this.#vouched.delete(url)
    const tenant = this.tenants.get(url)
    if (tenant !== undefined) this.#review(tenant)
  }

  /** Deletes a tenant with all that it stored. */
  async drop(work: Work, url: string): Promise<void> {
    const key = this.tenants.keyOf(url)
    const tenant = await work.get<Tenant>(key)
    if (tenant === undefined) return
    for (const path of Object.keys(tenant.pages)) work.delete(pageKey(url, path))
    work.delete(voucherKey(url))
    work.delete(key)
    work.put(TENANT_COUNT, ((await work.get<number>(TENANT_COUNT)) ?? 1) - 1)
    work.onEnd((committed) => committed && this.#vouched.delete(url))
  }

  /** Looks again at one tenant, or at all. */
  #review(changed?: Tenant): void {
    const { rules } = this
    if (changed === undefined) this.#admitted.clear()
    for (const tenant of changed === undefined ? this.tenants.all() : [changed]) {
      const isKnown = this.#vouched.has(tenant.url) || rules.cover(tenant, { butAnyone: true })
      if ((isKnown || rules.cover(tenant)) && !rules.isBarred(tenant) && !rules.isBlocked(tenant))
        this.#admitted.set(tenant.url, { tenant, isKnown })
      else this.#admitted.delete(tenant.url)
    }
    const before = this.#peerIds
    this.#peerIds = new Set()
    this.#knownKeys = new Set()
    for (const { tenant, isKnown } of this.#admitted.values()) {
      if (tenant.isResident && tenant.peerId !== undefined) this.#peerIds.add(tenant.peerId)
      if (isKnown) for (const key of tenant.keys) this.#knownKeys.add(key)
    }
    for (const peerId of before) if (!this.#peerIds.has(peerId)) this.core.p2p.evict(peerId)
  }

  /** A tenancy that rests on a credential ends with it, though the tenant never calls again. */
  async #checkVouchers(): Promise<void> {
    const { provable } = this.rules
    const check = async ({ url }: Tenant): Promise<void> => {
      const voucher = provable.length > 0 && (await readJson<Voucher>(this.core.store, voucherKey(url)))
      if (!voucher) return this.vouch(url, false)
      try {
        await this.trust.admission.prove(provable, voucher.holder, [voucher.credential], 'a tenant')
        this.vouch(url, true)
      } catch (error) {
        if (!(error instanceof Refusal)) throw error
        this.vouch(url, false)
      }
    }
    await Promise.all(this.tenants.all().map(check))
  }

  /** One who returns is admitted again by the same rule, and publishes all that it had. */
  async #prune(cutoffMs: number): Promise<void> {
    for (const { url, did, seenAtMs } of this.tenants.all()) {
      if (seenAtMs + SEEN_EVERY_MS >= cutoffMs) continue
      await this.core.transact(async (work) => {
        if ((await work.get<Tenant>(this.tenants.keyOf(url)))?.seenAtMs !== seenAtMs) return
        await this.drop(work, url)
        work.audit('tenant.expired', { peer: did, url })
      })
    }
  }
}
