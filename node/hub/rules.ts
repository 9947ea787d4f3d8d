import { messageOf, quote, Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { isCredentialRule } from '../../protocol/credential-rule.ts'
import { placeAt } from '../../protocol/hub.ts'
import { ANYONE, matches } from '../../protocol/rules.ts'
import type { Principal } from '../core/api/operation.ts'
import { OPERATOR } from '../core/api/tokens.ts'
import { Table } from '../core/store/table.ts'
import type { Work } from '../core/work.ts'
import { backoffMs, sleep } from '../core/world.ts'
import type { Identity } from '../identity/index.ts'
import type { Tenant } from './tenant.ts'

/** In `hub.allow`, it makes a hub and admits nobody. */
export const INVITED = 'invited'

export type Party = Pick<Tenant, 'url' | 'names' | 'applicant'>

export interface Rule {
  rule: string
  addedAt: string
}

/** Keeps a removed tenant out, whatever rule covers it. */
export type Bar = Party & { addedAt: string }

const isGroup = (rule: string): boolean => rule === ANYONE || rule.startsWith('domain:')

/** Who may be a tenant: by `hub.allow`, and by what the operator has said since. */
export class Rules {
  readonly stored = new Table<Rule>('hub-rule/')
  readonly bars = new Table<Bar>('hub-bar/')
  /** The entries of `hub.allow` that have been read, as rules. */
  readonly configured = new Set<string>()
  /** Called when any rule or block changes. */
  onChange = (): void => {}
  readonly #identity: Identity
  readonly #unread = new Map<string, string>()
  #all = new Set<string>()
  #groups: string[] = []

  constructor(identity: Identity) {
    this.#identity = identity
  }

  async load(): Promise<void> {
    const { core, peers } = this.#identity
    await this.stored.load(core.store)
    await this.bars.load(core.store)
    for (const table of [this.stored, this.bars, peers.blocked]) table.onChange(() => this.#changed())
    // What needs no look-up is in force before the first request, so that a restart evicts nobody.
    for (const who of core.settings.hub.allow) {
      if (who === INVITED) continue
      if (this.#isOwnPlace(who) || !/https?:/i.test(who)) await this.#configure(who)
      else this.#unread.set(who, 'it has not been looked up yet')
    }
    this.#changed()
  }

  /** A URL stands for a DID, and its node may be down just now. */
  start(): void {
    const { jobs, clock, random } = this.#identity.core
    jobs.run('hub rules', async () => {
      for (let round = 1; this.#unread.size > 0 && !jobs.signal.aborted; round++) {
        for (const who of this.#unread.keys()) await this.#configure(who)
        if (this.#unread.size > 0) await sleep(clock, backoffMs(random, round, 1000, 60_000), jobs.signal)
      }
    })
  }

  get trouble(): string | undefined {
    const [first] = this.#unread
    return first && `${quote(first[0])} in hub.allow admits nobody yet: ${first[1]}`
  }

  get provable(): string[] {
    return [...this.#all].filter(isCredentialRule)
  }

  /** A place here cannot be asked for its DID before it is admitted, but it names a root by itself. */
  async read(who: string, principal: Principal): Promise<string> {
    return this.#isOwnPlace(who) ? who : this.#identity.peers.readRule(who, principal)
  }

  /** Whether a rule that needs no credential covers the party. */
  cover(party: Party, { butAnyone = false } = {}): boolean {
    if (this.namesOf(party).some((name) => this.#all.has(name))) return true
    return this.#groups.some((rule) =>
      rule === ANYONE ? !butAnyone : party.applicant !== undefined && matches(rule, party.applicant),
    )
  }

  /** All that a rule could be, to name this one party. */
  namesOf({ url, names }: Party): string[] {
    const { lineage } = this.#identity.core
    return [url, ...names.flatMap((name) => [name, ...lineage.tiesTo(name).map(({ did }) => did)])]
  }

  isBlocked({ names }: Party): boolean {
    return names.some((name) => this.#identity.peers.isBlocked(name))
  }

  isBarred({ url }: Party): boolean {
    return this.bars.get(url) !== undefined
  }

  /** Stores a rule, and lifts the bar of any tenant that it names. */
  add(work: Work, rule: string, by: string): Rule {
    const added = this.stored.get(rule) ?? { rule, addedAt: timestamp(work.now) }
    work.put(this.stored.keyOf(rule), added)
    for (const bar of this.bars.all())
      if (this.namesOf(bar).includes(rule)) work.delete(this.bars.keyOf(bar.url))
    work.audit('hub.admitted', { rule, by })
    return added
  }

  #isOwnPlace(who: string): boolean {
    const { url, formerUrls } = this.#identity.core.self
    const hub = placeAt(who)?.hub
    return hub !== undefined && [url, ...formerUrls].includes(hub)
  }

  async #configure(who: string): Promise<void> {
    try {
      this.configured.add(await this.read(who, OPERATOR))
      this.#unread.delete(who)
      this.#changed()
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
      this.#unread.set(who, messageOf(error))
    }
  }

  #changed(): void {
    this.#all = new Set([...this.configured, ...this.stored.all().map(({ rule }) => rule)])
    this.#groups = [...this.#all].filter(isGroup)
    for (const rule of this.#all) this.#identity.peers.trust(rule)
    this.onChange()
  }
}
