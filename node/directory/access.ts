import type { Json } from '../../did/json.ts'
import { messageOf, quote, Refusal } from '../../did/refusal.ts'
import { isCredentialRule } from '../../protocol/credential-rule.ts'
import { WireRefusal } from '../../protocol/errors.ts'
import { ANYONE, matches } from '../../protocol/rules.ts'
import { OPERATOR } from '../core/api/tokens.ts'
import { readJson } from '../core/store/store.ts'
import { Table } from '../core/store/table.ts'
import { backoffMs, sleep } from '../core/world.ts'
import type { Directory } from './directory.ts'
import { type Member, memberKey } from './row.ts'

/** In `directory.readers`, it adds nobody to those who may join. */
export const MEMBERS = 'members'
/** In `directory.allow`, it makes a directory that only `directory admit` lets anyone into. */
export const INVITED = 'invited'

export interface Ruling {
  rule: string
  addedAt: string
}

export interface Admitted {
  /** Whether more than `anyone` speaks for it. */
  isKnown: boolean
  voucher?: Member['voucher']
}

/** It is retryable, since the operator may yet say yes, and so one who waits does not fill the audit log. */
const refuse = (message: string): Refusal => new WireRefusal('forbidden', message, { retryable: true })

/** Who may be listed at this directory, and who may read it. */
export class Access {
  /** From `directory admit`. */
  readonly stored = new Table<Ruling>('directory-rule/')
  /** The DIDs that `directory remove` keeps out, however they come. */
  readonly bars = new Table<Ruling>('directory-bar/')
  /** Called when any rule, bar or block changes. */
  onChange = (): void => {}
  /** Who may join. */
  rules: string[] = []
  readonly #directory: Directory
  /** What the settings name, as rules. */
  readonly #read = new Map<string, string>()
  /** The rest of what they name, and once it has been tried, why it is no rule yet. */
  readonly #unread = new Map<string, string | undefined>()
  #readers: string[] = []
  #firstTry: Promise<unknown> | undefined

  constructor(directory: Directory) {
    this.#directory = directory
  }

  async load(): Promise<void> {
    const { core, identity } = this.#directory
    const { allow, readers } = core.settings.directory
    await this.stored.load(core.store)
    await this.bars.load(core.store)
    for (const table of [this.stored, this.bars, identity.peers.blocked])
      table.onChange(() => this.#changed())
    for (const who of [
      ...allow.filter((one) => one !== INVITED),
      ...readers.filter((one) => one !== MEMBERS),
    ]) {
      if (/^(?:anyone$|did:|domain:|credential:[^@]*@(?:did|set):)/.test(who)) await this.#configure(who)
      else this.#unread.set(who, undefined)
    }
    this.#changed()
    core.acquaintances.push((did) => {
      const all = [...this.rules, ...this.#readers]
      if (all.includes(did)) return 'named'
      return all.some((rule) => rule !== ANYONE && matches(rule, did)) ? 'grouped' : undefined
    })
    core.documents.watches.push((did) => this.bars.get(did) !== undefined)
  }

  /** A URL stands for a DID, and its node may be down just now. This resolves once each has been tried. */
  async start(): Promise<void> {
    const { jobs, clock, random } = this.#directory.core
    await this.#tried()
    jobs.run('directory rules', async () => {
      for (let round = 1; this.#unread.size > 0; round++) {
        await sleep(clock, backoffMs(random, round, 1000, 60_000), jobs.signal)
        if (jobs.signal.aborted) return
        await this.#tryAll()
      }
    })
  }

  get trouble(): string | undefined {
    const first = [...this.#unread].find(([, reason]) => reason !== undefined)
    return first && `${quote(first[0])} in the directory's settings admits nobody yet: ${first[1]}`
  }

  isBarred(did: string): boolean {
    const { core, identity } = this.#directory
    return identity.peers.isBlocked(did) || core.lineage.namesOf(did).some((name) => this.bars.get(name))
  }

  /** Whether it has a listing here that it brought itself, and is still admitted. */
  async isMember(did: string): Promise<boolean> {
    const { store, clock } = this.#directory.core
    const member = await readJson<Member>(store, memberKey(did))
    if (member === undefined || member.lapse !== undefined) return false
    return member.untilMs > clock.now() && !this.isBarred(did)
  }

  /** Refuses one who may not join. A member need not show its credential again. */
  async checkMember(did: string, shown: Json[] = []): Promise<Admitted> {
    if (this.isBarred(did)) throw refuse(`this directory does not admit ${did}`)
    await this.#tried()
    return this.#admit(this.rules, did, shown, 'admit')
  }

  async checkReader(did: string, shown: Json[] = []): Promise<void> {
    if (this.#directory.identity.peers.isBlocked(did)) throw refuse(`this directory does not answer ${did}`)
    if (!this.#readers.includes(ANYONE)) await this.#tried()
    await this.#admit([...this.#readers, ...(this.isBarred(did) ? [] : this.rules)], did, shown, 'answer')
  }

  async #admit(rules: string[], did: string, shown: Json[], verb: string): Promise<Admitted> {
    const { core, identity, trust } = this.#directory
    const covering = rules.filter((rule) => identity.peers.covers(rule, did))
    if (did === core.self.did || covering.some((rule) => rule !== ANYONE)) return { isKnown: true }
    if (covering.length > 0) return { isKnown: core.standing(did) !== undefined }
    const provable = rules.filter(isCredentialRule)
    if (provable.length === 0) throw refuse(`this directory does not ${verb} ${did}`)
    const kept = (await readJson<Member>(core.store, memberKey(did)))?.voucher
    const all = kept === undefined ? shown : [...shown, kept]
    const { credential } = await trust.admission.admit(provable, did, all, 'this directory')
    return { isKnown: true, voucher: credential.secured }
  }

  /** Whoever calls just after a start must not be refused for want of a rule that is being looked up. */
  #tried(): Promise<unknown> {
    return (this.#firstTry ??= this.#tryAll())
  }

  #tryAll(): Promise<unknown> {
    return Promise.all([...this.#unread.keys()].map((who) => this.#configure(who)))
  }

  async #configure(who: string): Promise<void> {
    try {
      this.#read.set(who, await this.#directory.identity.peers.readRule(who, OPERATOR))
      this.#unread.delete(who)
      this.#changed()
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
      this.#unread.set(who, messageOf(error))
    }
  }

  #changed(): void {
    const { core, identity } = this.#directory
    const { allow, readers } = core.settings.directory
    const asRules = (named: string[]): string[] => named.flatMap((who) => this.#read.get(who) ?? [])
    this.rules = [...new Set([...asRules(allow), ...this.stored.all().map(({ rule }) => rule)])]
    this.#readers = asRules(readers)
    for (const rule of [...this.rules, ...this.#readers]) identity.peers.trust(rule)
    this.onChange()
  }
}
