import { quote, Refusal } from '../../did/refusal.ts'
import {
  formatCredentialRule,
  isCredentialRule,
  parseCredentialRule,
  SET_PREFIX,
} from '../../protocol/credential-rule.ts'
import type { Principal } from '../core/api/operation.ts'
import type { Core } from '../core/core.ts'
import { Table } from '../core/store/table.ts'
import type { Peers } from '../identity/index.ts'

export interface IssuerSet {
  name: string
  issuers: string[]
}

export function noSuchSet(name: string): Refusal {
  return new Refusal('not_found', `there is no set of issuers named ${quote(name)}`, {
    hint: 'See "anp-node trust list", or make one with "anp-node trust add SET ISSUER".',
  })
}

/** Named sets of trust anchors. A rule holds the name, so a change to the set holds at the next request. */
export class Sets {
  readonly table = new Table<IssuerSet>('issuer-set/')
  readonly #core: Core
  readonly #peers: Peers
  #byName = new Map<string, string[]>()
  #members = new Set<string>()

  constructor(core: Core, peers: Peers) {
    this.#core = core
    this.#peers = peers
    this.table.onChange((changed) => {
      this.#byName = new Map(this.table.all().map(({ name, issuers }) => [SET_PREFIX + name, issuers]))
      this.#members = new Set([...this.#byName.values()].flat())
      for (const issuer of changed?.issuers ?? []) peers.trust(issuer)
    })
  }

  has(did: string): boolean {
    return this.#members.has(did)
  }

  /** The DIDs that a rule's issuer stands for. A set that has been removed stands for none. */
  issuersOf(issuer: string): string[] {
    return issuer.startsWith(SET_PREFIX) ? (this.#byName.get(issuer) ?? []) : [issuer]
  }

  includes(issuer: string, did: string): boolean {
    return this.issuersOf(issuer).some((one) => this.#core.lineage.same(one, did))
  }

  /** A credential rule that the operator typed, in its stored spelling. */
  async readRule(who: string, principal: Principal): Promise<string> {
    const rule = parseCredentialRule(who)
    return formatCredentialRule({ ...rule, issuer: await this.#readIssuer(rule.issuer, principal) })
  }

  async #readIssuer(typed: string, principal: Principal): Promise<string> {
    if (typed.startsWith(SET_PREFIX)) {
      if (!this.#byName.has(typed)) throw noSuchSet(typed.slice(SET_PREFIX.length))
      return typed
    }
    if (this.#byName.has(SET_PREFIX + typed)) {
      if (this.#peers.saved.get(typed) === undefined) return SET_PREFIX + typed
      throw new Refusal('conflict', `${typed} is the name of both a set of issuers and a saved peer`, {
        hint: `Write @${SET_PREFIX}${typed} for the set, or give the peer's DID.`,
      })
    }
    const did = await this.#peers.identify(typed, principal).catch((error: unknown) => {
      if (!(error instanceof Refusal) || error.code !== 'not_found') throw error
      throw new Refusal(error.code, `${error.message}, nor a set of issuers`, {
        hint: `${error.hint} "anp-node trust list" shows the sets.`,
      })
    })
    if (this.#mayName(principal, did)) return did
    throw new Refusal('forbidden', `this token may not name ${did} as an issuer`, {
      hint: 'Its operator can put the issuer in a set: anp-node trust add SET ISSUER',
    })
  }

  /** The node fetches an issuer's document, and any URL that it signs. An agent must not pick who that is. */
  #mayName(principal: Principal, did: string): boolean {
    if (this.#peers.reach(principal, did)?.length !== 0) return true
    const own = principal.scope === 'agent' ? principal.peers.filter(isCredentialRule) : []
    return [...this.#byName.keys(), ...own.map((rule) => parseCredentialRule(rule).issuer)].some((issuer) =>
      this.includes(issuer, did),
    )
  }
}
