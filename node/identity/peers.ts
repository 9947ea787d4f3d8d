import { documentUrl, parseHostedDid } from '../../did/did.ts'
import { keyOfDid } from '../../did/document.ts'
import { quote, Refusal } from '../../did/refusal.ts'
import { ANYONE, coversPlace, matches, matchesAny, readGroupRule } from '../../protocol/rules.ts'
import type { Principal } from '../core/api/operation.ts'
import type { Core } from '../core/core.ts'
import { memoize } from '../core/memo.ts'
import { Table } from '../core/store/table.ts'
import { Locator } from './locator.ts'

export interface SavedPeer {
  name: string
  did: string
  addedAt: string
}

export const isUrl = (address: string): boolean => address.startsWith('http')

/** Saved and blocked peers, and the reading of what people type for a peer or a rule. */
export class Peers {
  readonly saved = new Table<SavedPeer>('peer/')
  readonly blocked = new Table<{ rule: string; blockedAt: string }>('block/')
  readonly locator: Locator
  readonly #core: Core
  readonly #trusted = new Set<string>()
  #savedDids = new Set<string>()

  constructor(core: Core) {
    this.#core = core
    this.locator = new Locator(core)
    core.acquaintances.push((did) => (this.#savedDids.has(did) ? 'named' : undefined))
    this.saved.onChange((peer) => {
      this.#savedDids = new Set(this.saved.all().map(({ did }) => did))
      if (peer !== undefined) this.trust(peer.did)
    })
  }

  async load(): Promise<void> {
    await this.saved.load(this.#core.store)
    await this.blocked.load(this.#core.store)
    for (const { peers } of this.#core.api.tokens.list()) for (const rule of peers) this.trust(rule)
  }

  isBlocked(did: string): boolean {
    return this.blocked.some(({ rule }) => matches(rule, did))
  }

  /** Whether these rules let the DID in. The block list wins over all of them. */
  admits(rules: readonly string[], did: string): boolean {
    return matchesAny(rules, did) && !this.isBlocked(did)
  }

  /** Lets the egress guard dial what the operator typed: a URL, a DID or a domain rule. */
  trust(typed: string): void {
    if (this.#trusted.size === this.#trusted.add(typed).size) return
    const host = typed.startsWith('domain:') ? typed.slice('domain:'.length) : parseHostedDid(typed)?.host
    const url = isUrl(typed) ? typed : host && `https://${host}`
    if (url !== undefined && URL.canParse(url)) this.#core.policy.trust(url)
  }

  /** The address that a PEER stands for: a DID, or a URL whose DID is still to be found. It dials nothing. */
  addressOf(peer: string): string {
    const address = readAddress(peer)
    if (address !== '') return address
    const saved = this.saved.get(peer)
    if (saved !== undefined) return saved.did
    const scheme = /^(localhost|127\.0\.0\.1):/.test(peer) ? 'http' : 'https'
    throw new Refusal('not_found', `${quote(peer)} is not a DID, a URL or the name of a saved peer`, {
      hint: /^[\w.-]+[.:]\w/.test(peer)
        ? `For a URL, write ${scheme}://${peer}.`
        : 'See "anp-node peer list".',
    })
  }

  async didAt(address: string): Promise<string> {
    return isUrl(address) ? this.locator.identify(address) : address
  }

  /** The DID of a PEER, for a principal who may reach it. A URL is asked afresh. */
  async resolve(peer: string, principal: Principal): Promise<string> {
    const address = this.addressOf(peer)
    const rules = this.authorize(principal, address)
    this.locator.forget(address)
    const did = await this.didAt(address)
    checkReach(rules, did)
    return did
  }

  /** A WHO that the operator typed, as a rule. */
  async readRule(who: string, principal: Principal): Promise<string> {
    try {
      return readGroupRule(who) ?? (await this.resolve(who, principal))
    } catch (error) {
      if (!(error instanceof Refusal) || !['not_found', 'unreachable'].includes(error.code)) throw error
      const hint =
        error.code === 'unreachable'
          ? 'A URL stands for the DID of the node there, so that node must be running. Or give its DID.'
          : `${error.hint} A rule can also be domain:<host> or anyone.`
      throw new Refusal(error.code, error.message, { hint })
    }
  }

  /** The principal's rules that may cover the address. `undefined` means that it has no limit. */
  reach(principal: Principal, address: string): string[] | undefined {
    if (principal.scope === 'admin') return undefined
    if (principal.scope === 'attempt') return []
    const rules = principal.peers.length > 0 ? principal.peers : [...this.#savedDids]
    if (!isUrl(address)) return rules.filter((rule) => matches(rule, address))
    // Before a URL's DID is known, all that can be checked is that a rule names its host.
    const { host, pathname } = new URL(address)
    const segments = pathname.split('/').slice(1)
    return rules.filter(
      (rule) => rule === ANYONE || coversPlace(rule, host, segments) || parseHostedDid(rule)?.host === host,
    )
  }

  /** Refuses, before anything is sent, an address that the principal may not reach. Returns `reach`. */
  authorize(principal: Principal, address: string): string[] | undefined {
    const rules = this.reach(principal, address)
    if (rules?.length === 0) throw outOfReach(address)
    if (rules === undefined) this.trust(address)
    return rules
  }
}

export function checkReach(rules: string[] | undefined, did: string): void {
  if (rules !== undefined && !matchesAny(rules, did)) throw outOfReach(did)
}

function outOfReach(address: string): Refusal {
  return new Refusal('forbidden', `this token may not reach ${address}`, {
    hint: 'A token reaches the peers named with "token create --peer", or else those saved with "peer add".',
  })
}

/** A DID or URL in its one spelling. It is empty for any other text. */
const readAddress = memoize((peer) => {
  if (peer.startsWith('did:key:')) return keyOfDid(peer) && peer
  if (peer.startsWith('did:')) return documentUrl(peer) && peer
  return /^https?:\/\//i.test(peer) && URL.canParse(peer) ? normalizeUrl(new URL(peer)) : ''
})

function normalizeUrl(url: URL): string {
  // A DID cannot hold an address, so a node on loopback always calls itself localhost.
  if (url.hostname === '127.0.0.1' || url.hostname === '[::1]') url.hostname = 'localhost'
  return url.origin + url.pathname.replace(/\/$/, '')
}
